package lane

// Comparing the source with what was delivered, where leader epochs cannot be trusted. This is
// a part of Positioning.

import (
	"context"
	"errors"
	"fmt"

	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/reader"
	"mirrord/spool"
)

var errUnchecked = errors.New("the source's records are not those that were delivered, and the spool is being checked")

// comparable reports whether the lane has an offset map to compare along.
func (w *work) comparable() bool { return w.lane.env.Contents != nil && !w.held.Keyed }

// storedHistory has all that the lane has delivered.
func (w *work) storedHistory(ctx context.Context) (*claim.History, error) {
	store := w.held.store()
	store.Save(w.held.Author)
	if err := store.Sync(ctx); err != nil {
		return nil, err
	}
	return store.History(w.held.Lane), nil
}

// checkNewLog is for a position that moves to a log which did not give the records before it,
// after a lost spool or from another daemon. That log's fingerprint says nothing about them.
func (w *work) checkNewLog(ctx context.Context, log *spool.Log) (*reader.Loss, error) {
	l := w.lane
	position := w.held.Position
	if log.Identity().ID == position.Log || log != l.Source.Latest() || !w.comparable() {
		return nil, nil
	}
	if l.Source.Contact().Err != nil {
		return w.tombstonesExpiredMeanwhile(ctx, log) // what is spooled is still delivered
	}

	history, err := w.storedHistory(ctx)
	if err != nil {
		return nil, err
	}
	alike, err := l.env.Contents.EndsAlike(ctx, history)
	if err != nil {
		return nil, AwaitSource(fmt.Errorf("compare the last records with the source: %w", err))
	}
	if alike {
		return w.tombstonesExpiredMeanwhile(ctx, log)
	}

	// The log may be from before the change too, which only a fetch will show.
	if l.Source.View().Unchecked {
		l.setFetching(true)
		l.Source.Release()
		return nil, AwaitSource(errUnchecked)
	}
	start := l.Source.View().Start
	return &reader.Loss{Incident: claim.Incident{Kind: claim.SourceTruncated, From: start, To: position.Next}, NewLog: log, Next: start}, nil
}

// findFork moves a truncation to where the records begin to differ.
func (w *work) findFork(ctx context.Context, loss *reader.Loss) error {
	if loss.Incident.Kind != claim.SourceTruncated || !w.comparable() {
		return nil
	}
	// The new log begins at its fork only if leader epochs have shown that.
	if start, _ := loss.NewLog.Range(); start == loss.Next && w.lane.Source.Contact().Err != nil {
		return nil
	}

	history, err := w.storedHistory(ctx)
	if err != nil {
		return err
	}
	fork, err := w.lane.env.Contents.FindFork(ctx, history, loss.Next, loss.Incident.To)
	if err != nil {
		return AwaitSource(fmt.Errorf("find where the source's log was replaced: %w", err))
	}
	loss.Next = fork
	loss.Incident.From = min(fork, loss.Incident.To)
	return nil
}

// isSameTopic reports a topic that only seems to have been created again. With ZooKeeper, an old
// admin tool can drop a live topic's id, and the controller then gives it another.
func (w *work) isSameTopic(ctx context.Context, loss *reader.Loss) (bool, error) {
	source := w.lane.Source
	if loss.Incident.Kind != claim.SourceRecreated || !w.comparable() || source.Contact().Err != nil {
		return false, nil
	}
	id, listed := source.ListedTopicID()
	view := source.View()
	if !source.Contact().Tried || listed && view.Seen.IsZero() && view.LastError == nil {
		return false, AwaitSource(reader.ErrNotFetched)
	}
	if !listed || id != ingest.TopicID(loss.NewLog) || view.End < max(w.held.Position.Next, loss.End) {
		return false, nil
	}

	history, err := w.storedHistory(ctx)
	if err != nil {
		return false, err
	}
	same, err := w.lane.env.Contents.HasLastRecord(ctx, history)
	if err != nil {
		return false, AwaitSource(fmt.Errorf("compare the last records with the source's new topic: %w", err))
	}
	return same, nil
}
