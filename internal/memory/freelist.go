package memory

import (
	"runtime"
	"slices"
	"sync"
)

// freeList keeps the returned buffers of one size. A sync.Pool would keep one for each core,
// which no other core may take, and on a large machine that is many times the budget.
type freeList struct {
	mu    sync.Mutex
	spare []*Buffer
	// idle is how many, from the bottom, have not been taken since the last sweep.
	idle int
}

var (
	freeLists [largestClass + 1]freeList
	sweeping  sync.Once
)

// take gives nil if the list is empty.
func (l *freeList) take() *Buffer {
	l.mu.Lock()
	defer l.mu.Unlock()

	top := len(l.spare) - 1
	if top < 0 {
		return nil
	}

	buf := l.spare[top]
	l.spare = slices.Delete(l.spare, top, top+1)
	l.idle = min(l.idle, top)
	return buf
}

func (l *freeList) put(buf *Buffer) {
	sweeping.Do(sweepAfterCollections)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spare = append(l.spare, buf)
}

func (l *freeList) sweep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spare = slices.Delete(l.spare, 0, l.idle)
	l.idle = len(l.spare)
}

// sweepAfterCollections lets go of the buffers that nobody has needed from one garbage
// collection to the next, and so the sooner the scarcer memory is.
func sweepAfterCollections() {
	// The object that is watched is a pointer, since small objects without one are freed in groups.
	runtime.AddCleanup(new(*Buffer), func(struct{}) {
		for i := range freeLists {
			freeLists[i].sweep()
		}
		sweepAfterCollections()
	}, struct{}{})
}
