package groups

// Where a group's saved offsets lead on the target.

import (
	"cmp"
	"errors"
	"slices"

	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/offsetmap"
	"mirrord/mirror/internal/state"
)

var errForeign = errors.New("another producer writes to the target partition and is not mirrored back, so a committed offset could skip its records")

func lanesBySource(lanes map[claim.Lane]*handover.Surveyed) map[kafka.TopicPartition][]claim.Lane {
	all := map[kafka.TopicPartition][]claim.Lane{}
	for lane := range lanes {
		all[lane.From()] = append(all[lane.From()], lane)
	}
	return all
}

func (m Mover) translate(name string, saved state.Group, lanes map[kafka.TopicPartition][]claim.Lane) status.Group {
	g := status.Group{Group: name, Target: m.Target.Name, Saved: saved.Time}
	for topic, partitions := range saved.Commits {
		keyedTopics := map[string]bool{}
		for partition, offset := range partitions {
			for _, lane := range lanes[kafka.TopicPartition{Topic: topic, Partition: partition}] {
				if !errors.Is(m.Lanes[lane].Err, handover.ErrKeyed) {
					g.Commits = append(g.Commits, m.translateOne(lane, offset, saved))
				} else if !keyedTopics[lane.TargetTopic] {
					keyedTopics[lane.TargetTopic] = true
					g.Commits = append(g.Commits, m.translateKeyed(lane, partitions)...)
				}
			}
		}
	}

	slices.SortFunc(g.Commits, func(a, b status.Commit) int {
		return cmp.Or(cmp.Compare(a.TargetTopic, b.TargetTopic), cmp.Compare(a.Partition, b.Partition))
	})
	return g
}

// translateOne says where one committed offset leads, or why that is not known.
func (m Mover) translateOne(lane claim.Lane, offset int64, saved state.Group) status.Commit {
	c := status.Commit{Topic: lane.Topic, Partition: lane.Partition, TargetTopic: lane.TargetTopic, SourceOffset: offset}
	s := m.Lanes[lane]

	t, err := s.Translate(offset)
	if errors.Is(err, handover.ErrExpired) {
		// The first record that is left. Any lower offset would reset the consumer.
		t.Offset = s.Span.Start
		err = nil
	}

	// MirrorMaker 2's checkpoint skips nothing, but may repeat records.
	last, inherited := saved.Checkpoints[lane.Name()]
	if inherited && len(s.Map) > 0 && last.Source <= offset && offset < s.Map[0].From && last.Target <= s.Map[0].Base {
		t = offsetmap.Translation{Offset: max(last.Target, s.Span.Start)}
		err = nil
		c.Inexact = true
	}

	if s.Err == nil && s.Incomplete == nil && s.History.Current().Foreign {
		t.Offset, err = m.amongProducers(lane, t.Offset, err, saved.Origins[lane.From().String()])
	}
	if err != nil {
		c.LeftAlone = err.Error()
		return c
	}
	c.TargetOffset = &t.Offset
	c.Shortfall = t.Shortfall
	return c
}

// amongProducers lowers a translation until it skips no other producer's record that
// the group has not read. It may then repeat some. unmapped is why there is none.
func (m Mover) amongProducers(lane claim.Lane, offset int64, unmapped error, origins map[string]int64) (int64, error) {
	s := m.Lanes[lane]
	current := s.History.Current()
	foreignEnd := current.ForeignEnd
	if current.Interlude != nil && foreignEnd <= current.Interlude.TargetEnd {
		foreignEnd = 0 // those were the source's records too
	}

	own, mirroredBack := origins[m.Target.ID()]
	switch {
	case !mirroredBack && foreignEnd > s.Map[0].Base:
		return 0, errForeign
	case mirroredBack && unmapped != nil && own <= s.Map[0].Base:
		// The group has yet to reach the map.
		offset = own
		unmapped = nil
	case mirroredBack && own < foreignEnd:
		offset = min(offset, own)
	}

	for origin, unread := range origins {
		lane.Source = origin
		history := m.Store.History(lane)
		if history.Current() == nil {
			continue
		}
		if t, ok := history.StoredMap().Translate(unread); !ok || t.Offset < foreignEnd {
			offset = min(offset, t.Offset)
		}
	}
	return max(offset, s.Span.Start), unmapped
}

// translateKeyed gives an offset for each partition of a topic whose records are partitioned
// by key. They never skip a record, but may repeat some.
func (m Mover) translateKeyed(lane claim.Lane, offsets map[int32]int64) []status.Commit {
	c := status.Commit{Topic: lane.Topic, TargetTopic: lane.TargetTopic, SourceOffset: -1}
	target := m.Lanes[lane].OnEachPartition(offsets, true)
	if target == nil {
		c.LeftAlone = "a committed offset is older than the offset map"
		return []status.Commit{c}
	}

	var all []status.Commit
	c.Inexact = true
	for partition, offset := range target {
		c.Partition = int32(partition)
		c.TargetOffset = new(offset)
		all = append(all, c)
	}
	return all
}
