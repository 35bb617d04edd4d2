package sink

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"mirrord/config"
	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/policy"
)

func specWithPriority(m *config.Mirror, priority int) *lane.Spec {
	return &lane.Spec{Mirror: m, Policy: &policy.Policy{Class: config.Class{Priority: priority}}}
}

func TestALowerPriorityGetsItsPartOfABacklogsBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &config.Mirror{}
		b := newBandwidth([]*config.Mirror{m})
		high := specWithPriority(m, 5)
		low := specWithPriority(m, 0)

		b.spend(high, 1000*priorityRatio, true, 0)
		sent := 0
		for sent < 5000 && b.readyAt(low).IsZero() {
			b.spend(low, 100, true, 0)
			sent += 100
		}
		if sent != 1000 || !b.readyAt(high).IsZero() {
			t.Errorf("the lower priority sent %d bytes, and the higher waits until %s", sent, b.readyAt(high))
		}

		time.Sleep(pressure)
		b.spend(high, 1, false, 0)
		if !b.readyAt(low).IsZero() {
			t.Error("the lower priority waits for one that has no backlog")
		}
	})
}

func TestMaxBandwidthBindsOnlyItsOwnMirror(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limited := specWithPriority(&config.Mirror{MaxBandwidth: 1000}, 0)
		free := specWithPriority(&config.Mirror{}, 0)
		b := newBandwidth([]*config.Mirror{limited.Mirror, free.Mirror})

		b.spend(limited, 10_000, false, 0)
		b.spend(free, 10_000, false, 0)
		if wait := time.Until(b.readyAt(limited)); wait < 9*time.Second || wait > 10*time.Second {
			t.Errorf("ten seconds' bytes cost a wait of %s", wait)
		}
		if !b.readyAt(free).IsZero() {
			t.Error("the mirror without a limit waits")
		}
		if b.burst(limited) != 100 || b.burst(free) != math.MaxInt32 {
			t.Errorf("the bursts are %d and %d", b.burst(limited), b.burst(free))
		}
	})
}
