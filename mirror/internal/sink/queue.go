package sink

import (
	"maps"
	"slices"
	"sync"

	"mirrord/internal/pause"
	"mirrord/mirror/internal/lane"
)

// deliveries is the lanes that one sink holds, and the order of their turns. Any goroutine
// may add and push. Only the sink may pop and remove.
type deliveries struct {
	woken pause.Signal

	mu    sync.Mutex
	held  map[*lane.Delivery]bool // true while it is in ready
	ready []*lane.Delivery
}

func newDeliveries() *deliveries {
	return &deliveries{woken: pause.NewSignal(), held: map[*lane.Delivery]bool{}}
}

func (q *deliveries) add(d *lane.Delivery) {
	q.mu.Lock()
	q.held[d] = false
	q.mu.Unlock()
	q.push(d)
}

// push gives a lane a turn, unless it is waiting for one or is no longer held.
func (q *deliveries) push(d *lane.Delivery) {
	q.mu.Lock()
	waiting, held := q.held[d]
	due := held && !waiting
	if due {
		q.held[d] = true
		q.ready = append(q.ready, d)
	}
	q.mu.Unlock()

	if due {
		q.woken.Raise()
	}
}

// pop gives the lane whose turn it is. One must be waiting.
func (q *deliveries) pop() *lane.Delivery {
	q.mu.Lock()
	defer q.mu.Unlock()

	d := q.ready[0]
	q.ready[0] = nil
	q.ready = q.ready[1:]
	q.held[d] = false
	return d
}

func (q *deliveries) remove(d *lane.Delivery) {
	q.mu.Lock()
	defer q.mu.Unlock()

	if q.held[d] {
		q.ready = slices.DeleteFunc(q.ready, func(other *lane.Delivery) bool { return other == d })
	}
	delete(q.held, d)
}

func (q *deliveries) holds(d *lane.Delivery) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, held := q.held[d]
	return held
}

func (q *deliveries) all() []*lane.Delivery {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Keys(q.held))
}

func (q *deliveries) count() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.held)
}

func (q *deliveries) waiting() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.ready)
}
