package lane

import (
	"testing"
	"testing/synctest"
	"time"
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
