package reader

import (
	"mirrord/mirror/internal/ingest"
	"mirrord/spool/batch"
)

// refetchBuffer is part of a gap, fetched for one lane. It bypasses the spool, so that a
// full spool cannot keep a lane from getting to the segments that fill it.
type refetchBuffer struct {
	batches     []byte
	end         int64
	leaderEpoch int32
	counted     bool // against Options.Refetches
}

// Load makes the reader go through batches that were fetched from the source, before it
// reads anything else.
func (r *Reader) Load(fetched ingest.Refetched) {
	r.Release()
	r.refetched = &refetchBuffer{batches: fetched.Batches, end: fetched.Next, leaderEpoch: fetched.Epoch}
}

// Release frees the refetch buffer, if there is one. A lane that waits must hold none.
func (r *Reader) Release() {
	if r.refetched != nil && r.refetched.counted {
		r.Refetches.Release(1)
	}
	r.refetched = nil
}

// peek gives the first batch that ends after offset, or nil.
func (b *refetchBuffer) peek(offset int64) batch.Batch {
	for len(b.batches) > 0 {
		first := firstBatch(b.batches)
		if first.EndOffset() > offset {
			return first
		}
		b.Advance(first)
	}
	return nil
}

// Read copies the first batch, and as many more as fit in want bytes.
func (b *refetchBuffer) Read(_ int64, buf []byte, want int) ([]byte, error) {
	size := len(firstBatch(b.batches))
	for size < len(b.batches) {
		more := len(firstBatch(b.batches[size:]))
		if size+more > want {
			break
		}
		size += more
	}
	return append(buf[:0], b.batches[:size]...), nil
}

// Advance steps over the first batch.
func (b *refetchBuffer) Advance(first batch.Batch) { b.batches = b.batches[len(first):] }
