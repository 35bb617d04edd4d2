package kafka

import (
	"cmp"
	"context"
	"sync"

	"github.com/IBM/sarama"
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

// Offsets asks the leaders that the current metadata names, all at once.
func (c *Cluster) Offsets(ctx context.Context, partitions []TopicPartition, at int64) map[TopicPartition]Offset {
	answers := make(map[TopicPartition]Offset, len(partitions))
	byLeader := map[int32][]TopicPartition{}
	for _, tp := range partitions {
		route, err := c.Metadata().Route(tp)
		if err != nil {
			answers[tp] = Offset{Err: err}
			continue
		}
		byLeader[route.Broker] = append(byLeader[route.Broker], tp)
	}

	var mu sync.Mutex
	var wg sync.WaitGroup
	for leader, led := range byLeader {
		wg.Go(func() {
			response, err := c.listOffsets(ctx, leader, led, at)

			mu.Lock()
			defer mu.Unlock()
			for _, tp := range led {
				answers[tp] = offsetOf(tp, response, err)
			}
		})
	}
	wg.Wait()
	return answers
}

func offsetOf(tp TopicPartition, response *sarama.OffsetResponse, err error) Offset {
	if err != nil {
		return Offset{Err: err}
	}

	block := response.GetBlock(tp.Topic, tp.Partition)
	if block == nil {
		return Offset{Err: errUnanswered}
	}
	return Offset{Offset: block.Offset, LeaderEpoch: block.LeaderEpoch, Err: asError(block.Err)}
}

func (c *Cluster) listOffsets(ctx context.Context, leader int32, led []TopicPartition, at int64) (response *sarama.OffsetResponse, err error) {
	request := &sarama.OffsetRequest{Version: 5}
	if at == Stable {
		request.IsolationLevel = sarama.ReadCommitted
		at = End
	}
	for _, tp := range led {
		request.AddBlock(tp.Topic, tp.Partition, at, 1)
	}

	err = c.withBroker(ctx, leader, func(conn *Conn) (err error) {
		response, err = conn.broker.GetAvailableOffsets(request)
		return err
	})
	return response, err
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
