package lane

import (
	"testing"
	"testing/synctest"
	"time"

	"mirrord/mirror/internal/claim"
)

func TestOnlyTimeSpentTryingInVainEndsAMovingLanesPatience(t *testing.T) {
	for name, c := range map[string]struct {
		between time.Duration
		step    int64
		givesUp bool
	}{
		"refused again and again": {between: 5 * time.Second, givesUp: true},
		"slowly delivering":       {between: 5 * time.Second, step: 1},
		"kept from the target":    {between: time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			var moving transfer
			began := time.Now()

			gaveUp := false
			for try := int64(0); try < 100 && !gaveUp; try++ {
				gaveUp = moving.stuckAt(try * c.step)
				time.Sleep(c.between)
			}

			if gaveUp != c.givesUp || time.Since(began) < transferPatience {
				t.Errorf("%s: gave up: %t, after %s", name, gaveUp, time.Since(began))
			}
		})
	}
}

func TestWhenASpoolsEndIsReached(t *testing.T) {
	end := SpoolEnd{lineage: 1, next: 50}
	at := func(lineage int, next int64) Checkpoint {
		return Checkpoint{Position: claim.Position{Lineage: lineage, Next: next}, Placed: true}
	}

	for name, c := range map[string]struct {
		end  SpoolEnd
		at   Checkpoint
		want bool
	}{
		"of an empty spool":     {want: true},
		"with no position":      {end: SpoolEnd{next: 1}},
		"just before it":        {end: end, at: at(1, 49)},
		"at it":                 {end: end, at: at(1, 50), want: true},
		"in an earlier lineage": {end: end, at: at(0, 900)},
		"in a later lineage":    {end: end, at: at(2, 0), want: true},
	} {
		if got := c.end.reachedBy(c.at); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
