package memory

import (
	"runtime"
	"slices"
	"sync"
)

// shelf keeps the returned buffers of one size. A sync.Pool would keep one for each core,
// which no other core may take, and on a large machine that is many times the budget.
type shelf struct {
	mu    sync.Mutex
	spare []*Buffer
	// idle is how many, from the bottom, have not been taken since the last sweep.
	idle int
}

var (
	shelves  [largestClass + 1]shelf
	sweeping sync.Once
)

// take gives nil if the shelf is empty.
func (s *shelf) take() *Buffer {
	s.mu.Lock()
	defer s.mu.Unlock()
	top := len(s.spare) - 1
	if top < 0 {
		return nil
	}
	buf := s.spare[top]
	s.spare, s.idle = slices.Delete(s.spare, top, top+1), min(s.idle, top)
	return buf
}

func (s *shelf) put(buf *Buffer) {
	sweeping.Do(sweepAfterCollections)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spare = append(s.spare, buf)
}

func (s *shelf) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spare = slices.Delete(s.spare, 0, s.idle)
	s.idle = len(s.spare)
}

// sweepAfterCollections lets go of the buffers that nobody has needed from one garbage
// collection to the next, and so the sooner the scarcer memory is.
func sweepAfterCollections() {
	// The bait is a pointer, since small objects without one are freed in groups.
	runtime.AddCleanup(new(*Buffer), func(struct{}) {
		for i := range shelves {
			shelves[i].sweep()
		}
		sweepAfterCollections()
	}, struct{}{})
}
