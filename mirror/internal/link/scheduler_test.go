package link

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mirrord/internal/pause"
	"mirrord/mirror/internal/lane"
)

var overdue = lane.Retry{After: -time.Second}

func TestInACrowdUrgentLanesGoFirstAndNoneIsLost(t *testing.T) {
	for _, urgent := range []int{0, 1, 10, 25, 100} {
		s := newScheduler()
		lanes := make([]*lane.Lane, 100)
		for i := range lanes {
			lanes[i] = new(lane.Lane)
			s.schedule(lanes[i], overdue)
		}
		s.schedule(new(lane.Lane), lane.Retry{After: time.Hour})
		isUrgent := func(l *lane.Lane) bool { return slices.Contains(lanes[:urgent], l) }

		var order []*lane.Lane
		for range 20 {
			due := s.pop(10, isUrgent).lanes
			if len(due) > 10 {
				t.Fatalf("%d lanes where there is room for 10", len(due))
			}
			order = append(order, due...)
		}

		if len(order) != len(lanes) || len(s.due) != 1 {
			t.Fatalf("%d lanes came out, and %d wait", len(order), len(s.due))
		}
		if slices.ContainsFunc(order[urgent:], isUrgent) {
			t.Errorf("one of %d urgent lanes came after an idle one", urgent)
		}
	}
}

func TestAnUrgentLaneThatKeepsFailingStarvesNoOther(t *testing.T) {
	s := newScheduler()
	for range 100 {
		s.schedule(new(lane.Lane), overdue)
	}

	failing := new(lane.Lane)
	for range 30 {
		s.schedule(failing, overdue)
		s.pop(10, func(l *lane.Lane) bool { return l == failing })
	}

	if len(s.due) > 0 {
		t.Errorf("%d lanes still wait", len(s.due))
	}
}

func TestACrowdWaitsForTheUrgentLanesButNotForLong(t *testing.T) {
	const slack = 100 * time.Millisecond
	for _, c := range []struct {
		lanes, urgent int
		takes, waits  time.Duration // for the urgent lanes, and for the first of the others
	}{
		{lanes: 4000, urgent: 1, takes: 500 * time.Millisecond, waits: 500 * time.Millisecond},
		{lanes: maxRecovering + 1, urgent: 100, takes: 300 * time.Millisecond, waits: 300 * time.Millisecond},
		{lanes: 4000, urgent: 1, takes: time.Minute, waits: maxHeadStart},
		{lanes: 4000},
		{lanes: maxRecovering, urgent: 1, takes: time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newScheduler()
			urgent := map[*lane.Lane]bool{}
			for i := range c.lanes {
				l := new(lane.Lane)
				urgent[l] = i < c.urgent
				s.schedule(l, lane.Retry{})
			}

			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			var mu sync.Mutex
			var waits []time.Duration
			began := time.Now()
			s.run(ctx, func(l *lane.Lane) bool { return urgent[l] }, func(l *lane.Lane) {
				if urgent[l] {
					pause.For(ctx, c.takes)
					return
				}
				mu.Lock()
				defer mu.Unlock()
				waits = append(waits, time.Since(began))
			})

			if len(waits) != c.lanes-c.urgent {
				t.Fatalf("%+v: %d idle lanes recovered", c, len(waits))
			}
			if first := slices.Min(waits); first < c.waits || first > c.waits+slack {
				t.Errorf("%+v: the first idle lane waited %s", c, first)
			}
		})
	}
}
