package spool

import (
	"cmp"
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"

	"mirrord/internal/vfs"
	"mirrord/spool/batch"
)

const rewriteBuffer = 256 << 10

// Rewrite builds one segment to take the place of neighbouring sealed ones.
// Readers see the old ones until Commit.
type Rewrite struct {
	log      *Log
	old      []*segment
	seg      *segment
	file     vfs.File
	index    indexer
	buffered []byte
	charged  int64
}

// Rewrite begins to replace group, which must be consecutive, sealed, free of
// gaps and span fewer than 2^31 offsets. The caller must Close the result.
func (l *Log) Rewrite(group []Segment) (*Rewrite, error) {
	r := &Rewrite{log: l, seg: newSegment(group[0].Base), index: newIndexer(group[0].Base)}
	// Random, so that the files of an attempt that a crash ended can never be taken for these.
	r.seg.Revision, r.seg.pending = 1+rand.Int64N(1<<48), true
	for _, seg := range group {
		r.old, r.seg.Sealed = append(r.old, seg.entry), max(r.seg.Sealed, seg.Fetched.UnixMilli())
	}
	var err error
	if r.file, err = l.spool.disk.Open(l.path(r.seg, logSuffix), vfs.Create); err != nil {
		return nil, err
	}
	return r, nil
}

// Append adds checked batches, sealing them in place.
func (r *Rewrite) Append(data []byte) error {
	for rest := data; len(rest) > 0; {
		b := batch.Batch(rest[:batch.Batch(rest).Size()])
		if !b.Sealed() {
			b.Seal()
		}
		r.index.add(b, r.seg.Size)
		r.seg.Size, rest = r.seg.Size+int64(len(b)), rest[len(b):]
	}
	if r.buffered = append(r.buffered, data...); len(r.buffered) < rewriteBuffer {
		return nil
	}
	return r.flush()
}

// flush may use the part of the limit that ingest must leave.
func (r *Rewrite) flush() error {
	q, n := &r.log.spool.quota, int64(len(r.buffered))
	q.mu.Lock()
	cost := n + n/indexShare + segmentOverhead
	fits := q.used.Load()+cost <= q.limit.Load()
	if fits {
		q.used.Add(cost)
		r.charged += cost
	}
	q.mu.Unlock()
	if !fits {
		return ErrFull
	}
	_, err := r.file.WriteAt(r.buffered, r.seg.Size-n)
	r.buffered = r.buffered[:0]
	return err
}

// Size is the bytes appended so far.
func (r *Rewrite) Size() int64 { return r.seg.Size }

// Commit makes the switch. The new files are durable under names of their own
// before the manifest names them, and the old ones stay until it durably does, so
// a crash at any point leaves one whole set. It gives ErrMoved if any of the old
// segments has left the log.
func (r *Rewrite) Commit() error {
	l := r.log
	r.index.finish()
	r.seg.MaxTime = r.index.maxTime
	if err := r.flush(); err != nil {
		return err
	}
	if err := cmp.Or(r.file.Sync(), r.index.flush(l.spool.disk, l.path(r.seg, ""), r.index.pending(), true), l.spool.disk.SyncDir(l.dir)); err != nil {
		return err
	}
	l.write.Lock()
	defer l.write.Unlock()
	if err := l.saveManifest(); err != nil { // an earlier switch must be complete
		return err
	}
	if slices.ContainsFunc(r.old, func(seg *segment) bool { return seg.gone }) {
		return ErrMoved
	}
	l.mu.Lock()
	at := slices.Index(l.segments, r.old[0])
	l.segments = slices.Replace(slices.Clone(l.segments), at, at+len(r.old), r.seg)
	l.retire(r.old)
	l.mu.Unlock()
	l.replaced, l.stale, r.old = r.old[1:], true, nil
	defer l.recharge()
	return l.saveManifest()
}

// Close discards the new segment unless Commit has put it in the log.
func (r *Rewrite) Close() error {
	err := r.file.Close()
	if r.old != nil {
		for _, suffix := range segmentSuffixes {
			err = errors.Join(err, vfs.Discard(r.log.spool.disk, r.log.path(r.seg, suffix)))
		}
	}
	r.log.spool.quota.used.Add(-r.charged)
	return err
}

// finishSwaps gives rewritten segments their proper names, which removes the
// first of the segments that each replaced, and removes the others. The manifest
// that names them must be durable. It needs l.write.
func (l *Log) finishSwaps() error {
	for _, seg := range l.segments {
		if seg.pending {
			if err := l.rename(seg); err != nil {
				return err
			}
		}
	}
	err := l.removeFiles(l.replaced...)
	if err == nil {
		l.replaced = nil
	}
	return err
}

// rename moves the log file last: until it has moved, readers use the old names,
// and find a missing index harmless.
func (l *Log) rename(seg *segment) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, suffix := range slices.Backward(segmentSuffixes) {
		if err := l.spool.disk.Rename(l.cleanedPath(seg, suffix), l.finalPath(seg, suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	seg.pending = false
	return nil
}
