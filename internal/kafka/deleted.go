package kafka

// Telling a deleted topic from one that an ACL hides, or that one broker has not heard of.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// ConfirmDeleted asks every broker about some partitions, and gives nil for those that are
// deleted. Where an id is given, a topic of that name with another id is not the one meant.
func (c *Cluster) ConfirmDeleted(ctx context.Context, partitions map[TopicPartition]TopicID) map[TopicPartition]error {
	if len(partitions) == 0 {
		return nil
	}
	topics := map[string]bool{}
	for tp := range partitions {
		topics[tp.Topic] = true
	}

	m := c.Metadata()
	answers := c.askEach(ctx, m.addresses(), slices.Collect(maps.Keys(topics)))
	enough := len(answers) >= 2 || len(answers) == 1 && len(m.Brokers) == 1

	verdicts := make(map[TopicPartition]error, len(partitions))
	for tp, id := range partitions {
		var objection error
		for _, answer := range answers {
			objection = cmp.Or(objection, answer.objectionToDeletion(tp, id))
		}
		if objection == nil && !enough {
			objection = c.errAlone(m)
		}
		verdicts[tp] = objection
	}
	return verdicts
}

// objectionToDeletion is for the answer to a request by name. A broker refuses that for a topic
// that we may not describe, whether or not it exists.
func (m *Metadata) objectionToDeletion(tp TopicPartition, id TopicID) error {
	topic := m.Topics[tp.Topic]
	switch {
	case topic == nil && Is(m.refused[tp.Topic], ErrUnknownTopicOrPartition):
		return nil
	case topic == nil:
		return fmt.Errorf("topic %s: %w", tp.Topic, cmp.Or(m.refused[tp.Topic], errUnanswered))
	case !m.Lists(tp) || topic.ID.Differs(id):
		return nil
	default:
		return fmt.Errorf("%w: %s still lists %s", ErrStaleMetadata, m.From, tp)
	}
}
