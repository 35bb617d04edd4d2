package drain

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mirrord/internal/pause"
)

func TestInACrowdUrgentLanesGoFirstAndNoneIsLost(t *testing.T) {
	for _, urgent := range []int{0, 1, 10, 25, 100} {
		q, lanes := &queue{}, make([]*lane, 100)
		for i := range lanes {
			lanes[i] = new(lane)
			q.push(lanes[i], -time.Second)
		}
		q.push(new(lane), time.Hour)
		isUrgent := func(l *lane) bool { return slices.Contains(lanes[:urgent], l) }
		var order []*lane
		for range 20 {
			due, _, _ := q.pop(10, isUrgent)
			if order = append(order, due...); len(due) > 10 {
				t.Fatalf("%d lanes for 10 menders", len(due))
			}
		}
		if len(order) != len(lanes) || len(q.due) != 1 {
			t.Fatalf("%d lanes came out, and %d wait", len(order), len(q.due))
		}
		if slices.ContainsFunc(order[urgent:], isUrgent) {
			t.Errorf("one of %d urgent lanes came after an idle one", urgent)
		}
	}
}

func TestEveryLaneHasItsTurnAtInspection(t *testing.T) {
	for _, n := range []int{0, 1, inspectedAtOnce, inspectedAtOnce + 1, 7001, 10_000, 33_333} {
		lanes, seen := make([]*lane, n), map[*lane]bool{}
		for i := range lanes {
			lanes[i] = new(lane)
		}
		for round := range inspectionTurns {
			for _, l := range inTurn(lanes, 17+round) {
				seen[l] = true
			}
		}
		if len(seen) != n {
			t.Errorf("%d of %d lanes were inspected", len(seen), n)
		}
	}
}

func TestAnUrgentLaneThatKeepsFailingStarvesNoOther(t *testing.T) {
	q, failing := &queue{}, new(lane)
	for range 100 {
		q.push(new(lane), -time.Second)
	}
	for range 30 {
		q.push(failing, -time.Second)
		q.pop(10, func(l *lane) bool { return l == failing })
	}
	if len(q.due) > 0 {
		t.Errorf("%d lanes still wait", len(q.due))
	}
}

func TestACrowdWaitsForTheUrgentLanesButNotForLong(t *testing.T) {
	const slack = 100 * time.Millisecond
	for _, c := range []struct {
		lanes, urgent int
		takes, waits  time.Duration // for the urgent lanes, and for the first of the others
	}{
		{4000, 1, 500 * time.Millisecond, 500 * time.Millisecond},
		{maxMenders + 1, 100, 300 * time.Millisecond, 300 * time.Millisecond},
		{4000, 1, time.Minute, maxHeadStart},
		{4000, 0, 0, 0},
		{maxMenders, 1, time.Minute, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			q, urgent := &queue{ready: pause.NewSignal()}, map[*lane]bool{}
			for i := range c.lanes {
				l := new(lane)
				urgent[l] = i < c.urgent
				q.push(l, 0)
			}
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			var mu sync.Mutex
			var waits []time.Duration
			began := time.Now()
			q.serve(ctx, func(l *lane) bool { return urgent[l] }, func(l *lane, ctx context.Context) {
				if urgent[l] {
					pause.For(ctx, c.takes)
					return
				}
				mu.Lock()
				defer mu.Unlock()
				waits = append(waits, time.Since(began))
			})
			if len(waits) != c.lanes-c.urgent {
				t.Fatalf("%+v: %d idle lanes were mended", c, len(waits))
			} else if first := slices.Min(waits); first < c.waits || first > c.waits+slack {
				t.Errorf("%+v: the first idle lane waited %s", c, first)
			}
		})
	}
}
