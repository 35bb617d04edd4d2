package pause

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhatEndsAWait(t *testing.T) {
	tests := []struct {
		name    string
		raises  int
		timeout time.Duration
		took    time.Duration // for two waits of a minute
		want    bool
	}{
		{name: "the time", timeout: time.Hour, took: 2 * time.Minute, want: true},
		{name: "raises, which merge", raises: 3, timeout: time.Hour, took: time.Minute, want: true},
		{name: "the context", timeout: time.Second, took: time.Second},
	}
	for _, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), test.timeout)
			defer cancel()
			s := NewSignal()
			for range test.raises {
				s.Raise()
			}

			began := time.Now()
			s.Wait(ctx, time.Minute)
			got := s.Wait(ctx, time.Minute)

			if took := time.Since(began); got != test.want || took != test.took {
				t.Errorf("%s: %t after %s, want %t after %s", test.name, got, took, test.want, test.took)
			}
		})
	}
}

func TestBackoffDoublesUpToASecondAndStartsAgain(t *testing.T) {
	var b Backoff
	for range 2 {
		for _, millis := range []int{10, 20, 40, 80, 160, 320, 640, 1000, 1000} {
			least := time.Duration(millis) * time.Millisecond
			got := b.Next()
			if got < least || got >= least+least/4 || b.Exhausted() != (least == time.Second) {
				t.Errorf("%s, exhausted %t; want %s and up to a quarter more", got, b.Exhausted(), least)
			}
		}
		b.Reset()
	}
}

func TestPaceHoldsToItsRate(t *testing.T) {
	tests := []struct {
		name  string
		rate  int64
		sends []int
		took  time.Duration
	}{
		{name: "no limit", sends: []int{1 << 30}},
		{name: "within the credit", rate: 1000, sends: []int{50, 50}},
		{name: "steady", rate: 1000, sends: []int{500, 500, 500}, took: 1500*time.Millisecond - paceCredit},
		{name: "more than a second's worth at once", rate: 1000, sends: []int{60_000}, took: time.Minute - paceCredit},
	}
	for _, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			pace := Pace{Rate: test.rate}
			began := time.Now()
			for _, bytes := range test.sends {
				if err := pace.Wait(t.Context(), bytes); err != nil {
					t.Fatal(err)
				}
			}

			if took := time.Since(began); took != test.took {
				t.Errorf("%s: took %s, want %s", test.name, took, test.took)
			}
		})
	}
}
