// Package coalesce lets many goroutines share one slow call.
package coalesce

import (
	"context"
	"sync"
)

// Batch gathers the items that arrive during one run for the next. Runs take
// place one at a time, on a caller's goroutine and under its context.
type Batch[In, Out any] struct {
	run  func(context.Context, []In) Out
	turn chan struct{}

	mu   sync.Mutex
	next *round[In, Out]
}

type round[In, Out any] struct {
	items []In
	out   Out
	done  chan struct{}
}

// NewBatch makes a batch that calls run.
func NewBatch[In, Out any](run func(context.Context, []In) Out) *Batch[In, Out] {
	return &Batch[In, Out]{run: run, turn: make(chan struct{}, 1)}
}

// Do gives the outcome of a run that began after the call and included item.
func (b *Batch[In, Out]) Do(ctx context.Context, item In) (out Out, err error) {
	r := b.join(item)

	select {
	case <-ctx.Done():
		return out, context.Cause(ctx)
	case <-r.done:
	case b.turn <- struct{}{}:
		// If another caller took the round, it finished it before giving up the turn.
		if b.take(r) {
			r.out = b.run(ctx, r.items)
			close(r.done)
		}
		<-b.turn
	}
	return r.out, nil
}

// join adds an item to the round that has not begun.
func (b *Batch[In, Out]) join(item In) *round[In, Out] {
	b.mu.Lock()
	defer b.mu.Unlock()

	if b.next == nil {
		b.next = &round[In, Out]{done: make(chan struct{})}
	}
	b.next.items = append(b.next.items, item)
	return b.next
}

// take closes a round to further items, and reports false if that was done already.
func (b *Batch[In, Out]) take(r *round[In, Out]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()

	if b.next != r {
		return false
	}
	b.next = nil
	return true
}

// Call is a batch without items.
type Call struct{ batch *Batch[struct{}, error] }

// NewCall makes a shared call of run.
func NewCall(run func(context.Context) error) Call {
	return Call{batch: NewBatch(func(ctx context.Context, _ []struct{}) error { return run(ctx) })}
}

// Do gives the outcome of a run that began after the call.
func (c Call) Do(ctx context.Context) error {
	outcome, err := c.batch.Do(ctx, struct{}{})
	if err != nil {
		return err
	}
	return outcome
}
