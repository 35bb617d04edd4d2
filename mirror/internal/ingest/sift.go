package ingest

import (
	"cmp"
	"encoding/binary"
	"slices"

	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/spool/batch"
)

// maxRebuiltBytes bounds what one answer may grow to. The rest is fetched again.
const maxRebuiltBytes = 8 << 20

// sifter reduces a fetched range to the batches that a read_committed consumer
// would see from an offset on, all in the v2 format.
type sifter struct {
	workspaces *memory.Workspaces
	aborted    map[int64]bool
	pending    []kafka.Aborted
}

// sifted is what is left of a fetched range.
type sifted struct {
	batches []byte
	next    int64 // where to fetch from next
	epoch   int32 // the leader epoch of next-1
}

// sift works in place in got.Batches unless a batch must be rebuilt. With an
// error, it still gives all that came before the batch at fault.
func (s *sifter) sift(got *kafka.Fetched, from int64, echoes func(producer int64) (bool, error)) (sifted, error) {
	out := sifted{batches: got.Batches[:0], next: from}
	inPlace := true
	s.begin(got.Aborted)
	for rest := got.Batches; len(out.batches) < maxRebuiltBytes; {
		b, after, err := batch.Split(rest)
		if b == nil {
			return out, err
		}
		rest = after
		end, epoch := b.BaseOffset()+1, int32(-1)
		if !b.Legacy() {
			if err := b.Check(); err != nil {
				return out, err
			}
			end, epoch = b.EndOffset(), b.LeaderEpoch()
		}
		keep, err := s.committed(b)
		if keep && !b.Legacy() && echoes != nil {
			var echo bool
			echo, err = echoes(b.ProducerID())
			keep = !echo
		}
		if err != nil {
			return out, err
		}
		if keep && (b.Legacy() || b.BaseOffset() < out.next) {
			if b, err = s.rebuild(b, out.next); err != nil {
				return out, err
			}
			if inPlace {
				out.batches, inPlace = slices.Clone(out.batches), false
			}
		}
		if keep && len(b) > 0 {
			if n := len(out.batches); inPlace && &out.batches[:n+1][n] == &b[0] {
				out.batches = out.batches[:n+len(b)]
			} else {
				out.batches = append(out.batches, b...)
			}
		}
		if end > out.next {
			out.next, out.epoch = end, epoch
		}
	}
	return out, nil
}

// begin takes in one answer's list of aborted transactions.
func (s *sifter) begin(aborted []kafka.Aborted) {
	if s.aborted == nil {
		s.aborted = map[int64]bool{}
	}
	clear(s.aborted)
	slices.SortFunc(aborted, func(a, b kafka.Aborted) int { return cmp.Compare(a.First, b.First) })
	s.pending = aborted
}

// committed reports whether a batch holds records that were not aborted. It must
// see every batch, in order.
func (s *sifter) committed(b batch.Batch) (bool, error) {
	if b.Legacy() {
		return true, nil
	}
	for ; len(s.pending) > 0 && s.pending[0].First < b.EndOffset(); s.pending = s.pending[1:] {
		s.aborted[s.pending[0].Producer] = true
	}
	if !b.Transactional() && !b.Control() {
		return b.Count() > 0, nil
	}
	if !b.Control() || !s.aborted[b.ProducerID()] {
		return !b.Control() && b.Count() > 0 && !s.aborted[b.ProducerID()], nil
	}
	return false, s.workspaces.Try(func(w *batch.Workspace) error {
		records, err := w.Decode(b)
		var marker batch.Record
		if err != nil || !records.Next(&marker) {
			return cmp.Or(err, records.Err()) // the cleaner may have emptied it
		}
		const abort = 0
		key, _, err := marker.KeyValue()
		if len(key) >= 4 && binary.BigEndian.Uint16(key[2:]) == abort {
			delete(s.aborted, b.ProducerID())
		}
		return err
	})
}

// rebuild converts an old-format entry, and drops the records before from.
func (s *sifter) rebuild(b batch.Batch, from int64) (rebuilt batch.Batch, err error) {
	err = s.workspaces.Do(func(w *batch.Workspace) (err error) {
		if rebuilt = b; b.Legacy() {
			if rebuilt, err = w.Upgrade(nil, b); err != nil {
				return err
			}
		}
		if rebuilt.BaseOffset() >= from {
			return nil
		}
		rebuilt, err = w.Trim(nil, rebuilt, from)
		return err
	})
	return rebuilt, err
}
