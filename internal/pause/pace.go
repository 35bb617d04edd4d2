package pause

import (
	"context"
	"sync"
	"time"
)

// paceCredit is how much of an unused rate is kept for later.
const paceCredit = 100 * time.Millisecond

// Pace holds its users to a rate. Bytes are paid for after they go, so no amount
// is too large to go.
type Pace struct {
	Rate int64 // bytes a second, or 0 for no limit

	mu   sync.Mutex
	paid time.Time // when the rate will have covered all that has gone
}

// ReadyAt is when more may go, or zero if it may go now.
func (p *Pace) ReadyAt() time.Time {
	if p.Rate == 0 {
		return time.Time{}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.paid) {
		return p.paid
	}
	return time.Time{}
}

// Spend accounts for bytes that have gone.
func (p *Pace) Spend(bytes int) {
	if p.Rate == 0 {
		return
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if earliest := time.Now().Add(-paceCredit); p.paid.Before(earliest) {
		p.paid = earliest
	}
	p.paid = p.paid.Add(time.Duration(bytes) * time.Second / time.Duration(p.Rate))
}

// Wait spends bytes, and sleeps until more may go or ctx ends.
func (p *Pace) Wait(ctx context.Context, bytes int) error {
	p.Spend(bytes)
	if at := p.ReadyAt(); !at.IsZero() {
		For(ctx, time.Until(at))
	}
	return ctx.Err()
}
