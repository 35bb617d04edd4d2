// Package groups carries consumer groups' committed offsets from a source to a target.
package groups

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
)

const parallelGroups = 16

var errLive = errors.New("it has members on the target")

// Mover commits the translations of saved offsets.
type Mover struct {
	Target *kafka.Cluster
	Store  *state.Store
	// Lanes are the offset maps, all of one source, that offsets may be moved through.
	Lanes  map[claim.Lane]*handover.Surveyed
	DryRun bool
	// Renew also commits offsets that are unchanged, which keeps them from expiring.
	Renew bool
	// Withheld has the target topics on which nothing is committed.
	Withheld map[string]bool
}

// Move gives an outcome for each group that has an offset on the lanes, by name.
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

	live, listErr := m.Target.Groups(ctx)
	var group errgroup.Group
	group.SetLimit(parallelGroups)
	for i := range all {
		g := &all[i]
		group.Go(func() error {
			err := listErr
			if live[g.Group] {
				err = errLive
			} else if err == nil {
				err = m.commit(ctx, g)
			}

			g.Live = errors.Is(err, errLive)
			if err != nil {
				g.LeftAlone = err.Error()
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in the outcomes
	return all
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
		if c.TargetOffset == nil || m.Withheld[c.TargetTopic] {
			continue
		}
		if !committed || was < *c.TargetOffset || m.Renew && was == *c.TargetOffset {
			changes[tp] = *c.TargetOffset
		}
	}
	if len(changes) == 0 || m.DryRun {
		return nil
	}

	err = m.Target.Commit(ctx, g.Group, changes)
	if kafka.Classify(err) == kafka.Rebalancing {
		return errLive // a member has joined since we looked
	}
	return err
}
