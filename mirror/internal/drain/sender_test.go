package drain

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/policy"
)

func TestAStalledBrokerLeavesBuffersForTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// hoard gives a pool connections that keep their buffers, and counts those that get one.
		hoard := func(k *Link, at kafka.Pool, brokers int) (got int64) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			for ; ; got++ {
				s := newSender(k, at)
				k.senders[at] = append(k.senders[at], s)
				if _, _, err := s.borrow(ctx, brokers); err != nil {
					return got
				}
			}
		}
		for _, buffers := range []int64{2, 3, 12} {
			for _, bulk := range []bool{true, false} {
				link := func() *Link {
					return &Link{buffers: memory.NewBudget(buffers * benchBytes), quickBuffers: memory.NewBudget(buffers * benchBytes), senders: map[kafka.Pool][]*sender{}}
				}
				stalled, k := kafka.Pool{Broker: 1, Bulk: bulk}, link()
				if hoard(k, stalled, 3) == 0 || hoard(k, kafka.Pool{Broker: 2, Bulk: bulk}, 3) == 0 || hoard(k, kafka.Pool{Broker: 1, Bulk: !bulk}, 3) == 0 {
					t.Errorf("of %d buffers, %+v left another pool none", buffers, stalled)
				}
				if got := hoard(link(), stalled, 1); got != buffers {
					t.Errorf("the only broker got %d of %d buffers", got, buffers)
				}
			}
		}
	})
}

func TestLanesThatWaitForBandwidthCostABoundedNumberOfVisits(t *testing.T) {
	for _, count := range []int{1, 100, 5000} {
		synctest.Test(t, func(t *testing.T) {
			const rate, batchBytes = 10 << 20, 1 << 10
			m, pace := new(config.Mirror), &pause.Pace{Rate: rate}
			k := &Link{paces: map[*config.Mirror]*pause.Pace{m: pace}}
			s := &sender{link: k, line: newLine(), isPaced: map[*lane]bool{}}
			for range count {
				s.adopt(&lane{link: k, mirror: m, policy: new(policy.Policy)})
			}
			visits, sent := 0, 0
			for began := time.Now(); time.Since(began) < time.Second; s.unpace() {
				for l := s.pop(); l != nil; l = s.pop() {
					if visits++; s.mayGo(l) {
						sent += batchBytes
						pace.Spend(batchBytes)
						s.push(l)
					}
				}
				time.Sleep(time.Until(s.resumeAt))
			}
			if visits > 150_000 || sent < rate*9/10 || sent > rate*12/10 {
				t.Errorf("in a second, %d lanes had %d visits and sent %d bytes", count, visits, sent)
			}
		})
	}
}
