package link

// Looking for what a delivering lane cannot see itself, because it is idle or its answers
// look right.

import (
	"context"
	"errors"
	"slices"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/state"
)

// trimEvery is counted in ticks: ten minutes by default.
const trimEvery = 120

func (k *Link) watch(ctx context.Context) {
	_, _ = k.cluster.Refresh(ctx) // so that its status is known, even with no lane
	for round := 1; pause.For(ctx, k.env.Tick); round++ {
		err := k.watchOnce(ctx, round)
		k.lag.TargetChecked(err)

		if errors.Is(err, handover.ErrNoSource) {
			_, _ = k.cluster.Refresh(ctx)
		} else {
			k.env.Notices.Track(ctx, "target", err, "cannot use the target; the spool holds the records meanwhile", "the target works again")
		}
	}
}

func (k *Link) watchOnce(ctx context.Context, round int) error {
	session, err := k.env.Target.Connect(ctx)
	if err != nil {
		return err
	}
	if err := lane.Inspect(ctx, k.cluster, session.Store, k.lanes.InTurn(round)); err != nil {
		return err
	}
	if round%trimEvery != 2 {
		return nil
	}

	k.checkStateReplicas(ctx)
	k.trim(ctx, session.Store)
	return session.Claimer.KeepAlive(ctx)
}

func (k *Link) checkStateReplicas(ctx context.Context) {
	var topics []string
	for _, l := range k.lanes.All() {
		topics = append(topics, l.To.Topic)
	}
	err := state.CheckReplicas(k.cluster.Metadata(), topics)
	k.env.Notices.Track(ctx, "state replicas", err, "the state topic is less well replicated than the data", "the state topic has enough replicas now")
}

// trim lets the offset map follow the target's retention.
func (k *Link) trim(ctx context.Context, store *state.Store) {
	lanes := slices.DeleteFunc(slices.Clone(k.lanes.All()), func(l *lane.Lane) bool { return l.Phase() != lane.Delivering })
	partitions := make([]kafka.TopicPartition, len(lanes))
	for i, l := range lanes {
		partitions[i] = l.To
	}
	starts := k.cluster.Offsets(ctx, partitions, kafka.Earliest)

	for _, l := range lanes {
		start := starts[l.To]
		if l.Snapshot().Keyed {
			start = kafka.Offset{Offset: 1} // its claims all start at 0, and only the last matters
		}
		if newest, _ := store.Newest(l.Key()); start.Err == nil && newest.Owner == k.Owner {
			store.Trim(l.Key(), start.Offset)
		}
	}
	store.ForgetOwners()
}
