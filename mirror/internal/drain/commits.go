package drain

// commit_group: delivered positions, kept on the source as MirrorMaker 1 keeps them.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/mirror/internal/state"
)

const recommitEvery = time.Hour

// keepCommits commits until ctx ends.
func (k *Link) keepCommits(ctx context.Context) {
	for renewed := time.Now(); pause.For(ctx, k.tick()); {
		if time.Since(renewed) > recommitEvery {
			renewed, k.committed = time.Now(), nil
		}
		k.board.Track(ctx, "commit", k.commit(ctx), "cannot commit delivered positions on the source", "delivered positions are committed again")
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

// heedRollback moves a lane past what MirrorMaker has copied since we last ran.
// The source need not be up for that unless the target shows another writer.
func (l *lane) heedRollback(ctx context.Context, _ *state.Store) error {
	if l.heeded || l.mirror.CommitGroup == "" && !l.mirror.Start.MM2 || !l.overtaken && !l.keyed.Load() {
		return nil
	}
	places, err := l.link.ledger.predecessor(ctx, l.mirror)
	if err != nil && (l.overtaken || errors.Is(err, errPredecessorRuns)) {
		return awaitPredecessor(err)
	}
	view, p := l.source.View(), &l.writer.Position
	if view.Seen.IsZero() && l.overtaken {
		return awaitSource(errNoSource)
	}
	if next := places[l.source.TopicPartition]; next > p.Next && next <= view.End && !p.TopicID.Differs(l.latestTopicID()) {
		l.logger().Info("MirrorMaker has copied more since the last run; going on from its position", "from", p.Next, "to", next)
		l.passOver(next, -1)
		l.writer.Save()
	}
	l.heeded = true
	return nil
}
