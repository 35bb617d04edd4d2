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
	var response *kmsg.OffsetForLeaderEpochResponse
	err := c.withBroker(ctx, leader, func(conn *Conn) error {
		request := epochEndsRequest(epochs)
		request.Version = conn.version(kmsg.OffsetForLeaderEpoch, newestOffsetForLeaderEpoch)
		if err := conn.send(nil, request); err != nil {
			return err
		}

		response = &kmsg.OffsetForLeaderEpochResponse{Version: request.Version}
		buf, err := conn.receive(ctx, response, c.replies)
		if err != nil {
			return err
		}
		buf.Return()
		return nil
	})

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

func epochEndsRequest(epochs map[TopicPartition]int32) *kmsg.OffsetForLeaderEpochRequest {
	byTopic := map[string][]kmsg.OffsetForLeaderEpochRequestTopicPartition{}
	for tp, epoch := range epochs {
		p := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
		p.Partition = tp.Partition
		p.LeaderEpoch = epoch
		byTopic[tp.Topic] = append(byTopic[tp.Topic], p)
	}

	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = -1 // a consumer, whom only the leader answers
	for topic, partitions := range byTopic {
		request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic, Partitions: partitions})
	}
	return request
}
