package sink

// Who gets the link when it is short: max_bandwidth and priority.

import (
	"cmp"
	"math"
	"sync"
	"time"

	"mirrord/config"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/lane"
)

const (
	// While lanes of a higher priority have a backlog, the others together get one
	// byte for this many of theirs.
	priorityRatio = 8
	// pressure lasts this long, beyond two round trips, after the batch that showed it.
	pressure  = 200 * time.Millisecond
	yieldFor  = 10 * time.Millisecond
	maxCredit = 1 << 20
)

// bandwidth shares one link among its mirrors and their priorities.
type bandwidth struct {
	paces map[*config.Mirror]*pause.Pace

	mu     sync.Mutex
	top    int // the highest priority with a backlog
	until  time.Time
	credit int // bytes that lower ones may send
}

func newBandwidth(mirrors []*config.Mirror) *bandwidth {
	b := &bandwidth{paces: map[*config.Mirror]*pause.Pace{}}
	for _, m := range mirrors {
		b.paces[m] = &pause.Pace{Rate: m.MaxBandwidth}
	}
	return b
}

// readyAt is when a lane may send its next batch, or zero if it may now.
func (b *bandwidth) readyAt(l *lane.Spec) time.Time {
	if at := b.paces[l.Mirror].ReadyAt(); !at.IsZero() {
		return at
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if l.Policy.Priority < b.top && b.credit <= 0 && time.Now().Before(b.until) {
		return time.Now().Add(yieldFor)
	}
	return time.Time{}
}

// spend accounts for a lane's batch. hasMore says that others wait behind it.
func (b *bandwidth) spend(l *lane.Spec, bytes int, hasMore bool, roundTrip time.Duration) {
	pace := b.paces[l.Mirror]
	pace.Spend(bytes)
	now := time.Now()
	nextTurn := cmp.Or(pace.ReadyAt(), now)

	b.mu.Lock()
	defer b.mu.Unlock()
	if l.Policy.Priority < b.top && now.Before(b.until) {
		b.credit -= bytes
	} else if hasMore {
		b.top = l.Policy.Priority
		b.credit = min(b.credit+bytes/priorityRatio, maxCredit)
		b.until = nextTurn.Add(pressure + 2*roundTrip)
	}
}

// burst is the most that one merged batch should take from the other lanes.
func (b *bandwidth) burst(l *lane.Spec) int {
	if rate := b.paces[l.Mirror].Rate; rate > 0 {
		return int(min(rate/10, math.MaxInt32))
	}
	return math.MaxInt32
}

// deferred is the lanes that a sender has set aside until there is bandwidth for them.
type deferred struct {
	resumeAt time.Time
	lanes    []*lane.Delivery
	listed   map[*lane.Delivery]bool
}

func (w *deferred) add(d *lane.Delivery, readyAt time.Time) {
	if len(w.lanes) == 0 || readyAt.Before(w.resumeAt) {
		w.resumeAt = readyAt
	}
	if !w.listed[d] {
		w.listed[d] = true
		w.lanes = append(w.lanes, d)
	}

	// Each wake-up visits them all. The pace's credit makes up for a late one.
	rested := time.Now().Add(min(time.Duration(len(w.lanes))*10*time.Microsecond, 50*time.Millisecond))
	if w.resumeAt.Before(rested) {
		w.resumeAt = rested
	}
}

func (w *deferred) resume(queue *deliveries) {
	for _, d := range w.lanes {
		queue.push(d)
	}
	w.lanes = w.lanes[:0]
	clear(w.listed)
}
