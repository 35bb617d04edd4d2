package lane

// Tombstones that may have expired on the source before they were fetched. This is a part of Positioning.

import (
	"context"
	"fmt"
	"slices"

	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/reader"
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
func (w *work) tombstonesExpiredMeanwhile(ctx context.Context, history *claim.History) (*reader.Loss, error) {
	from := w.held.Position.Next
	source := w.lane.Source.View()
	if source.TombstoneRetention == nil || source.Gone() || from >= source.FirstEnd {
		return nil, nil
	}

	missed, err := w.lane.env.Contents.MayHaveMissedTombstones(ctx, history, max(from, source.Start), source.FirstEnd, *source.TombstoneRetention)
	if err != nil {
		return nil, AwaitSource(fmt.Errorf("look for tombstones that have expired: %w", err))
	}
	if !missed {
		return nil, nil
	}
	return w.expiredTombstones(from, source.FirstEnd), nil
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
