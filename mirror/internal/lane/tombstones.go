package lane

// Tombstones that may have expired on the source before they were fetched. This is a part of Positioning.

import (
	"context"
	"fmt"
	"slices"
	"time"

	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/reader"
	"mirrord/spool"
)

// overdueTombstones gives what the fetcher has found ahead of the position, unless that is recorded.
func (w *work) overdueTombstones() *reader.Loss {
	position := w.held.Position
	overdue := w.lane.Source.View().Overdue
	if overdue == nil || overdue.Log != position.Log || overdue.To <= position.Next {
		return nil
	}
	return w.expiredTombstones(overdue.From, overdue.To)
}

// tombstonesExpiredMeanwhile is for a position that moves to another log, whose fetcher cannot
// know how long the offsets after the position have waited.
func (w *work) tombstonesExpiredMeanwhile(ctx context.Context, log *spool.Log) (*reader.Loss, error) {
	source := w.lane.Source.View()
	end := source.FirstEnd
	if source.Seen.IsZero() {
		_, end = log.Range()
	}
	return w.checkUndated(ctx, end)
}

// tombstonesLostWithTail is for records that the target has lost. The spool may have forgotten
// them, and when they arrived.
func (w *work) tombstonesLostWithTail(ctx context.Context) (*reader.Loss, error) {
	for _, loss := range slices.Backward(w.lane.Snapshot().Losses) {
		if loss.Kind == string(claim.TargetTruncated) && loss.From == w.held.Position.Next {
			return w.checkUndated(ctx, loss.To)
		}
	}
	return nil, nil
}

// checkUndated takes the offsets from the position up to end for as old as the last record that
// was delivered. With the source down, their age alone decides.
func (w *work) checkUndated(ctx context.Context, end int64) (*reader.Loss, error) {
	l := w.lane
	from := w.held.Position.Next
	source := l.Source.View()
	if source.TombstoneRetention == nil || source.Gone() || from >= end || !w.comparable() {
		return nil, nil
	}
	loss := w.expiredTombstones(from, end)
	if loss == nil {
		return nil, nil
	}

	history, err := w.storedHistory(ctx)
	if err != nil {
		return nil, err
	}
	since, filled, err := l.env.Contents.LastDelivered(ctx, history)
	if err != nil || !filled {
		return nil, err
	}
	l.Source.Backdate(end, since) // for those that expire before the fetcher gets there
	if time.Since(since) <= *source.TombstoneRetention {
		return nil, nil
	}
	if l.Source.Contact().Err != nil {
		return loss, nil
	}

	cleaned, err := l.env.Contents.SourceIsCleaned(ctx, history, max(from, source.Start), end)
	if err != nil {
		return nil, AwaitSource(fmt.Errorf("look for tombstones that have expired: %w", err))
	}
	if !cleaned {
		return nil, nil
	}
	return loss, nil
}

// MayStillDeliverDeletedKeys reports that values are undelivered whose tombstones may have
// expired. Until they are delivered, a prune cannot find them.
func (l *Lane) MayStillDeliverDeletedKeys() bool {
	snapshot := l.Snapshot()
	for _, loss := range slices.Backward(snapshot.Losses) {
		if loss.Kind == string(claim.SourceTruncated) || loss.Kind == string(claim.SourceRecreated) {
			return false // the position does not compare with earlier offsets
		}
		if loss.Kind == string(claim.TombstonesExpired) && !loss.Acknowledged && loss.To > snapshot.Position.Next {
			return snapshot.Phase != Promoted
		}
	}
	return false
}

// expiredTombstones passes over nothing, since whatever the source still has is delivered.
func (w *work) expiredTombstones(from, to int64) *reader.Loss {
	recorded := slices.ContainsFunc(w.lane.Snapshot().Losses, func(loss status.Loss) bool {
		return loss.Kind == string(claim.TombstonesExpired) && loss.From <= from && loss.To == to
	})
	if recorded {
		return nil
	}
	return &reader.Loss{Incident: claim.Incident{Kind: claim.TombstonesExpired, From: from, To: to}, Next: w.held.Position.Next}
}
