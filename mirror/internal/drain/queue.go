package drain

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"mirrord/internal/pause"
)

// maxMenders bounds the lanes being mended at once. Menders mostly wait for
// requests that they share, so there can be many.
const maxMenders = 1024

// queue holds the lanes that wait to be mended, each at most once.
type queue struct {
	ready pause.Signal
	mu    sync.Mutex
	due   map[*lane]time.Time
}

func (q *queue) push(l *lane, delay time.Duration) {
	q.mu.Lock()
	if q.due == nil {
		q.due = map[*lane]time.Time{}
	}
	q.due[l] = time.Now().Add(delay)
	if l.recalled.Load() {
		q.due[l] = time.Time{}
	}
	q.mu.Unlock()
	q.ready.Raise()
}

// hurry ends a lane's delay, if it is waiting.
func (q *queue) hurry(l *lane) {
	q.mu.Lock()
	if _, waiting := q.due[l]; waiting {
		q.due[l] = time.Time{}
	}
	q.mu.Unlock()
	q.ready.Raise()
}

// pop removes the lanes that are due, and says when the next one is.
func (q *queue) pop() (due []*lane, wait time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now, wait := time.Now(), time.Hour
	for l, at := range q.due {
		if at.After(now) {
			wait = min(wait, at.Sub(now))
		} else {
			due = append(due, l)
			delete(q.due, l)
		}
	}
	// Each pop visits every waiting lane, so the more there are the rarer it is.
	return due, max(wait, time.Duration(len(q.due))*10*time.Microsecond)
}

// dispatch mends lanes as they fall due, until ctx ends.
func (k *Link) dispatch(ctx context.Context) {
	var menders errgroup.Group
	menders.SetLimit(maxMenders)
	for wait := time.Duration(0); k.queue.ready.Wait(ctx, wait); {
		var due []*lane
		due, wait = k.queue.pop()
		for _, l := range due {
			menders.Go(func() error {
				l.mend(ctx)
				return nil
			})
		}
		pause.For(ctx, time.Millisecond)
	}
	_ = menders.Wait()
}
