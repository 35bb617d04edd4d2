package drain

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"mirrord/internal/pause"
)

// maxMenders bounds the lanes being mended at once. Menders mostly wait for
// requests that they share, so there can be many.
const maxMenders = 1024

// maxHeadStart bounds how long a crowd of idle lanes waits for a few urgent ones. Lanes
// that are mended together share a fence, and a broker can take seconds over a crowd's markers.
const maxHeadStart = time.Second

// queue holds the lanes that wait to be mended, each at most once.
type queue struct {
	ready     pause.Signal
	mu        sync.Mutex
	due       map[*lane]time.Time
	headStart bool // the last pop from a crowd gave only urgent lanes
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

// crowding is added to a retry's delay, so that many lanes in trouble cost no more a
// second than a few thousand do.
func (q *queue) crowding() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	return min(time.Duration(len(q.due))*500*time.Microsecond, 5*time.Second)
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

// pop removes up to room lanes that are due, and says how many it looked at and when the
// next is due. Of more, the urgent ones go first: alone every other time, so that lanes
// which keep failing cannot starve the rest.
func (q *queue) pop(room int, urgent func(*lane) bool) (due []*lane, waiting int, wait time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now, waiting, wait := time.Now(), len(q.due), time.Hour
	for l, at := range q.due {
		if at.After(now) {
			wait = min(wait, at.Sub(now))
		} else {
			due = append(due, l)
		}
	}
	if len(due) > room {
		wait = 0
		first := 0
		for i := 0; i < len(due) && first < room; i++ {
			if urgent(due[i]) {
				due[first], due[i] = due[i], due[first]
				first++
			}
		}
		if q.headStart = first > 0 && !q.headStart; q.headStart {
			due = due[:first]
		}
		due = due[:min(len(due), room)]
	}
	for _, l := range due {
		delete(q.due, l)
	}
	return due, waiting, wait
}

// urgent reports a lane that has records to deliver, or an operator who waits for it.
func (l *lane) urgent() bool {
	end := l.source.View().End
	if latest := l.source.Latest(); latest != nil {
		_, spooled := latest.Range()
		end = max(end, spooled)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.orders) > 0 || (!l.view.dormant || l.assigned()) && (l.view.Position == nil || l.view.Position.Next < end)
}

// dispatch mends lanes as they fall due, until ctx ends.
func (k *Link) dispatch(ctx context.Context) {
	if len(k.allLanes()) > maxMenders {
		// Meanwhile the source shows which are urgent. The lanes report a failure.
		_, _ = k.connect(ctx)
	}
	k.queue.serve(ctx, (*lane).urgent, (*lane).mend)
}

// serve runs menders until ctx ends, and waits for them.
func (q *queue) serve(ctx context.Context, urgent func(*lane) bool, mend func(*lane, context.Context)) {
	var menders sync.WaitGroup
	defer menders.Wait()
	var busy atomic.Int64
	for wait := time.Duration(0); q.ready.Wait(ctx, wait); {
		room := maxMenders - int(busy.Load())
		if room == 0 {
			wait = time.Hour // or until a mender ends
			continue
		}
		due, waiting, next := q.pop(room, urgent)
		busy.Add(int64(len(due)))
		var ended atomic.Int64
		allEnded := pause.NewSignal()
		for _, l := range due {
			menders.Go(func() {
				mend(l, ctx)
				if ended.Add(1) == int64(len(due)) {
					allEnded.Raise()
				}
				if busy.Add(-1) == maxMenders-1 {
					q.ready.Raise()
				}
			})
		}
		if wait = next; wait == 0 && len(due) < room { // idle lanes were held back
			allEnded.Wait(ctx, maxHeadStart)
		}
		// Each pop visits every waiting lane, so the more there are the rarer it is.
		pause.For(ctx, time.Millisecond+time.Duration(waiting)*10*time.Microsecond)
	}
}
