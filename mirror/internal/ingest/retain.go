package ingest

// When segments leave the spool.

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"time"

	"mirrord/compaction"
	"mirrord/internal/pause"
	"mirrord/spool"
	"mirrord/spool/batch"
)

// Locate finds the generation that a need refers to.
func Locate(logs []*spool.Log, need Need) (int, Need) {
	at := slices.IndexFunc(logs, func(l *spool.Log) bool { return l.Identity().ID == need.Log })
	if at >= 0 && need.Sure {
		return at, need
	} else if at < 0 {
		at = slices.IndexFunc(logs, func(l *spool.Log) bool { return TopicID(l) == need.TopicID })
	}
	// A place that is unconfirmed, or another daemon's, may free what the log holds,
	// which can be fetched again. It may not move the log's end.
	if at < 0 {
		return 0, Need{Next: -1}
	}
	_, end := logs[at].Range()
	need.Next = min(need.Next, end)
	return at, need
}

// slowest finds the subscriber that is furthest behind. logs must not be empty.
func (p *Partition) slowest(logs []*spool.Log) (oldest int, least Need) {
	least.Next = -1
	first := true
	for _, f := range p.subscribers() {
		need := f.Need()
		if need.Next == math.MaxInt64 {
			continue
		}
		if at, need := Locate(logs, need); first || at < oldest || at == oldest && need.Next < least.Next {
			oldest, least, first = at, need, false
		}
	}
	if first && len(p.subscribers()) > 0 {
		oldest = len(logs) - 1
		_, least.Next = logs[oldest].Range()
	}
	return oldest, least
}

// delivered is the offset below which every target has a generation's records.
func (p *Partition) delivered(log *spool.Log) int64 {
	logs := p.Logs()
	if at := slices.Index(logs, log); at >= 0 {
		if oldest, least := p.slowest(logs); at == oldest {
			return max(0, least.Next)
		} else if at > oldest {
			return 0
		}
	}
	return math.MaxInt64
}

// release removes what every subscriber has passed, unless the class retains it.
func (p *Partition) release() error {
	logs := p.Logs()
	if len(logs) == 0 {
		return nil
	}
	oldest, least := p.slowest(logs)
	p.mu.Lock()
	p.logs = p.logs[oldest:]
	p.mu.Unlock()
	var err error
	for _, l := range logs[:oldest] {
		if p.Policy().Retains() && l.Bytes() > 0 {
			p.source.Log.Warn("removing retained records from before the source's offsets began anew", "topic", p.Topic, "partition", p.Partition, "bytes", l.Bytes())
		}
		err = errors.Join(err, l.Remove())
	}
	log := logs[oldest]
	p.forgetArrivals(log, least.Next)
	// A new log that begins behind its subscribers has nothing worth keeping.
	if start, end := log.Range(); p.Policy().Retains() && (least.Next <= end || p.established[log]) {
		p.established[log] = p.established[log] || least.Sure && least.Next > start
		least.Next = min(least.Next, max(start, p.expired[log]))
		if start == least.Next {
			return err
		}
	}
	if least.Next < 0 {
		return err
	}
	return errors.Join(err, log.Release(least.Next, least.Epoch))
}

// retain applies retention to each generation.
func (p *Partition) retain(now time.Time) (err error) {
	policy := p.Policy()
	if p.expired = nil; !policy.Retains() {
		return nil
	}
	p.expired = map[*spool.Log]int64{}
	for _, log := range p.Logs() {
		segments := log.Segments()
		active, expired := segments[len(segments)-1], log.Expired(policy.Limits(), now)
		// Only whole segments go, so they must be small beside the limits.
		if expired > active.Base || policy.SegmentSpan() > 0 && now.Sub(active.Opened) > policy.SegmentSpan() ||
			policy.RetentionBytes > 0 && active.Size > policy.RetentionBytes/8 {
			err = errors.Join(err, log.Roll())
		}
		if p.expired[log] = expired; policy.DropUndelivered && expired > p.delivered(log) {
			err = errors.Join(err, p.drop(log, slices.DeleteFunc(log.Segments(), func(s spool.Segment) bool { return s.End > expired })))
		}
	}
	return err
}

