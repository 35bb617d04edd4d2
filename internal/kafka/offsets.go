package kafka

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mirrord/internal/pause"
)

const (
	newestListOffsets = 5
	readCommitted     = 1 // an isolation level
)

// What Offsets can look up, besides a time in milliseconds.
const (
	End      = sarama.OffsetNewest // the high watermark
	Earliest = sarama.OffsetOldest
	Stable   = -100 // the end, or the start of the oldest open transaction
)

// Offset is one partition's answer. For a time past its last record it is -1.
type Offset struct {
	Offset int64
	// LeaderEpoch, in an answer for End, is the partition's current one, or -1.
	LeaderEpoch int32
	Err         error
}

// Offsets asks the leaders that the current metadata names, all at once. Each is told the leader
// epoch that we know. Where that is not its own, it is asked again with fresh metadata.
func (c *Cluster) Offsets(ctx context.Context, partitions []TopicPartition, at int64) map[TopicPartition]Offset {
	const tries = 4
	answers := make(map[TopicPartition]Offset, len(partitions))
	var backoff pause.Backoff
	for try := 1; ; try++ {
		c.askLeaders(ctx, partitions, at, answers)

		partitions = slices.DeleteFunc(slices.Clone(partitions), func(tp TopicPartition) bool {
			return !Is(answers[tp].Err, sarama.ErrFencedLeaderEpoch, sarama.ErrUnknownLeaderEpoch)
		})
		if len(partitions) == 0 || try == tries || !backoff.Wait(ctx) {
			return answers
		}
		if _, err := c.Refresh(ctx); err != nil {
			return answers
		}
	}
}

func (c *Cluster) askLeaders(ctx context.Context, partitions []TopicPartition, at int64, answers map[TopicPartition]Offset) {
	meta := c.Metadata()
	byLeader := map[int32][]Route{}
	for _, tp := range partitions {
		route, err := meta.Route(tp)
		answers[tp] = Offset{Err: cmp.Or(err, errUnanswered)}
		if err == nil {
			byLeader[route.Broker] = append(byLeader[route.Broker], route)
		}
	}

	var mu sync.Mutex
	var wg sync.WaitGroup
	for leader, led := range byLeader {
		wg.Go(func() {
			request := listOffsetsRequest(led, at)
			response := &kmsg.ListOffsetsResponse{}
			err := c.withBroker(ctx, leader, func(conn *Conn) error { return conn.ask(ctx, request, newestListOffsets, response) })

			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				addOffsets(answers, response)
				return
			}
			for _, route := range led {
				answers[route.TopicPartition] = Offset{Err: err}
			}
		})
	}
	wg.Wait()
}

func addOffsets(answers map[TopicPartition]Offset, response *kmsg.ListOffsetsResponse) {
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			tp := TopicPartition{Topic: topic.Topic, Partition: p.Partition}
			if _, asked := answers[tp]; asked {
				answers[tp] = Offset{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Err: asError(Code(p.ErrorCode))}
			}
		}
	}
}

func listOffsetsRequest(led []Route, at int64) *kmsg.ListOffsetsRequest {
	request := kmsg.NewPtrListOffsetsRequest()
	if at == Stable {
		request.IsolationLevel = readCommitted
		at = End
	}

	byTopic := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	named := map[TopicPartition]bool{} // a broker refuses a partition that is named twice
	for _, route := range led {
		if named[route.TopicPartition] {
			continue
		}
		named[route.TopicPartition] = true

		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition = route.Partition
		p.CurrentLeaderEpoch = route.Epoch
		p.Timestamp = at
		byTopic[route.Topic] = append(byTopic[route.Topic], p)
	}
	for topic, partitions := range byTopic {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
	}
	return request
}

// Span is the offsets that a partition holds: [Start, End).
type Span struct {
	Start, End int64
	// LeaderEpoch is that of the leader which gave End, or -1.
	LeaderEpoch int32
	Err         error
}

// Spans gives each partition's first offset and high watermark.
func (c *Cluster) Spans(ctx context.Context, partitions []TopicPartition) map[TopicPartition]Span {
	var starts map[TopicPartition]Offset
	var wg sync.WaitGroup
	wg.Go(func() { starts = c.Offsets(ctx, partitions, Earliest) })
	ends := c.Offsets(ctx, partitions, End)
	wg.Wait()

	spans := make(map[TopicPartition]Span, len(partitions))
	for tp, end := range ends {
		spans[tp] = Span{
			Start:       min(starts[tp].Offset, end.Offset),
			End:         end.Offset,
			LeaderEpoch: end.LeaderEpoch,
			Err:         cmp.Or(end.Err, starts[tp].Err),
		}
	}
	return spans
}

// Span is Spans for one partition.
func (c *Cluster) Span(ctx context.Context, tp TopicPartition) Span {
	return c.Spans(ctx, []TopicPartition{tp})[tp]
}
