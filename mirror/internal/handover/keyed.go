package handover

// Lanes whose records are placed by key. Many of them share each target partition,
// so nothing is reconciled: a successor sends again from the stored position.

import (
	"cmp"
	"context"
	"errors"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/state"
)

// ErrKeyed is the answer to a question that needs an exact offset map.
var ErrKeyed = errors.New("its records are placed by key, so there is no record-by-record map")

// KeyedProducer gets the next epoch for a target topic whose records are placed by
// key. With fence, it also shuts the earlier ones out.
func (t *Taker) KeyedProducer(ctx context.Context, topic string, fence bool) (kafka.Producer, error) {
	id := t.transactionalID() + "-" + topic
	p, err := t.Cluster.NewProducer(ctx, id)
	if kafka.Is(err, kafka.ErrTransactionalIDAuthorizationFailed, kafka.ErrUnsupportedVersion) {
		t.Unfenced(err)
		return t.Cluster.NewProducer(ctx, "")
	} else if err != nil || !fence {
		return p, err
	}
	refused, err := t.Cluster.Fence(ctx, id, p, t.Cluster.Metadata().Partitions(topic))
	for _, cause := range refused {
		err = cmp.Or(err, cause)
	}
	return p, err
}

// fenceKeyed shuts out the open claims that placed records by key, once a topic.
func (t *Taker) fenceKeyed(ctx context.Context, store *state.Store, requests []*Request) error {
	outcomes := map[string]error{}
	for _, r := range requests {
		if current, _ := store.Current(r.Lane); current.Keyed && !current.Closed {
			if _, done := outcomes[r.Lane.TargetTopic]; !done {
				_, outcomes[r.Lane.TargetTopic] = t.KeyedProducer(ctx, r.Lane.TargetTopic, true)
			}
			r.Err = outcomes[r.Lane.TargetTopic]
		}
	}
	return nil
}

// OnEachPartition is Trail.Translate, for the partitions and records that the target has now.
func (s *Surveyed) OnEachPartition(offsets map[int32]int64, unread bool) []int64 {
	marked := s.Trail.Translate(offsets, unread)
	if marked == nil {
		return nil
	}
	target := make([]int64, len(s.Starts))
	copy(target, marked)
	for tp, start := range s.Starts {
		target[tp.Partition] = max(target[tp.Partition], start.Offset)
	}
	return target
}
