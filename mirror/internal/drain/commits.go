package drain

// commit_group: delivered positions, kept on the source as MirrorMaker 1 keeps them.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/IBM/sarama"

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

// heedRollback waits until MirrorMaker has stopped, and moves a lane past what that
// has copied since we last ran. Unless the target shows another writer, a position
// that cannot be read holds nothing up.
func (l *lane) heedRollback(ctx context.Context, _ *state.Store) error {
	w, source := l.writer, l.link.Source
	if !resumes(l.mirror) || l.heeded {
		w.Overtaken = nil
		return nil
	}
	places, err := kafka.Commits(nil), source.Contact().Err
	if err == nil {
		places, err = l.link.ledger.predecessor(ctx, l.mirror)
	}
	next := places[l.source.TopicPartition]
	// Only another writer can be ahead of us. A stored position may also be from before
	// the source's offsets began anew.
	ahead := (w.Overtaken != nil || w.Keyed) && next > w.Position.Next && w.Position.Lineage == 0 && !w.Position.TopicID.Differs(l.latestTopicID())
	if ahead {
		span := source.Kafka().Span(ctx, l.source.TopicPartition)
		ahead, err = next <= span.End, span.Err
	}
	lasting := source.Contact().Err != nil || kafka.Is(err, sarama.ErrGroupAuthorizationFailed, sarama.ErrTopicAuthorizationFailed)
	if err != nil && (w.Overtaken != nil || !lasting) {
		return awaitPredecessor(err)
	} else if ahead && err == nil {
		l.logger().Info("going on from MirrorMaker's stored position, which is ahead of ours", "from", w.Position.Next, "to", next)
		if w.Overtaken != nil {
			first := cmp.Or(w.Interlude, &state.Interlude{From: w.Position.Next, Target: *w.Overtaken})
			w.Interlude = &state.Interlude{From: first.From, To: next, Target: first.Target, TargetEnd: w.ForeignEnd}
		}
		l.passOver(next, -1)
	}
	l.heeded, w.Overtaken = true, nil
	w.Save()
	return nil
}
