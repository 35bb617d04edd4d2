package groups

// Groups whose committed offsets are older than our map, after a takeover from MirrorMaker 2.

import (
	"context"
	"maps"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
)

// inherit adds MirrorMaker 2's last checkpoints to the groups that have not reached our maps.
func (s *Sync) inherit(ctx context.Context, store *state.Store, saved map[string]state.Group, lanes map[claim.Lane]*handover.Surveyed) error {
	if s.Inherit == nil || s.Watching {
		return nil
	}

	bySource := lanesBySource(lanes)
	for name, group := range saved {
		found := map[string]state.Checkpoint{}
		for _, lane := range beforeTheMap(group, bySource, lanes) {
			checkpoint, ok, err := s.Inherit(ctx, name, lane)
			if err != nil {
				return err
			}
			if ok {
				found[lane.Name()] = checkpoint
			}
		}
		if len(found) == 0 {
			continue
		}

		maps.Copy(found, group.Checkpoints)
		group.Checkpoints = found
		saved[name] = group
		store.SaveGroup(s.Source.ID(), name, group)
	}
	return store.Sync(ctx)
}

// beforeTheMap lists the lanes on which a group is behind the map, and has no checkpoint yet.
func beforeTheMap(group state.Group, bySource map[kafka.TopicPartition][]claim.Lane, lanes map[claim.Lane]*handover.Surveyed) []claim.Lane {
	var behind []claim.Lane
	for topic, partitions := range group.Commits {
		for partition, offset := range partitions {
			for _, lane := range bySource[kafka.TopicPartition{Topic: topic, Partition: partition}] {
				_, inherited := group.Checkpoints[lane.Name()]
				if m := lanes[lane].Map; !inherited && len(m) > 0 && offset < m[0].From {
					behind = append(behind, lane)
				}
			}
		}
	}
	return behind
}
