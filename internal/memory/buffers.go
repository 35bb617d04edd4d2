// Package memory shares the configured budget among network buffers and the
// workspaces that decode batches.
package memory

import (
	"context"
	"math/bits"

	"golang.org/x/sync/semaphore"
)

const (
	smallestClass = 12 // 4 KiB
	largestClass  = 23 // 8 MiB; anything larger is left to the collector
)

// Budget lends buffers up to a total size. A borrower must not ask for more
// while it holds one.
type Budget struct {
	total int64
	free  *semaphore.Weighted
}

// NewBudget makes a budget of total bytes.
func NewBudget(total int64) *Budget {
	return &Budget{total: total, free: semaphore.NewWeighted(total)}
}

// Total is the budget's size.
func (b *Budget) Total() int64 { return b.total }

// Buffer is borrowed memory.
type Buffer struct {
	Bytes  []byte
	budget *Budget
	weight int64
	class  int
}

// Borrow waits for room and lends a buffer of the given length. One that is
// larger than the whole budget is lent when nothing else is.
func (b *Budget) Borrow(ctx context.Context, size int) (*Buffer, error) {
	class := max(smallestClass, bits.Len(uint(max(size, 1)-1)))
	capacity := size
	if class <= largestClass {
		capacity = 1 << class
	}

	weight := min(int64(capacity), b.total)
	if err := b.free.Acquire(ctx, weight); err != nil {
		return nil, err
	}

	var buf *Buffer
	if class <= largestClass {
		buf = freeLists[class].take()
	}
	if buf == nil {
		buf = &Buffer{Bytes: make([]byte, capacity), class: class}
	}

	buf.Bytes = buf.Bytes[:size]
	buf.budget = b
	buf.weight = weight
	return buf, nil
}

// Return gives the buffer back.
func (b *Buffer) Return() {
	// It goes on the free list first, or the next borrower would make another.
	// From then on it may be another borrower's, so its fields are read before.
	budget := b.budget
	weight := b.weight
	if b.class <= largestClass {
		freeLists[b.class].put(b)
	}
	budget.free.Release(weight)
}
