package spool

import (
	"slices"
	"time"

	"mirrord/spool/batch"
)

const scanBytes = 1 << 20

// Segment describes one entry of a log as it was when it was listed.
type Segment struct {
	Base, End int64 // the offsets that it covers
	Size      int64
	MaxTime   int64  // the latest record time, or -1
	Gap       Reason // set if it is a gap
	Revision  int64  // changes when it is rewritten
	Active    bool
	// Opened is when the active segment got its first batch, and Fetched when
	// any segment got its last, at the latest.
	Opened, Fetched time.Time

	entry *segment
}

// Newest is the time that retention goes by: that of the latest record, unless it
// has none or lies after the fetch.
func (s Segment) Newest() time.Time {
	if s.MaxTime < 0 || s.MaxTime > s.Fetched.UnixMilli() {
		return s.Fetched
	}
	return time.UnixMilli(s.MaxTime)
}

// Segments lists the log's entries in order. The last one is active.
func (l *Log) Segments() []Segment {
	l.write.Lock()
	defer l.write.Unlock()
	all := make([]Segment, len(l.segments))
	for i, seg := range l.segments {
		all[i] = Segment{
			Base: seg.Base, End: l.endOf(i), Size: seg.Size, MaxTime: seg.MaxTime, Gap: seg.Gap, Revision: seg.Revision,
			Fetched: time.UnixMilli(seg.Sealed), entry: seg,
		}
	}
	active := &all[len(all)-1]
	active.Active, active.Opened, active.Fetched = true, l.active.opened, l.active.appended
	return all
}

// Scanner reads whole segments, reusing one buffer.
type Scanner struct{ buf []byte }

// Scan visits a segment's checked batches that end after from, stubs too, as far
// as it reached when it was listed. It gives ErrMoved if the segment has since
// left the log. A batch is valid only during its visit.
func (s *Scanner) Scan(l *Log, seg Segment, from int64, visit func(batch.Batch) error) (err error) {
	r := Reader{log: l, seg: seg.entry, floor: seg.Base, headerAt: -1, raw: true}
	for from < seg.End {
		if s.buf, err = r.Read(from, s.buf, scanBytes); err != nil || len(s.buf) == 0 {
			return err
		}
		for rest := s.buf; len(rest) > 0 && from < seg.End; {
			b := batch.Batch(rest[:batch.Batch(rest).Size()])
			r.Advance(b)
			from, rest = b.EndOffset(), rest[len(b):]
			if err := visit(b); err != nil {
				return err
			}
		}
	}
	return nil
}

// Checkpoint says that the log had been compacted below Offset by Time.
type Checkpoint struct {
	Offset int64     `json:"offset"`
	Time   time.Time `json:"time"`
}

// Checkpoints gives what SetCheckpoints stored.
func (l *Log) Checkpoints() []Checkpoint {
	l.write.Lock()
	defer l.write.Unlock()
	return slices.Clone(l.cleaned)
}

// SetCheckpoints durably stores how far the cleaner has come, oldest first.
func (l *Log) SetCheckpoints(checkpoints []Checkpoint) error {
	l.write.Lock()
	defer l.write.Unlock()
	l.cleaned, l.stale = checkpoints, true
	return l.saveManifest()
}
