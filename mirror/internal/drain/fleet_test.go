package drain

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
		"refused again and again": {5 * time.Second, 0, true},
		"slowly delivering":       {5 * time.Second, 1, false},
		"kept from the target":    {time.Hour, 0, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, gaveUp, began := new(giving), false, time.Now()
			for try := int64(0); try < 100 && !gaveUp; try++ {
				gaveUp = g.stuckAt(try * c.step)
				time.Sleep(c.between)
			}
			if gaveUp != c.givesUp || time.Since(began) < givePatience {
				t.Errorf("%s: gave up: %t, after %s", name, gaveUp, time.Since(began))
			}
		})
	}
}
