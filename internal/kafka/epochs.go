package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const newestOffsetForLeaderEpoch = 4

// EpochEnds asks one leader where a leader epoch ends in each partition's log: the first
// offset that a later epoch wrote, or would write. It is -1 for an epoch that the leader
// has not reached. Every partition gets an answer.
func (c *Cluster) EpochEnds(ctx context.Context, leader int32, epochs map[TopicPartition]int32) map[TopicPartition]Offset {
	request := epochEndsRequest(c.Metadata(), epochs)
	response := &kmsg.OffsetForLeaderEpochResponse{}
	err := c.withBroker(ctx, leader, func(conn *Conn) error { return conn.ask(ctx, request, newestOffsetForLeaderEpoch, response) })

	answers := make(map[TopicPartition]Offset, len(epochs))
	if err == nil {
		err = errUnanswered
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				tp := TopicPartition{Topic: topic.Topic, Partition: p.Partition}
				answers[tp] = Offset{Offset: p.EndOffset, LeaderEpoch: p.LeaderEpoch, Err: asError(Code(p.ErrorCode))}
			}
		}
	}
	for tp := range epochs {
		if _, answered := answers[tp]; !answered {
			answers[tp] = Offset{Err: err}
		}
	}
	return answers
}

func epochEndsRequest(meta *Metadata, epochs map[TopicPartition]int32) *kmsg.OffsetForLeaderEpochRequest {
	byTopic := map[string][]kmsg.OffsetForLeaderEpochRequestTopicPartition{}
	for tp, epoch := range epochs {
		p := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
		p.Partition = tp.Partition
		p.LeaderEpoch = epoch
		if route, err := meta.Route(tp); err == nil {
			p.CurrentLeaderEpoch = route.Epoch
		}
		byTopic[tp.Topic] = append(byTopic[tp.Topic], p)
	}

	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = -1 // a consumer, whom only the leader answers
	for topic, partitions := range byTopic {
		request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic, Partitions: partitions})
	}
	return request
}
