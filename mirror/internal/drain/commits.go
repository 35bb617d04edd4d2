package drain

// commit_group: delivered positions, kept on the source as MirrorMaker 1 keeps them.

import (
	"context"
	"fmt"
	"maps"
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/internal/status"
)

const recommitEvery = time.Hour

// keepCommits commits until ctx ends.
func (k *Link) keepCommits(ctx context.Context) {
	for renewed := time.Now(); pause.For(ctx, k.tick()); {
		if time.Since(renewed) > recommitEvery {
			renewed, k.committed = time.Now(), nil
		}
		k.notices.Track(ctx, "commit", k.commit(ctx), "cannot commit delivered positions on the source", "delivered positions are committed again")
	}
}

func (k *Link) commit(ctx context.Context) (failure error) {
	changes := map[string]kafka.Commits{}
	for _, l := range k.allLanes() {
		group, tp := l.mirror.CommitGroup, l.source.TopicPartition
		if group == "" || !l.bound.Load() || l.snapshot().State == status.Fenced {
			continue
		}
		next := l.cursor().Position.Next
		if old, known := k.committed[group][tp]; known && old == next {
			continue
		} else if changes[group] == nil {
			changes[group] = kafka.Commits{}
		}
		changes[group][tp] = next
	}
	for group, commits := range changes {
		if err := k.Source.Kafka().Commit(ctx, group, commits); err != nil {
			failure = fmt.Errorf("group %q: %w; it needs Read, and must have no members", group, err)
			continue
		}
		if k.committed == nil {
			k.committed = map[string]kafka.Commits{}
		}
		if k.committed[group] == nil {
			k.committed[group] = kafka.Commits{}
		}
		maps.Copy(k.committed[group], commits)
	}
	return failure
}
