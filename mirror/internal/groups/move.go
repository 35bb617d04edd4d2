// Package groups carries consumer groups' positions from a source to a target.
package groups

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
)

const parallelGroups = 16

var (
	errLive    = errors.New("it has members on the target")
	errForeign = errors.New("another writer uses the target partition and is not mirrored back, so a commit could skip its records")
)

// Mover commits the translations of saved commits.
type Mover struct {
	Target *kafka.Cluster
	Store  *state.Store
	// Lanes are the offset maps, all of one source, that commits may be moved through.
	Lanes  map[state.Lane]*handover.Surveyed
	DryRun bool
	// Renew also commits offsets that are unchanged, which keeps them from expiring.
	Renew bool
	// Withheld has the target topics on which nothing is committed.
	Withheld map[string]bool
}

// Move gives an outcome for each group that has a commit on the lanes, by name.
func (m Mover) Move(ctx context.Context, saved map[string]state.Group) []status.Group {
	lanes := lanesBySource(m.Lanes)
	var all []status.Group
	for _, name := range slices.Sorted(maps.Keys(saved)) {
		if g := m.translate(name, saved[name], lanes); len(g.Commits) > 0 {
			all = append(all, g)
		}
	}
	if len(all) == 0 {
		return nil
	}
	live, unknown := m.Target.Groups(ctx)
	var group errgroup.Group
	group.SetLimit(parallelGroups)
	for i := range all {
		group.Go(func() error {
			err := unknown
			if live[all[i].Group] {
				err = errLive
			} else if err == nil {
				err = m.commit(ctx, &all[i])
			}
			if kafka.Classify(err) == kafka.Rebalancing {
				err = errLive // one joined since we looked
			}
			if all[i].Live = errors.Is(err, errLive); err != nil {
				all[i].LeftAlone = err.Error()
			}
			return nil
		})
	}
	_ = group.Wait()
	return all
}

func (m Mover) translate(name string, saved state.Group, lanes map[kafka.TopicPartition][]state.Lane) status.Group {
	g := status.Group{Group: name, Target: m.Target.Name, Saved: saved.Time}
	for topic, partitions := range saved.Commits {
		byKey := map[string]bool{}
		for partition, offset := range partitions {
			for _, lane := range lanes[kafka.TopicPartition{Topic: topic, Partition: partition}] {
				if !errors.Is(m.Lanes[lane].Err, handover.ErrKeyed) {
					g.Commits = append(g.Commits, m.place(lane, offset, saved))
				} else if !byKey[lane.TargetTopic] {
					byKey[lane.TargetTopic], g.Commits = true, append(g.Commits, m.placeByKey(lane, partitions)...)
				}
			}
		}
	}
	slices.SortFunc(g.Commits, func(a, b status.Commit) int {
		return cmp.Or(cmp.Compare(a.TargetTopic, b.TargetTopic), cmp.Compare(a.Partition, b.Partition))
	})
	return g
}

// place says where one commit leads, or why that is not known.
func (m Mover) place(lane state.Lane, offset int64, saved state.Group) status.Commit {
	c, s := status.Commit{Topic: lane.Topic, Partition: lane.Partition, TargetTopic: lane.TargetTopic, SourceOffset: offset}, m.Lanes[lane]
	t, err := s.Translate(offset)
	if errors.Is(err, handover.ErrExpired) {
		t.Offset, err = s.Span.Start, nil // the first record that is left; any lower offset would reset the consumer
	}
	if last, ok := saved.Checkpoints[lane.Name()]; ok && len(s.Map) > 0 && last.Source <= offset && offset < s.Map[0].From && last.Target <= s.Map[0].Base {
		t, err, c.Inexact = state.Translation{Offset: max(last.Target, s.Span.Start)}, nil, true
	}
	if s.Err == nil && s.Unsure == nil && s.History.Current().Foreign {
		t.Offset, err = m.amongWriters(lane, t.Offset, err, saved.Origins[lane.From().String()])
	}
	if err != nil {
		c.LeftAlone = err.Error()
	} else {
		c.TargetOffset, c.Shortfall = &t.Offset, t.Shortfall
	}
	return c
}

// amongWriters lowers a translation until it skips no other writer's record that
// the group has not read. It may then repeat some. unmapped is why there is none.
func (m Mover) amongWriters(lane state.Lane, offset int64, unmapped error, origins map[string]int64) (int64, error) {
	s := m.Lanes[lane]
	foreignEnd := s.History.Current().ForeignEnd
	if i := s.History.Current().Interlude; i != nil && foreignEnd <= i.TargetEnd {
		foreignEnd = 0 // those were the source's records too
	}
	own, returns := origins[m.Target.ID()]
	switch {
	case !returns && foreignEnd > s.Map[0].Base:
		return 0, errForeign
	case returns && unmapped != nil && own <= s.Map[0].Base:
		offset, unmapped = own, nil // the group has yet to reach the map
	case returns && own < foreignEnd:
		offset = min(offset, own)
	}
	for origin, unread := range origins {
		lane.Source = origin
		if h := m.Store.History(lane); h.Current() != nil {
			if t, ok := h.Map(h.Current().Stored()).Translate(unread); !ok || t.Offset < foreignEnd {
				offset = min(offset, t.Offset)
			}
		}
	}
	return max(offset, s.Span.Start), unmapped
}

// commit moves a group forwards, and never back.
func (m Mover) commit(ctx context.Context, g *status.Group) error {
	current, err := m.Target.GroupCommits(ctx, g.Group)
	if err != nil {
		return err
	}
	changes := kafka.Commits{}
	for i := range g.Commits {
		c := &g.Commits[i]
		tp := kafka.TopicPartition{Topic: c.TargetTopic, Partition: c.Partition}
		was, committed := current[tp]
		if committed {
			c.Was = &was
		}
		if c.TargetOffset != nil && !m.Withheld[c.TargetTopic] && (!committed || was < *c.TargetOffset || m.Renew && was == *c.TargetOffset) {
			changes[tp] = *c.TargetOffset
		}
	}
	if len(changes) == 0 || m.DryRun {
		return nil
	}
	return m.Target.Commit(ctx, g.Group, changes)
}
