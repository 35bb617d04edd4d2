package mm2

// commit_group: delivered positions, kept on the source as MirrorMaker 1 keeps them.

import (
	"context"
	"fmt"
	"maps"
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/notice"
	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/mirror/internal/lane"
)

// recommitEvery keeps an idle partition's offset from expiring, even if offsets.retention.minutes is 1.
const recommitEvery = 30 * time.Second

// Committer commits the positions of one link's lanes. It is for one goroutine at a time.
type Committer struct {
	Source  *kafka.Cluster
	Lanes   *lane.Registry
	Tick    time.Duration
	Notices *notice.Logger

	committed map[string]kafka.Commits // by group
}

// Run commits until ctx ends.
func (c *Committer) Run(ctx context.Context) {
	renewed := time.Now()
	for pause.For(ctx, c.Tick) {
		if time.Since(renewed) > recommitEvery {
			renewed = time.Now()
			c.committed = nil
		}
		c.Notices.Track(ctx, "commit", c.Commit(ctx), "cannot commit delivered offsets on the source", "delivered offsets are committed again")
	}
}

// Commit commits the positions that have changed.
func (c *Committer) Commit(ctx context.Context) error {
	if c.committed == nil {
		c.committed = map[string]kafka.Commits{}
	}

	var failure error
	for group, offsets := range c.changes() {
		if err := c.Source.Commit(ctx, group, offsets); err != nil {
			failure = fmt.Errorf("group %q: %w; it needs Read, and must have no members", group, err)
			continue
		}
		if c.committed[group] == nil {
			c.committed[group] = kafka.Commits{}
		}
		maps.Copy(c.committed[group], offsets)
	}
	return failure
}

func (c *Committer) changes() map[string]kafka.Commits {
	changes := map[string]kafka.Commits{}
	for _, l := range c.Lanes.All() {
		group := l.Mirror.CommitGroup
		if group == "" {
			continue
		}
		snapshot := l.Snapshot()
		source := l.Source.View()
		if !snapshot.Located || snapshot.State == status.Fenced || source.Gone() {
			continue
		}

		next := snapshot.Position.Next
		if old, known := c.committed[group][l.From]; known && old == next {
			continue
		}
		if changes[group] == nil {
			changes[group] = kafka.Commits{}
		}
		changes[group][l.From] = next
	}
	return changes
}
