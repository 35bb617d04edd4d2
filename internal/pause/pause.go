// Package pause has the ways in which loops wait and are woken.
package pause

import (
	"context"
	"math/rand/v2"
	"time"
)

// For sleeps, and reports false if ctx ended first.
func For(ctx context.Context, d time.Duration) bool { return Signal(nil).Wait(ctx, d) }

// Signal wakes one loop. Raising it never blocks, and raises may be merged.
type Signal chan struct{}

// NewSignal makes a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise ends the current or the next Wait.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait blocks until the signal is raised or d has passed. It reports false if
// ctx ended.
func (s Signal) Wait(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-s:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Backoff gives growing, jittered delays from 10 ms to about a second.
type Backoff struct{ delay time.Duration }

// Next gives the delay before the next try.
func (b *Backoff) Next() time.Duration {
	b.delay = min(max(2*b.delay, 10*time.Millisecond), time.Second)

	// The clock seeds the jitter, so that a run in virtual time repeats exactly.
	jitter := rand.NewPCG(uint64(time.Now().UnixNano()), 0).Uint64() % uint64(b.delay/4)
	return b.delay + time.Duration(jitter)
}

// Wait sleeps for the next delay, and reports false if ctx ended first.
func (b *Backoff) Wait(ctx context.Context) bool { return For(ctx, b.Next()) }

// Reset starts again from the shortest delay.
func (b *Backoff) Reset() { b.delay = 0 }

// Exhausted reports whether the delay has grown to its longest.
func (b *Backoff) Exhausted() bool { return b.delay == time.Second }
