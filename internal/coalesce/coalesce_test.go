package coalesce

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallersShareTheFirstRunThatBeginsAfterThem(t *testing.T) {
	const runTime = 10 * time.Second
	tests := []struct {
		name     string
		arrivals []int // in seconds, and also the callers' items
		want     [][]int
	}{
		{name: "far apart", arrivals: []int{0, 20}, want: [][]int{{0}, {20}}},
		{name: "during one run", arrivals: []int{0, 1, 2}, want: [][]int{{0}, {1, 2}, {1, 2}}},
		{name: "during two runs", arrivals: []int{0, 1, 11, 12}, want: [][]int{{0}, {1}, {11, 12}, {11, 12}}},
	}
	for _, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			b := NewBatch(func(_ context.Context, items []int) []int {
				time.Sleep(runTime)
				return items
			})

			var wg sync.WaitGroup
			for i, at := range test.arrivals {
				wg.Go(func() {
					time.Sleep(time.Duration(at) * time.Second)
					got, err := b.Do(t.Context(), at)
					if err != nil || !slices.Equal(got, test.want[i]) {
						t.Errorf("%s: caller %d got %v, %v; want %v", test.name, i, got, err, test.want[i])
					}
				})
			}
			wg.Wait()
		})
	}
}

func TestACallerThatGivesUpLeavesTheRunAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outcome := errors.New("the run's outcome")
		call := NewCall(func(context.Context) error {
			time.Sleep(time.Minute)
			return outcome
		})

		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() {
			if err := call.Do(t.Context()); !errors.Is(err, outcome) {
				t.Errorf("the first caller got %v", err)
			}
		})
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := call.Do(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the caller that gave up got %v", err)
		}
	})
}
