package sink

import (
	"testing"

	"mirrord/mirror/internal/lane"
)

func TestALaneWaitsForOneTurnAtMostAndOnlyWhileItIsHeld(t *testing.T) {
	q := newDeliveries()
	first := new(lane.Delivery)
	removed := new(lane.Delivery)
	last := new(lane.Delivery)
	q.add(first)
	q.add(removed)
	q.add(last)

	q.push(first)
	q.remove(removed)
	q.push(removed)
	if q.waiting() != 2 || q.count() != 2 || q.holds(removed) {
		t.Fatalf("%d of %d lanes wait", q.waiting(), q.count())
	}

	q.push(q.pop())
	if q.pop() != last || q.pop() != first {
		t.Error("a lane that has had its turn is not behind the others")
	}
	if q.waiting() != 0 || !q.holds(first) {
		t.Errorf("%d of %d lanes wait", q.waiting(), q.count())
	}
}
