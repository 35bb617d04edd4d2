package lane

// A lane whose source topic, or whose copy, has been deleted.

import (
	"context"
	"fmt"
	"slices"

	"mirrord/internal/control"
	"mirrord/internal/status"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/reader"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
)

// RetiresByItself is the remedy for a topic that the source has deleted.
const RetiresByItself = "nothing, if that was meant: it retires once it is delivered and any loss is acknowledged; " +
	"`mirrord lane forget` drops it sooner"

// Undelivered counts the offsets past the lane's position: those in the spool, and those up
// to where the source was last known to end.
func (l *Lane) Undelivered() (spooled, total int64) {
	logs := l.Source.Logs()
	need := l.Snapshot().Need()
	end := l.Source.View().End
	switch {
	case l.Invalid != nil:
		return 0, 0
	case len(logs) == 0:
		return 0, max(0, end-max(0, need.Next))
	}

	at, next, _ := ingest.Place(logs, need)
	return ingest.Backlog(logs[at:], next, end)
}

// lostWithTopic is for a position that no log continues. It gives the offsets that neither the
// spool nor the source can supply any more, if there are any.
func (w *work) lostWithTopic() *reader.Loss {
	source := w.lane.Source.View()
	next := w.held.Position.Next
	if !source.Deleted || next >= source.End {
		return nil
	}
	for _, log := range w.lane.Source.Logs() {
		if slices.ContainsFunc(log.Segments(), func(s spool.Segment) bool { return s.End > next && s.Size > 0 }) {
			return nil
		}
	}
	return reader.LossOf(&spool.Gap{From: next, To: source.End, Reason: spool.Lost})
}

// mayCreateTarget is for a target topic that is missing. Someone has deleted one that was filled
// before, so only an operator brings it back.
func (w *work) mayCreateTarget(ctx context.Context, store *state.Store) error {
	l := w.lane
	if w.held == nil && l.mailbox.has(control.Reseed) {
		return nil
	}
	if !l.Snapshot().Verified {
		l.showCurrent(store) // the checkpoint may be behind
	}

	source := l.Source.View()
	spooled, _ := l.Undelivered()
	_, started := store.Current(l.Key())
	_, listed := l.Source.ListedTopicID()
	contact := l.Source.Contact()
	hidden := !listed && contact.Succeeded && contact.Err == nil
	switch {
	case source.Gone() && spooled == 0:
		return &Problem{State: status.Waiting, Cause: ingest.ErrTopicGone, Remedy: RetiresByItself}
	case !started && w.held == nil && (!source.Gone() && !hidden || !l.Snapshot().Filled):
		return nil
	}

	if err := l.env.Topics.ConfirmDeleted(ctx, l.To.Topic); err != nil {
		return fmt.Errorf("the target does not list the topic: %w", err)
	}
	if source.Gone() {
		cause := fmt.Errorf("%w; the source's is deleted too, and the spool keeps %d undelivered offsets", handover.ErrTargetDeleted, spooled)
		return needsReseed(cause, "run `mirrord lane reseed` to deliver them, or `mirrord lane forget` to drop them")
	}
	return needsReseed(handover.ErrTargetDeleted, "run `mirrord lane reseed` to fill it again, or delete or blacklist the source topic")
}
