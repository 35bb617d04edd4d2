package handover

// Lanes whose records are partitioned by key. Many of them share each target partition,
// so nothing is reconciled: a successor sends again from the stored position.

import (
	"context"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/state"
)

func (c *Claimer) keyedID(topic string) string { return c.transactionalID() + "-" + topic }

// KeyedProducer gets the next epoch for a target topic whose records are partitioned by key.
func (c *Claimer) KeyedProducer(ctx context.Context, topic string) (kafka.Producer, error) {
	next, err := c.newEpoch(ctx, c.keyedID(topic))
	if err != nil {
		return kafka.Producer{}, err
	}
	return next.Producer, nil
}

// fenceKeyed shuts out the open claims that partitioned by key, once a topic.
func (c *Claimer) fenceKeyed(ctx context.Context, store *state.Store, requests []*Request) error {
	outcomes := map[string]error{}
	for _, r := range requests {
		current, _ := store.Current(r.Lane)
		if !current.Keyed || current.Closed {
			continue
		}

		topic := r.Lane.TargetTopic
		if _, done := outcomes[topic]; !done {
			outcomes[topic] = c.fenceTopic(ctx, topic)
		}
		r.Err = outcomes[topic]
	}
	return nil
}

func (c *Claimer) fenceTopic(ctx context.Context, topic string) error {
	next, err := c.newEpoch(ctx, c.keyedID(topic))
	if err != nil || !next.canFence {
		return err
	}

	refused, err := c.Cluster.Fence(ctx, c.keyedID(topic), next.Producer, c.Cluster.Metadata().Partitions(topic))
	for _, cause := range refused {
		return cause
	}
	return err
}
