package link

// When each lane that is not delivering gets its next Recover.

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"mirrord/internal/pause"
	"mirrord/mirror/internal/lane"
)

const (
	// maxRecovering bounds the lanes that recover at once. They mostly wait for requests
	// that they share, so there can be many.
	maxRecovering = 1024
	// maxHeadStart bounds how long a crowd of idle lanes waits for a few urgent ones. Lanes
	// that recover together share a fence, and a broker can take seconds over a crowd's markers.
	maxHeadStart = time.Second
)

// scheduler holds the lanes that wait to recover, each at most once.
type scheduler struct {
	woken pause.Signal

	mu        sync.Mutex
	due       map[*lane.Lane]time.Time
	headStart bool // the last pop from a crowd gave only urgent lanes
}

func newScheduler() *scheduler {
	return &scheduler{woken: pause.NewSignal(), due: map[*lane.Lane]time.Time{}}
}

func (s *scheduler) schedule(l *lane.Lane, retry lane.Retry) {
	s.mu.Lock()
	delay := retry.After
	if retry.Failing {
		// So that many failing lanes cost no more a second than a few thousand do.
		delay += min(time.Duration(len(s.due))*500*time.Microsecond, 5*time.Second)
	}
	s.due[l] = time.Now().Add(delay)
	// Under the lock, or a request could come between this and hurry's look.
	if l.RecheckRequested() {
		s.due[l] = time.Time{}
	}
	s.mu.Unlock()

	s.woken.Raise()
}

// hurry ends a lane's delay, if it is waiting.
func (s *scheduler) hurry(l *lane.Lane) {
	s.mu.Lock()
	if _, waiting := s.due[l]; waiting {
		s.due[l] = time.Time{}
	}
	s.mu.Unlock()

	s.woken.Raise()
}

// popped is lanes that are due, how many were looked at, and when the next one is due.
type popped struct {
	lanes   []*lane.Lane
	waiting int
	next    time.Duration
}

// pop removes up to room lanes that are due. Of more, the urgent ones go first: alone every
// other time, so that lanes which keep failing cannot starve the rest.
func (s *scheduler) pop(room int, urgent func(*lane.Lane) bool) popped {
	s.mu.Lock()
	defer s.mu.Unlock()

	now := time.Now()
	p := popped{waiting: len(s.due), next: time.Hour}
	for l, at := range s.due {
		if at.After(now) {
			p.next = min(p.next, at.Sub(now))
		} else {
			p.lanes = append(p.lanes, l)
		}
	}

	if len(p.lanes) > room {
		p.next = 0
		first := moveToFront(p.lanes, room, urgent)
		s.headStart = first > 0 && !s.headStart
		if s.headStart {
			room = first
		}
		p.lanes = p.lanes[:room]
	}
	for _, l := range p.lanes {
		delete(s.due, l)
	}
	return p
}

// moveToFront moves up to most of the lanes that match, and counts them.
func moveToFront(lanes []*lane.Lane, most int, matches func(*lane.Lane) bool) int {
	moved := 0
	for i := 0; i < len(lanes) && moved < most; i++ {
		if matches(lanes[i]) {
			lanes[moved], lanes[i] = lanes[i], lanes[moved]
			moved++
		}
	}
	return moved
}

// run calls recoverLane, on a goroutine of its own, for each lane that falls due. It returns
// once ctx has ended and they all have returned.
func (s *scheduler) run(ctx context.Context, urgent func(*lane.Lane) bool, recoverLane func(*lane.Lane)) {
	var running sync.WaitGroup
	defer running.Wait()
	var busy atomic.Int64

	wait := time.Duration(0)
	for s.woken.Wait(ctx, wait) {
		room := maxRecovering - int(busy.Load())
		if room == 0 {
			wait = time.Hour // or until one returns
			continue
		}

		p := s.pop(room, urgent)
		busy.Add(int64(len(p.lanes)))
		var returned atomic.Int64
		allReturned := pause.NewSignal()
		for _, l := range p.lanes {
			running.Go(func() {
				recoverLane(l)
				if returned.Add(1) == int64(len(p.lanes)) {
					allReturned.Raise()
				}
				if busy.Add(-1) == maxRecovering-1 {
					s.woken.Raise()
				}
			})
		}

		wait = p.next
		heldBack := wait == 0 && len(p.lanes) < room
		if heldBack {
			allReturned.Wait(ctx, maxHeadStart)
		}
		// Each pop visits every waiting lane, so the more there are the rarer it is.
		pause.For(ctx, time.Millisecond+time.Duration(p.waiting)*10*time.Microsecond)
	}
}

// urgent reports a lane that has records to deliver, or an operator who waits for it.
func urgent(l *lane.Lane) bool {
	end := l.Source.View().End
	if latest := l.Source.Latest(); latest != nil {
		_, spooled := latest.Range()
		end = max(end, spooled)
	}

	snapshot := l.Snapshot()
	ours := snapshot.Phase != lane.OwnedElsewhere || l.Assigned()
	behind := !snapshot.Placed || snapshot.Position.Next < end
	return l.HasCommands() || ours && behind
}
