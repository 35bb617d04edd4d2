package audit

// The evidence of whether tombstones can have expired while no daemon was fetching.

import (
	"context"
	"hash/maphash"
	"time"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/ingest"
	"mirrord/spool/batch"
)

// LastDelivered gives the timestamp of the last record that the target was given, or 1970 if it no
// longer has that. No undelivered offset is older. It reports false for a copy without records.
func (c *Contents) LastDelivered(ctx context.Context, h *claim.History) (time.Time, bool, error) {
	records := standingRecords(h)
	if records.Count() == 0 {
		return time.Time{}, false, nil
	}
	route, err := c.Target.Metadata().Route(h.Lane.Target())
	if err != nil {
		return time.Time{}, false, err
	}

	last := records.Record(records.Count() - 1).TargetOffset()
	p := prober{Contents: c, seed: maphash.MakeSeed()}
	delivered, err := p.digests(ctx, c.Target, route, last, last+1)
	if err != nil && !kafka.Is(err, kafka.ErrOffsetOutOfRange) {
		return time.Time{}, false, err
	}
	return time.UnixMilli(delivered[last].timestamp), true, nil
}

// SourceIsCleaned reports that the source's cleaner has emptied some of the offsets [from, to).
func (c *Contents) SourceIsCleaned(ctx context.Context, h *claim.History, from, to int64) (bool, error) {
	if c.sourceIsGone(h) {
		return false, nil
	}
	route, err := c.Source.Metadata().Route(h.Lane.From())
	if err != nil {
		return false, err
	}

	err = c.Source.Scan(ctx, route, from, to, func(b batch.Batch) error {
		if ingest.ShowsCleaning(b, from) {
			return kafka.ErrStop
		}
		from = b.EndOffset()
		return nil
	})
	return from < to, err
}
