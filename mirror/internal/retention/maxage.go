package retention

// max_age, which is a deadline for each record and not for a segment.

import (
	"errors"
	"math"
	"slices"
	"time"

	"mirrord/compaction"
	"mirrord/mirror/internal/policy"
	"mirrord/spool"
	"mirrord/spool/batch"
)

// segmentVersion names a segment's content, which a rewrite changes.
type segmentVersion struct {
	log      *spool.Log
	base     int64
	revision int64
}

// ageScan is what has been read of one version of a segment.
type ageScan struct {
	next   int64 // the first offset that has not been read
	oldest int64 // the earliest record time before it
}

// ageCheckInterval fits several checks into the margin before the deadline.
func ageCheckInterval(p *policy.Policy) time.Duration { return p.Margin() / 4 }

// enforceMaxAge removes every record that is near max_age, wherever it lies.
func (p *partition) enforceMaxAge() error {
	// A fresh map forgets the segments that are gone.
	earlier := p.ages
	p.ages = map[segmentVersion]ageScan{}

	var failures error
	for _, log := range p.Logs() {
		log.DiscardDamaged() // they hold records too, of an age that cannot be read
		cutoff := p.Policy().Cutoff()
		for _, seg := range log.Segments() {
			err := p.checkAge(log, seg, cutoff, earlier)
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

func (p *partition) checkAge(log *spool.Log, seg spool.Segment, cutoff int64, earlier map[segmentVersion]ageScan) error {
	if seg.Size == 0 {
		return nil
	}

	version := segmentVersion{log: log, base: seg.Base, revision: seg.Revision}
	scan, known := earlier[version]
	if !known {
		scan = ageScan{next: seg.Base, oldest: math.MaxInt64}
	}

	err := p.eachBatch(log, seg, scan.next, func(records batch.Records) {
		scan.oldest = min(scan.oldest, compaction.Oldest(records))
	})
	if errors.Is(err, spool.ErrMoved) {
		return nil // released or rewritten meanwhile; the next check sees what replaced it
	}
	scan.next = seg.End
	p.ages[version] = scan

	switch {
	case err != nil || scan.oldest < cutoff || seg.Newest().UnixMilli() < cutoff:
		return p.expire(log, seg, cutoff)
	case seg.Active && time.Since(seg.Opened) > p.Policy().SegmentSpan():
		return log.Roll() // so that most segments expire whole
	default:
		return nil
	}
}

// expire rewrites a segment without its old records. The deadline comes first, so
// if that fails the whole segment goes.
func (p *partition) expire(log *spool.Log, seg spool.Segment, cutoff int64) error {
	if seg.Active {
		if err := log.Roll(); err != nil {
			return p.drop(log, []spool.Segment{seg})
		}

		// It may have grown before it was sealed.
		segments := log.Segments()
		at := slices.IndexFunc(segments, func(s spool.Segment) bool { return s.Base == seg.Base && !s.Active })
		if at < 0 {
			return nil
		}
		seg = segments[at]
	}

	if seg.Newest().UnixMilli() < cutoff {
		return p.drop(log, []spool.Segment{seg})
	}

	expiry := compaction.Expiry{Cutoff: cutoff, Undelivered: p.Delivered(log)}
	err := expiry.Rewrite(batch.NewWorkspace(p.service.source.Workspaces.Limit()), log, seg)
	switch {
	case err == nil:
		p.ReportDroppedTombstones(expiry.Tombstones)
		return nil
	case errors.Is(err, spool.ErrMoved):
		return nil
	default:
		return p.drop(log, []spool.Segment{seg})
	}
}
