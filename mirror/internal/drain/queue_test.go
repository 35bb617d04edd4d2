package drain

import (
	"slices"
	"testing"
	"time"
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