// drop removes segments that may be undelivered. Each lane records its own loss
// when it gets there.
func (p *Partition) drop(log *spool.Log, segments []spool.Segment) error {
	segments = slices.DeleteFunc(segments, func(s spool.Segment) bool {
		return s.Active && s.Size == 0 || s.Gap == spool.Dropped || s.Gap == spool.Lost
	})
	if len(segments) == 0 {
		return nil
	}
	from, tombstones := max(p.delivered(log), segments[0].Base), int64(0)
	for _, seg := range segments {
		// A segment that cannot be read must still go.
		_ = p.eachBatch(log, seg, from, func(records batch.Records) {
			for r := (batch.Record{}); records.Next(&r); {
				if r.Offset >= from && r.Tombstone() {
					tombstones++
				}
			}
		})
	}
	if to := segments[len(segments)-1].End; from < to {
		p.source.notices.Post("dropping "+p.Topic, slog.LevelError, "the spool is dropping records that are not delivered, as their class allows",
			"class "+p.Policy().Name, slog.String("topic", p.Topic), slog.Int("partition", int(p.Partition)), slog.Int64("from", from), slog.Int64("before", to))
	}
	p.reportTombstones(tombstones)
	return log.Drop(segments)
}

func (p *Partition) eachBatch(log *spool.Log, seg spool.Segment, from int64, visit func(batch.Records)) error {
	return new(spool.Scanner).Scan(log, seg, from, func(b batch.Batch) error {
		return p.source.Workspaces.Do(func(w *batch.Workspace) error {
			records, err := w.Decode(b)
			visit(records)
			return err
		})
	})
}

func (p *Partition) reportTombstones(n int64) {
	if n > 0 {
		p.source.count(p.Topic, func(c *Counts) { c.DroppedTombstones += n })
		p.source.notices.Post("tombstones "+p.Topic, slog.LevelError, "tombstones were dropped before delivery, so a target may keep values that the source deleted",
			"class "+p.Policy().Name, slog.String("topic", p.Topic), slog.Int("partition", int(p.Partition)), slog.Int64("tombstones", n))
	}
}

// scanned is what max_age has learnt of one version of a segment.
type scanned struct{ to, oldest int64 }

type version struct {
	log            *spool.Log
	base, revision int64
}

// enforceAge removes every record that is near max_age, wherever it lies.
func (p *Partition) enforceAge() (err error) {
	policy, known := p.Policy(), p.ages
	p.ages = map[version]scanned{}
	for _, log := range p.Logs() {
		log.DiscardDamaged()
		cutoff := policy.Cutoff()
		for _, seg := range log.Segments() {
			if seg.Size == 0 {
				continue
			}
			at := version{log, seg.Base, seg.Revision}
			s, failure := p.scanAges(log, seg, cmp.Or(known[at], scanned{seg.Base, math.MaxInt64}))
			if errors.Is(failure, spool.ErrMoved) {
				continue
			}
			if p.ages[at] = s; failure != nil || s.oldest < cutoff || seg.Newest().UnixMilli() < cutoff {
				err = errors.Join(err, p.expire(log, seg, cutoff))
			} else if seg.Active && time.Since(seg.Opened) > policy.SegmentSpan() {
				err = errors.Join(err, log.Roll()) // so that most segments expire whole
			}
		}
	}
	return err
}

func (p *Partition) scanAges(log *spool.Log, seg spool.Segment, s scanned) (scanned, error) {
	err := p.eachBatch(log, seg, s.to, func(records batch.Records) { s.oldest = min(s.oldest, compaction.Oldest(records)) })
	return scanned{seg.End, s.oldest}, err
}

