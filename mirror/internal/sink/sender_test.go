package sink

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/policy"
	"mirrord/mirror/internal/reader"
)

func setWithBuffers(ctx context.Context, buffers int64) *Set {
	set := NewSet(ctx, Options{})
	set.bulkBuffers = memory.NewBudget(buffers * reader.BufferBytes)
	set.quietBuffers = memory.NewBudget(buffers * reader.BufferBytes)
	return set
}

// hoard borrows a pool's buffers without giving any back, and counts those that it gets.
func hoard(ctx context.Context, set *Set, at kafka.Pool, brokers int) int64 {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	for got := int64(0); ; got++ {
		if _, _, err := set.poolOf(at).borrow(ctx, brokers); err != nil {
			return got
		}
	}
}

func TestAStalledBrokerLeavesBuffersForTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		for _, buffers := range []int64{2, 3, 12} {
			for _, bulk := range []bool{true, false} {
				stalled := kafka.Pool{Broker: 1, Bulk: bulk}
				set := setWithBuffers(ctx, buffers)
				for _, at := range []kafka.Pool{stalled, {Broker: 2, Bulk: bulk}, {Broker: 1, Bulk: !bulk}} {
					if hoard(ctx, set, at, 3) == 0 {
						t.Errorf("of %d buffers, %+v left %+v none", buffers, stalled, at)
					}
				}

				if got := hoard(ctx, setWithBuffers(ctx, buffers), stalled, 1); got != buffers {
					t.Errorf("the only broker got %d of %d buffers", got, buffers)
				}
			}
		}
	})
}

func TestLanesThatWaitForBandwidthCostABoundedNumberOfVisits(t *testing.T) {
	const (
		rate       = 10 << 20
		batchBytes = 1 << 10
	)
	for _, count := range []int{1, 100, 5000} {
		synctest.Test(t, func(t *testing.T) {
			spec := &lane.Spec{Mirror: &config.Mirror{MaxBandwidth: rate}, Policy: &policy.Policy{}}
			set := NewSet(t.Context(), Options{Mirrors: []*config.Mirror{spec.Mirror}})
			s := newSender(set, kafka.Pool{}, nil)
			for range count {
				s.lanes.add(new(lane.Delivery))
			}

			var visits, sent int
			for began := time.Now(); time.Since(began) < time.Second; {
				for s.lanes.waiting() > 0 {
					d := s.lanes.pop()
					visits++
					if s.hasBandwidth(d, spec) {
						sent += batchBytes
						set.bandwidth.spend(spec, batchBytes, false, 0)
						s.lanes.push(d)
					}
				}
				time.Sleep(time.Until(s.deferred.resumeAt))
				s.deferred.resume(s.lanes)
			}

			if visits > 150_000 || sent < rate*9/10 || sent > rate*12/10 {
				t.Errorf("in a second, %d lanes had %d visits and sent %d bytes", count, visits, sent)
			}
		})
	}
}
