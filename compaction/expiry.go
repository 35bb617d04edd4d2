package compaction

import (
	"cmp"
	"errors"
	"math"

	"mirrord/spool"
	"mirrord/spool/batch"
)

// Expiry removes single records that are older than a deadline. It leaves a
// stub for each run of them, which the spool reads as a Dropped gap.
type Expiry struct {
	// Cutoff is the earliest time that stays, in milliseconds. A record without
	// a time stays.
	Cutoff int64
	// Tombstones counts those removed from the offset Undelivered on.
	Undelivered, Tombstones int64

	from, to int64 // the run that awaits its stub
	epoch    int32
}

// Expired reports whether a record is past the cutoff.
func (e *Expiry) Expired(r *batch.Record) bool { return r.Timestamp >= 0 && r.Timestamp < e.Cutoff }

// Filter appends to dst what is left of b, the next batch of a log. Call Finish
// after the last one.
func (e *Expiry) Filter(w *batch.Workspace, dst []byte, b batch.Batch) ([]byte, error) {
	if b.Count() == 0 {
		return e.extend(dst, b, b.BaseOffset(), b.EndOffset()), nil
	}
	records, err := w.Decode(b)
	if err != nil {
		return dst, err
	}
	if Oldest(records) >= e.Cutoff {
		return append(e.Finish(dst), b...), nil
	}
	flush := func() {
		if w.Count() > 0 && err == nil {
			dst, err = w.Finish(dst, batch.Compression{Codec: b.Codec()}, b)
		}
	}
	var r batch.Record
	for records.Next(&r) {
		if !e.Expired(&r) {
			dst = e.Finish(dst)
			w.Add(&r)
			continue
		}
		flush()
		dst = e.extend(dst, b, r.Offset, r.Offset+1)
		if r.Offset >= e.Undelivered && r.Tombstone() {
			e.Tombstones++
		}
	}
	flush()
	return dst, cmp.Or(err, records.Err())
}

// Oldest is the earliest time among records that have one.
func Oldest(records batch.Records) int64 {
	oldest := int64(math.MaxInt64)
	for r := (batch.Record{}); records.Next(&r); {
		if r.Timestamp >= 0 {
			oldest = min(oldest, r.Timestamp)
		}
	}
	return oldest
}

func (e *Expiry) extend(dst []byte, b batch.Batch, from, to int64) []byte {
	if to-e.from > math.MaxInt32/2 || b.LeaderEpoch() != e.epoch {
		dst = e.Finish(dst)
	}
	if e.from == e.to {
		e.from, e.epoch = from, b.LeaderEpoch()
	}
	e.to = to
	return dst
}

// Finish appends the stub that is still owed, if one is.
func (e *Expiry) Finish(dst []byte) []byte {
	if e.from < e.to {
		dst, e.from = batch.AppendStub(dst, e.from, e.to, e.epoch), e.to
	}
	return dst
}

// Rewrite replaces a sealed segment by one without its expired records.
func (e *Expiry) Rewrite(w *batch.Workspace, log *spool.Log, seg spool.Segment) (err error) {
	out, err := log.Rewrite([]spool.Segment{seg})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, out.Close()) }()
	var left []byte
	err = new(spool.Scanner).Scan(log, seg, seg.Base, func(b batch.Batch) (err error) {
		if left, err = e.Filter(w, left[:0], b); err != nil {
			return err
		}
		return out.Append(left)
	})
	if err = cmp.Or(err, out.Append(e.Finish(nil))); err != nil {
		return err
	}
	return out.Commit()
}
