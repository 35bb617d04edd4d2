package audit

// Whether tombstones can have expired while no daemon was fetching.

import (
	"context"
	"time"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/ingest"
	"mirrord/spool/batch"
)

// MayHaveMissedTombstones reports that the source's cleaner has emptied some of the undelivered
// offsets [from, to), and that those may be older than retention. They are no older than the last
// record that was delivered.
func (c *Contents) MayHaveMissedTombstones(ctx context.Context, h *claim.History, from, to int64, retention time.Duration) (bool, error) {
	records := standingRecords(h)
	if records.Count() == 0 || c.sourceIsGone(h) {
		return false, nil
	}
	p, err := c.newProber(h.Lane, records)
	if err != nil {
		return false, err
	}

	last := records.Record(records.Count() - 1).TargetOffset()
	delivered, err := p.digests(ctx, c.Target, p.target, last, last+1)
	if err != nil && !kafka.Is(err, kafka.ErrOffsetOutOfRange) {
		return false, err
	}
	if time.Since(time.UnixMilli(delivered[last].timestamp)) <= retention {
		return false, nil
	}

	cleaned := false
	err = c.Source.Scan(ctx, p.source, from, to, func(b batch.Batch) error {
		if ingest.ShowsCleaning(b, from) {
			cleaned = true
			return kafka.ErrStop
		}
		from = b.EndOffset()
		return nil
	})
	return cleaned || from < to, err
}
