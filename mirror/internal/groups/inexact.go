package groups

// Translations that never skip a record, but may repeat some.

import (
	"context"
	"maps"

	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
)

// placeByKey gives a commit for each partition of a topic whose records are placed by key.
func (m Mover) placeByKey(lane state.Lane, offsets map[int32]int64) (all []status.Commit) {
	target := m.Lanes[lane].OnEachPartition(offsets, true)
	if target == nil {
		return []status.Commit{{Topic: lane.Topic, TargetTopic: lane.TargetTopic, SourceOffset: -1, LeftAlone: "a commit is older than the offset map"}}
	}
	for partition, offset := range target {
		all = append(all, status.Commit{Topic: lane.Topic, Partition: int32(partition), TargetTopic: lane.TargetTopic, SourceOffset: -1, TargetOffset: &offset, Inexact: true})
	}
	return all
}

// inherit adds MirrorMaker 2's last checkpoints to the groups that have not reached our maps.
func (s *Sync) inherit(ctx context.Context, store *state.Store, saved map[string]state.Group, lanes map[state.Lane]*handover.Surveyed) error {
	if s.Inherit == nil || s.Watching {
		return nil
	}
	bySource := lanesBySource(lanes)
	for name, group := range saved {
		found := map[string]state.Checkpoint{}
		for topic, partitions := range group.Commits {
			for partition, offset := range partitions {
				for _, lane := range bySource[kafka.TopicPartition{Topic: topic, Partition: partition}] {
					if _, has := group.Checkpoints[lane.Name()]; has || len(lanes[lane].Map) == 0 || offset >= lanes[lane].Map[0].From {
						continue
					}
					if checkpoint, ok, err := s.Inherit(ctx, name, lane); err != nil {
						return err
					} else if ok {
						found[lane.Name()] = checkpoint
					}
				}
			}
		}
		if len(found) > 0 {
			maps.Copy(found, group.Checkpoints)
			group.Checkpoints = found
			saved[name] = group
			store.SaveGroup(s.Source.ID(), name, group)
		}
	}
	return store.Sync(ctx)
}

func lanesBySource(lanes map[state.Lane]*handover.Surveyed) map[kafka.TopicPartition][]state.Lane {
	all := map[kafka.TopicPartition][]state.Lane{}
	for lane := range lanes {
		all[lane.From()] = append(all[lane.From()], lane)
	}
	return all
}
