package drain

// Coming back after a rollback, during which MirrorMaker has copied in our place.

import (
	"cmp"
	"context"

	"github.com/IBM/sarama"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/state"
)

// heedRollback waits until MirrorMaker has stopped, and moves a lane past what that
// has copied since we last ran. Unless the target shows another writer, a position
// that cannot be read holds nothing up.
func (l *lane) heedRollback(ctx context.Context, store *state.Store) error {
	w, source := l.writer, l.link.Source
	if !resumes(l.mirror) || l.heeded {
		w.Overtaken = nil
		return nil
	}
	if w.Overtaken != nil {
		l.overtaken.Store(true)
	}
	places, err := kafka.Commits(nil), source.Contact().Err
	if err == nil {
		places, err = l.link.ledger.predecessor(ctx, l.mirror)
	}
	next := places[l.source.TopicPartition]
	// A stored position may be from before the source's offsets began anew.
	ahead := next > w.Position.Next && w.Position.Lineage == 0 && !w.Position.TopicID.Differs(l.latestTopicID())
	if ahead && !w.Keyed && w.Overtaken == nil {
		// Only another writer can be ahead of us, unless the target has lost what we delivered.
		if ahead = false; l.mirror.CommitGroup != "" && w.Cut == nil {
			ahead, err = l.topicOvertaken(ctx, store)
		}
	}
	if ahead {
		span := source.Kafka().Span(ctx, l.source.TopicPartition)
		ahead, err = next <= span.End, span.Err
	}
	lasting := source.Contact().Err != nil || kafka.Is(err, sarama.ErrGroupAuthorizationFailed, sarama.ErrTopicAuthorizationFailed)
	if err != nil && (w.Overtaken != nil || !lasting) {
		return awaitPredecessor(err)
	} else if ahead && err == nil {
		l.logger().Info("going on from MirrorMaker's stored position, which is ahead of ours", "from", w.Position.Next, "to", next)
		if !w.Keyed {
			first := cmp.Or(w.Interlude, &state.Interlude{From: w.Position.Next, Target: *cmp.Or(w.Overtaken, &w.Checked)})
			w.Interlude = &state.Interlude{From: first.From, To: next, Target: first.Target, TargetEnd: w.ForeignEnd}
		}
		l.passOver(next, -1)
	}
	l.heeded, w.Overtaken = true, nil
	w.Save()
	return nil
}

// topicOvertaken reports another writer's records on any partition of the target topic,
// since we last ran. MirrorMaker 1 does not keep a record's partition.
func (l *lane) topicOvertaken(ctx context.Context, store *state.Store) (bool, error) {
	// The ends first, since a closed claim that is still current afterwards has not been written under.
	k := l.link
	ends := k.cluster.Offsets(ctx, k.cluster.Metadata().Partitions(l.target.Topic), kafka.End)
	if err := store.Sync(ctx); err != nil {
		return false, err
	}
	var unread error
	for tp, end := range ends {
		key := l.key()
		key.Partition, unread = tp.Partition, cmp.Or(unread, end.Err)
		h := store.History(key)
		markers := int64(h.Unstarted(state.ClaimID{})) // of takeovers that are under way
		if claim := h.Current(); claim != nil && (claim.Overtaken != nil || claim.Closed && end.Offset > claim.Checked+markers) {
			return true, nil
		}
		k.mu.Lock()
		sibling := k.writers[tp]
		k.mu.Unlock()
		if sibling != nil && sibling.overtaken.Load() {
			return true, nil
		}
	}
	return false, unread
}
