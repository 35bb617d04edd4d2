package drain

// Who gets the link when it is short.

import (
	"cmp"
	"math"
	"sync"
	"time"
)

const (
	// While lanes of a higher priority have a backlog, the others together get one
	// byte for this many of theirs.
	precedenceRatio = 8
	// pressure lasts this long, beyond two round trips, after the batch that showed it.
	pressure   = 200 * time.Millisecond
	yieldFor   = 10 * time.Millisecond
	mostCredit = 1 << 20
)

// precedence shares one link among priorities.
type precedence struct {
	mu     sync.Mutex
	top    int // the highest priority with a backlog
	until  time.Time
	credit int // bytes that lower ones may send
}

// readyAt is when the lane may send its next batch, or zero if it may now.
func (l *lane) readyAt() time.Time {
	if at := l.link.paces[l.mirror].ReadyAt(); !at.IsZero() {
		return at
	}
	p := &l.link.precedence
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.policy.Priority < p.top && p.credit <= 0 && time.Now().Before(p.until) {
		return time.Now().Add(yieldFor)
	}
	return time.Time{}
}

// spend accounts for a batch that the lane has prepared.
func (l *lane) spend(bytes int) {
	pace := l.link.paces[l.mirror]
	pace.Spend(bytes)
	_, end := l.log.Range()
	p, now := &l.link.precedence, time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.policy.Priority < p.top && now.Before(p.until) {
		p.credit -= bytes
	} else if l.read < end {
		p.top, p.credit = l.policy.Priority, min(p.credit+bytes/precedenceRatio, mostCredit)
		p.until = cmp.Or(pace.ReadyAt(), now).Add(pressure + 2*l.link.cluster.RoundTrip())
	}
}

// burst is the most that one merged batch should take from the other lanes.
func (l *lane) burst() int {
	if rate := l.link.paces[l.mirror].Rate; rate > 0 {
		return int(min(rate/10, math.MaxInt32))
	}
	return math.MaxInt32
}
