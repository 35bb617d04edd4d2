package compaction

import (
	"cmp"
	"context"
	"errors"
	"time"

	"mirrord/spool"
	"mirrord/spool/batch"
)

// mergedBytes is how much of the survivors of thinned batches goes into one.
const mergedBytes = 512 << 10

var errMapFull = errors.New("the key map is full")

// Result is what a round did.
type Result struct {
	Before, After int64 // bytes of the segments that it rewrote
	CleanedTo     int64
}

// round is one pass over a log: map the dirty part's keys, then rewrite every
// segment up to where the map reaches.
type round struct {
	Candidate
	Result
	throttle func(bytes int) error
	scanner  spool.Scanner
	space    *batch.Workspace
	keys     *keyMap
	marks    marks
	from, to int64 // the offsets that were mapped
	horizon  int64

	out     *spool.Rewrite
	origin  [batch.HeaderSize]byte // the header of the first batch being merged
	encoded []byte
	kept    []bool
}

func (c *Cleaner) clean(ctx context.Context, candidate Candidate, p plan, now time.Time) (Result, error) {
	r := &round{
		Candidate: candidate, space: batch.NewWorkspace(c.opt.ExpansionLimit), from: p.from, horizon: candidate.horizon(now),
		keys:     newKeyMap(c.opt.DedupeBytes / int64(c.opt.Threads)),
		throttle: func(bytes int) error { return c.limit.Wait(ctx, bytes) },
	}
	if err := r.mapKeys(p); err != nil {
		return r.Result, err
	}
	for rest := p.segments; len(rest) > 0 && rest[0].Base < r.to; {
		n := 1
		if rest[0].Gap == "" {
			n = candidate.nextGroup(rest)
			if err := r.rewrite(rest[:n]); err != nil {
				return r.Result, err
			}
		}
		rest = rest[n:]
	}
	r.CleanedTo = r.to
	return r.Result, candidate.checkpoint(r.to, now)
}

// mapKeys maps dirty records until the map is full, even inside a batch.
func (r *round) mapKeys(p plan) error {
	r.to, r.marks.base = p.to, -1
	for _, seg := range p.segments {
		err := r.scanner.Scan(r.Log, seg, r.from, r.mapBatch)
		if errors.Is(err, errMapFull) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *round) mapBatch(b batch.Batch) error {
	records, err := r.space.Decode(b)
	var record batch.Record
	for err == nil && records.Next(&record) {
		if record.Offset < r.from {
			continue
		} else if r.marks.base < 0 {
			r.marks.base = record.Offset
		}
		key, _, err := record.KeyValue()
		if err != nil {
			return err
		}
		replaced, fits := int64(-1), record.Offset < r.to && record.Offset-r.marks.base < maxMarks
		if fits && key != nil {
			replaced, fits = r.keys.put(key, record.Offset)
		}
		if !fits {
			r.to = min(r.to, record.Offset)
			return errMapFull
		}
		if r.marks.set(record.Offset); replaced >= 0 {
			r.marks.unset(replaced)
		}
	}
	return cmp.Or(err, records.Err(), r.throttle(len(b)))
}

func (r *round) rewrite(group []spool.Segment) (err error) {
	if r.out, err = r.Log.Rewrite(group); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.out.Close()) }()
	before := int64(0)
	for _, seg := range group {
		if err := r.scanner.Scan(r.Log, seg, seg.Base, r.filter); err != nil {
			return err
		}
		before += seg.Size
	}
	if err := r.flush(); err != nil {
		return err
	}
	if err := r.out.Commit(); err != nil {
		return err
	}
	r.Before, r.After = r.Before+before, r.After+r.out.Size()
	return nil
}

// filter passes one batch's survivors on. In the mapped range the marks alone
// decide, so a batch that is wholly kept or wholly dropped is never decoded.
func (r *round) filter(b batch.Batch) error {
	if err := r.throttle(len(b)); err != nil {
		return err
	}
	mapped, marked := b.BaseOffset() >= r.from && b.EndOffset() <= r.to, r.marks.count(b.BaseOffset(), b.EndOffset())
	if b.BaseOffset() >= r.to || marked == b.Count() {
		return r.copy(b)
	} else if mapped && marked == 0 {
		return nil
	}
	records, err := r.space.Decode(b)
	if err != nil {
		return err
	}
	survivors, err := r.judge(records)
	if err != nil || survivors == 0 {
		return err
	} else if survivors == b.Count() {
		return r.copy(b)
	}
	return r.merge(b, records)
}

// judge notes in r.kept which records survive, and counts them.
func (r *round) judge(records batch.Records) (survivors int, err error) {
	r.kept = r.kept[:0]
	var record batch.Record
	for records.Next(&record) {
		keep := record.Offset >= r.to || r.marks.has(record.Offset)
		if record.Offset < r.from {
			key, value, err := record.KeyValue()
			if err != nil {
				return 0, err
			}
			keep = key == nil || !r.keys.has(key) && (value != nil || record.Offset >= r.horizon)
		}
		if r.kept = append(r.kept, keep); keep {
			survivors++
		}
	}
	return survivors, records.Err()
}

// merge adds a thinned batch's survivors to those before, since a few records
// alone would compress badly.
func (r *round) merge(b batch.Batch, records batch.Records) error {
	origin := batch.Batch(r.origin[:])
	if r.space.Size() > mergedBytes || origin.Codec() != b.Codec() || origin.LeaderEpoch() != b.LeaderEpoch() {
		if err := r.flush(); err != nil {
			return err
		}
	}
	if r.space.Count() == 0 {
		copy(origin, b)
	}
	var record batch.Record
	for i := 0; records.Next(&record); i++ {
		if r.kept[i] {
			r.space.Add(&record)
		}
	}
	return nil
}

func (r *round) flush() (err error) {
	if r.space.Count() == 0 {
		return nil
	}
	origin := batch.Batch(r.origin[:])
	if r.encoded, err = r.space.Finish(r.encoded[:0], batch.Compression{Codec: origin.Codec(), Level: r.Level}, origin); err != nil {
		return err
	}
	return cmp.Or(r.throttle(len(r.encoded)), r.out.Append(r.encoded))
}

func (r *round) copy(b batch.Batch) error {
	if err := r.flush(); err != nil {
		return err
	}
	return cmp.Or(r.throttle(len(b)), r.out.Append(b))
}
