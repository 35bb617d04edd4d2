package drain

import (
	"math"
	"sync"
	"time"
)

// paceCredit is how much unused bandwidth is kept for later.
const paceCredit = 100 * time.Millisecond

// pace holds one mirror's lanes to a target to max_bandwidth. A batch is paid
// for after it goes, so none is too large to go.
type pace struct {
	rate int64 // bytes a second, or 0 for no limit

	mu   sync.Mutex
	paid time.Time
}

// readyAt is when the next batch may go, or zero if it may go now.
func (p *pace) readyAt() time.Time {
	if p.rate == 0 {
		return time.Time{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.paid) {
		return p.paid
	}
	return time.Time{}
}

func (p *pace) spend(bytes int) {
	if p.rate == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if earliest := time.Now().Add(-paceCredit); p.paid.Before(earliest) {
		p.paid = earliest
	}
	p.paid = p.paid.Add(time.Duration(bytes) * time.Second / time.Duration(p.rate))
}

// burst is the most that one merged batch should take from the other lanes.
func (p *pace) burst() int {
	if p.rate == 0 {
		return math.MaxInt32
	}
	return int(min(p.rate/10, math.MaxInt32))
}
