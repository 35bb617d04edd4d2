package lane

// A lane whose source topic, or whose copy, has been deleted.

import (
	"context"
	"fmt"

	"mirrord/internal/control"
	"mirrord/internal/status"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/state"
)

// RetiresByItself is the remedy for a topic that the source has deleted.
const RetiresByItself = "nothing, if that was meant: it retires once it is delivered and any loss is acknowledged; " +
	"`mirrord lane forget` drops it sooner"

// Undelivered counts the offsets past the lane's position: those in the spool, and those up
// to where the source was last known to end.
func (l *Lane) Undelivered() (spooled, total int64) {
	logs := l.Source.Logs()
	if len(logs) == 0 || l.Invalid != nil {
		return 0, 0
	}
	at, next, _ := ingest.Place(logs, l.Snapshot().Need())
	return ingest.Backlog(logs[at:], next, l.Source.View().End)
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
	switch {
	case source.Gone() && spooled == 0:
		return &Problem{State: status.Waiting, Cause: ingest.ErrTopicGone, Remedy: RetiresByItself}
	case !started && w.held == nil && (!source.Gone() || !l.Snapshot().Filled):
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
