package drain

import (
	"context"
	"maps"
	"slices"
	"sync"

	"mirrord/internal/pause"
)

// line is the lanes that one goroutine holds, and the order of their turns.
type line struct {
	woken pause.Signal

	mu    sync.Mutex
	lanes map[*lane]bool // true while the lane is in ready
	ready []*lane
}

func newLine() *line { return &line{woken: pause.NewSignal(), lanes: map[*lane]bool{}} }

func (s *line) held() []*lane {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.lanes))
}

func (s *line) load() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.lanes)
}

func (s *line) adopt(l *lane) {
	s.mu.Lock()
	s.lanes[l] = false
	l.sender.Store(s)
	s.mu.Unlock()
	s.push(l)
}

// push puts a lane at the back of the line, if it is ours and not in it.
func (s *line) push(l *lane) {
	s.mu.Lock()
	queued, ours := s.lanes[l]
	if ours && !queued {
		s.lanes[l], s.ready = true, append(s.ready, l)
	}
	s.mu.Unlock()
	if ours && !queued {
		s.woken.Raise()
	}
}

func (s *line) pop() *lane {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ready) == 0 {
		return nil
	}
	l := s.ready[0]
	s.lanes[l], s.ready = false, s.ready[1:]
	return l
}

func (s *line) waiting() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.ready)
}

func (s *line) remove(l *lane) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lanes[l] {
		s.ready = slices.DeleteFunc(s.ready, func(other *lane) bool { return other == l })
	}
	delete(s.lanes, l)
	l.sender.Store(nil)
}

// dismiss hands a lane with nothing in flight over for mending.
func (s *line) dismiss(ctx context.Context, l *lane) {
	s.remove(l)
	l.dropStash()
	l.park(ctx, l.trouble)
}
