package compaction

import (
	"cmp"
	"math"
	"slices"
	"time"

	"mirrord/spool"
)

// earlyRollBytes is the least backlog for which a segment is rolled early.
const earlyRollBytes = 256 << 10

// Policy is how one topic is compacted. The fields mean what Kafka's topic configs of
// the same names do. A zero MaxLag sets no limit.
type Policy struct {
	MinDirtyRatio   float64
	MinLag, MaxLag  time.Duration
	DeleteRetention time.Duration
	// Level is the compression level for batches that are encoded again.
	Level int
}

// Candidate is a log that may be compacted.
type Candidate struct {
	Log *spool.Log
	Policy
	// Delivered is the offset below which every target has every record.
	Delivered int64
	// Retained says that delivered records stay, and so are worth compacting.
	Retained bool
	// Limit, unless 0, is the offset from which no record may displace another.
	Limit int64
	// SourceStart is the first offset that a new target could get from the source.
	SourceStart int64
	// Segments are merged only up to MergeBytes, and only if they were fetched in
	// the same MergeWindow, so that retention still finds them expired. Zero sets no limit.
	MergeBytes  int64
	MergeWindow time.Duration
}

// plan is what one round could do.
type plan struct {
	segments   []spool.Segment // those that may be rewritten
	from, to   int64           // the dirty offsets that may be mapped
	clean      int64           // bytes
	dirty      int64
	overdue    bool
	activeDue  bool // the active segment should be rolled
	backlogged bool
}

func ratio(clean, dirty int64) float64 { return float64(dirty) / float64(max(1, clean+dirty)) }

func (p plan) ratio() float64 { return ratio(p.clean, p.dirty) }

func (p plan) due(policy Policy) bool {
	return p.from < p.to && p.dirty > 0 && (p.ratio() > policy.MinDirtyRatio || p.overdue || p.clean == 0)
}

// cleanedTo is the offset at which a log's dirty part begins.
func cleanedTo(log *spool.Log) int64 {
	if checkpoints := log.Checkpoints(); len(checkpoints) > 0 {
		return checkpoints[len(checkpoints)-1].Offset
	}
	return 0
}

// DirtyRatio is the share of a log's bytes that has not been compacted.
func DirtyRatio(log *spool.Log) float64 {
	var clean, dirty int64
	from := cleanedTo(log)
	for _, seg := range log.Segments() {
		if seg.End <= from {
			clean += seg.Size
		} else {
			dirty += seg.Size
		}
	}
	return ratio(clean, dirty)
}

func (c Candidate) plan(now time.Time) (p plan) {
	all := c.Log.Segments()
	active := all[len(all)-1]
	p.from = cleanedTo(c.Log)
	for _, seg := range all[:len(all)-1] {
		if !c.Retained && seg.End <= c.Delivered {
			continue // it is about to be released
		}
		if seg.End > p.from && c.MinLag > 0 && now.Sub(seg.Newest()) < c.MinLag {
			break
		}
		if p.segments, p.to = append(p.segments, seg), seg.End; seg.End <= p.from {
			p.clean += seg.Size
		} else {
			p.dirty += seg.Size
		}
	}
	if len(p.segments) > 0 {
		p.from = max(p.from, p.segments[0].Base)
	}
	if c.Limit > 0 {
		p.to = min(p.to, c.Limit)
	}
	p.overdue = p.from < p.to && c.lagsBehind(p.from, now)
	if active.Size > 0 && (c.Retained || c.Delivered < active.End) {
		waiting := active.Size * (active.End - max(active.Base, c.Delivered)) / max(1, active.End-active.Base)
		p.backlogged = waiting >= earlyRollBytes && ratio(p.clean, p.dirty+active.Size) > c.MinDirtyRatio && c.MinLag == 0
		p.activeDue = c.lagsBehind(active.Base, now)
	}
	return p
}

// lagsBehind reports whether the batch at an offset is older than MaxLag.
func (c Candidate) lagsBehind(offset int64, now time.Time) bool {
	if c.MaxLag == 0 {
		return false
	}
	header, _ := c.Log.NewReader().Peek(offset)
	return header != nil && now.Sub(time.UnixMilli(header.MaxTimestamp())) > c.MaxLag
}

// horizon is the offset below which tombstones may go. Every target has those, and
// an earlier round, at least DeleteRetention ago, removed the values they delete.
func (c Candidate) horizon(now time.Time) int64 {
	for _, checkpoint := range slices.Backward(c.Log.Checkpoints()) {
		if now.Sub(checkpoint.Time) >= c.DeleteRetention {
			return min(checkpoint.Offset, c.Delivered, c.whole())
		}
	}
	return 0
}

// whole is the first offset at which a new target would be served by the source,
// which may still have a value that a later tombstone deletes.
func (c Candidate) whole() int64 {
	segments := c.Log.Segments()
	if segments[0].Base > max(c.Log.Identity().Fork, c.SourceStart) {
		return 0
	}
	for _, seg := range segments {
		if seg.Gap == spool.Missing && seg.End > c.SourceStart {
			return seg.Base
		}
	}
	return math.MaxInt64
}

// checkpoint adds a round to the few checkpoints that horizon needs: one for each
// eighth of DeleteRetention.
func (c Candidate) checkpoint(offset int64, now time.Time) error {
	kept, step := c.Log.Checkpoints(), c.DeleteRetention/8
	if n := len(kept); n > 0 && kept[n-1].Time.Truncate(step).Equal(now.Truncate(step)) {
		kept = kept[:n-1]
	}
	for len(kept) > 1 && now.Sub(kept[1].Time) >= c.DeleteRetention {
		kept = kept[1:]
	}
	return c.Log.SetCheckpoints(append(kept, spool.Checkpoint{Offset: offset, Time: now}))
}

// nextGroup counts the leading segments that can become one, going by their sizes
// before cleaning. The first must not be a gap.
func (c Candidate) nextGroup(segments []spool.Segment) int {
	size, segmentBytes := segments[0].Size, min(c.Log.SegmentBytes(), cmp.Or(c.MergeBytes, math.MaxInt64))
	for n, seg := range segments[1:] {
		apart := c.MergeWindow > 0 && !seg.Fetched.Truncate(c.MergeWindow).Equal(segments[0].Fetched.Truncate(c.MergeWindow))
		if size += seg.Size; apart || seg.Gap != "" || size > segmentBytes || seg.End-segments[0].Base > math.MaxInt32 {
			return n + 1
		}
	}
	return len(segments)
}
