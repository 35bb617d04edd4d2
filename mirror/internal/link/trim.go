package link

// Keeping the offset map to what the target still holds.

import (
	"context"
	"math/rand/v2"
	"slices"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

const (
	// trimEvery is counted in ticks: ten minutes by default.
	trimEvery = 120
	// maxProbes bounds the reads for one lane in one trim. Each trim begins somewhere else.
	maxProbes = 64
)

// keepTrimming has a loop of its own, since it reads the target's logs.
func (k *Link) keepTrimming(ctx context.Context) {
	for round := 1; pause.For(ctx, k.env.Tick); round++ {
		if session := k.env.Target.Session(); session != nil && round%trimEvery == 3 {
			k.trim(ctx, session.Store)
		}
	}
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
			k.followCleaner(ctx, store, l, start.Offset)
		}
	}
	store.ForgetOwners()
}

// followCleaner drops the chunks whose records have all been compacted away. The log start of
// a compacted topic may never move.
func (k *Link) followCleaner(ctx context.Context, store *state.Store, l *lane.Lane, logStart int64) {
	limits, _ := k.topics.Known(l.To.Topic)
	route, err := k.cluster.Metadata().Route(l.To)
	if !limits.Compacted || err != nil {
		return
	}
	history := store.History(l.Key())
	candidates := slices.DeleteFunc(history.Cleanable(), func(c claim.Cleanable) bool { return c.From < logStart })
	if len(candidates) == 0 || route.TopicID.Differs(history.Current().TargetID) {
		return
	}
	if len(candidates) > maxProbes {
		candidates = candidates[rand.IntN(len(candidates)):]
	}

	var cleaned []claim.Chunk
	end := candidates[len(candidates)-1].To
	for probes := 0; probes < maxProbes && len(candidates) > 0; probes++ {
		next, err := k.firstRecord(ctx, route, candidates[0].From, end)
		if err != nil {
			break // the next trim goes on
		}
		for len(candidates) > 0 && candidates[0].From <= next {
			if candidates[0].To <= next {
				cleaned = append(cleaned, candidates[0].Chunk)
			}
			candidates = candidates[1:]
		}
	}
	store.RemoveChunks(l.Key(), cleaned)
}

// firstRecord gives the first offset in [from, to) that may hold a record, or else to.
func (k *Link) firstRecord(ctx context.Context, route kafka.Route, from, to int64) (int64, error) {
	first := to
	err := k.cluster.Scan(ctx, route, from, to, func(b batch.Batch) error {
		if b.Control() || b.Count() == 0 {
			return nil
		}
		first = max(from, b.BaseOffset())
		return kafka.ErrStop
	})
	return first, err
}
