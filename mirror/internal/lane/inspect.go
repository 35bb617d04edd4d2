package lane

import (
	"context"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/state"
)

// sighting is what a delivering lane believed before the target was asked.
type sighting struct {
	lane        *Lane
	claim       claim.ID
	checked     int64
	leaderEpoch int32
	idle        bool
}

// Inspect asks the delivering lanes to recheck whose claim, topic or log is not as they
// believe. An idle lane gets no answers that would tell it, and a busy one's can look right
// after a truncation.
func Inspect(ctx context.Context, cluster state.Cluster, store *state.Store, lanes []*Lane) error {
	meta, err := cluster.Refresh(ctx)
	if err != nil {
		return err
	}
	stateErr := store.Sync(ctx)

	sightings := make([]sighting, 0, len(lanes))
	partitions := make([]kafka.TopicPartition, 0, len(lanes))
	for _, l := range lanes {
		s := l.Snapshot()
		if s.Phase != Delivering {
			continue
		}
		sightings = append(sightings, sighting{lane: l, claim: s.Claim, checked: s.Checked, leaderEpoch: s.LeaderEpoch, idle: s.Idle})
		if !s.Keyed {
			partitions = append(partitions, l.To)
		}
	}
	ends := cluster.Offsets(ctx, partitions, kafka.End)

	for _, before := range sightings {
		l := before.lane
		newest, _ := store.Newest(l.Key())
		topic := meta.Topics[l.To.Topic]
		end, asked := ends[l.To]

		outranked := stateErr == nil && newest.ID != before.claim
		replaced := topic == nil || topic.ID.Differs(newest.TargetID)
		if outranked || replaced || store.Gone() || asked && before.contradictedBy(end) {
			l.Recheck()
		}
	}
	return stateErr
}

func (before sighting) contradictedBy(end kafka.Offset) bool {
	if end.Err != nil {
		return false
	}
	if end.LeaderEpoch >= 0 && end.LeaderEpoch != before.leaderEpoch {
		return true
	}

	// The end means something only if the lane stood still while it was read.
	now := before.lane.Snapshot()
	stoodStill := before.idle && now.Idle && now.Checked == before.checked
	return stoodStill && end.Offset != now.Checked
}
