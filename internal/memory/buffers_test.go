package memory

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"
)

func TestABudgetMakesNoMoreThanItLendsAtOnceOnAnyNumberOfCores(t *testing.T) {
	const borrowers = 16
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection drops spare buffers
	for _, cores := range []int{2, borrowers} {
		for _, size := range []int{1 << smallestClass, 4 << 20, 1 << largestClass} {
			t.Run(fmt.Sprintf("%d cores, %d bytes", cores, size), func(t *testing.T) {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
				budget := NewBudget(int64(size))
				seen := map[*byte]bool{} // guarded by the budget
				var served atomic.Int64
				var wg sync.WaitGroup
				for range borrowers {
					wg.Go(func() {
						if buf, err := budget.Borrow(t.Context(), size); err == nil {
							seen[&buf.Bytes[0]] = true
							buf.Return()
						}
						// It keeps its core busy, so that the next borrower gets another.
						for n := served.Add(1); n < borrowers; {
							n = served.Load()
						}
					})
				}
				if wg.Wait(); len(seen) != 1 {
					t.Errorf("%d buffers were made for a budget of one", len(seen))
				}
			})
		}
	}
}

func TestABufferThatIsNoLongerNeededIsFreed(t *testing.T) {
	const size = 1 << 20
	budget := NewBudget(2 * size)
	borrow := func() *Buffer {
		buf, err := budget.Borrow(t.Context(), size)
		if err != nil {
			t.Fatal(err)
		}
		return buf
	}
	extra, usual := borrow(), borrow()
	gone := weak.Make(extra)
	extra.Return()
	for deadline := time.Now().Add(time.Minute); gone.Value() != nil; usual = borrow() {
		if time.Now().After(deadline) {
			t.Fatal("the buffer of a past peak is still held")
		}
		runtime.GC()
		usual.Return()
	}
	usual.Return()
}