// expire rewrites a segment without its old records. The deadline comes first, so
// if that fails the whole segment goes.
func (p *Partition) expire(log *spool.Log, seg spool.Segment, cutoff int64) error {
	if seg.Active {
		if log.Roll() != nil {
			return p.drop(log, []spool.Segment{seg})
		}
		segments := log.Segments()
		at := slices.IndexFunc(segments, func(s spool.Segment) bool { return s.Base == seg.Base && !s.Active })
		if at < 0 {
			return nil
		}
		seg = segments[at]
	}
	if seg.Newest().UnixMilli() >= cutoff {
		expiry := compaction.Expiry{Cutoff: cutoff, Undelivered: p.delivered(log)}
		err := expiry.Rewrite(batch.NewWorkspace(p.source.Workspaces.Limit()), log, seg)
		if err == nil {
			p.reportTombstones(expiry.Tombstones)
		}
		if err == nil || errors.Is(err, spool.ErrMoved) {
			return nil
		}
	}
	return p.drop(log, []spool.Segment{seg})
}

// tidy releases, retains and expires, until ctx ends.
func (s *Source) tidy(ctx context.Context) {
	var retained time.Time
	for wait := time.Duration(0); s.freed.Wait(ctx, wait); pause.For(ctx, min(wait, holdBriefly+wait/32)) {
		partitions, now := s.Partitions(), time.Now()
		wait = min(releaseEvery+2*s.pace(), s.RetentionCheck)
		retentionDue := now.Sub(retained) >= s.RetentionCheck || s.Spool.Short()
		if retentionDue {
			retained = now
		}
		var first error
		for _, p := range partitions {
			if policy := p.Policy(); policy.MaxAge > 0 {
				if wait = min(wait, policy.Margin()/4); now.Sub(p.aged) >= policy.Margin()/4 {
					p.aged, first = now, cmp.Or(first, p.enforceAge())
				}
			}
			if retentionDue {
				first = cmp.Or(first, p.retain(now))
			}
			wanted := p.subscribersWant()
			first = cmp.Or(first, p.release())
			p.setWanted(wanted)
		}
		if s.Spool.Short() {
			first = cmp.Or(first, s.giveWay(partitions))
		}
		s.notices.Track(ctx, "release", first, "cannot remove segments from the spool", "segments are removed again")
		s.sumUp(ctx)
	}
}

// giveWay frees one retained segment, of the lowest priority, for records that
// have not been delivered.
func (s *Source) giveWay(partitions []*Partition) error {
	partitions = slices.Clone(partitions)
	slices.SortStableFunc(partitions, func(a, b *Partition) int { return cmp.Compare(a.Policy().Priority, b.Policy().Priority) })
	for _, p := range partitions {
		logs := p.Logs()
		if !p.Policy().Retains() || len(logs) == 0 || !logs[0].Crowds() {
			continue
		}
		if first := logs[0].Segments()[0]; first.End > first.Base && first.End <= p.delivered(logs[0]) && logs[0].Bytes() > 0 {
			s.notices.Post("giving way", slog.LevelWarn, "the spool is full, so delivered segments go before their retention ends",
				"raise spool.max_bytes to keep them", slog.String("topic", p.Topic))
			defer s.Spool.Relieve()
			return logs[0].Release(first.End, -1)
		}
	}
	return nil
}

// Compactable lists the logs that the cleaner may work on. With once, records
// that came after the start, and may never be delivered, displace none.
func (s *Source) Compactable(once bool) (candidates []compaction.Candidate) {
	for _, p := range s.Partitions() {
		policy, limit := p.Policy(), int64(0)
		if once {
			limit = max(1, p.View().FirstEnd)
		}
		for _, log := range p.Logs() {
			if policy.Compaction != nil {
				candidates = append(candidates, compaction.Candidate{
					Log: log, Policy: *policy.Compaction, Delivered: p.delivered(log), Retained: policy.Retains(), Limit: limit,
					SourceStart: p.View().Start, MergeBytes: policy.RetentionBytes / 8, MergeWindow: policy.SegmentSpan(),
				})
			}
		}
	}
	return candidates
}
