package lag

import (
	"math"
	"time"

	"mirrord/internal/status"
)

// smoothing is the time over which a rate forgets.
const smoothing = 20 * time.Second

// rates is a lane's figures at its last sample, and how fast they change a second.
type rates struct {
	at             time.Time
	records, bytes int64
	lag            *int64

	recordRate, byteRate float64
	closingRate          float64 // of the lag
}

func (r *rates) sample(f *status.Figures, now time.Time) {
	if !r.at.IsZero() {
		elapsed := now.Sub(r.at)
		r.recordRate = blend(r.recordRate, f.DeliveredRecords-r.records, elapsed)
		r.byteRate = blend(r.byteRate, f.DeliveredBytes-r.bytes, elapsed)
		if r.lag != nil && f.LagRecords != nil {
			r.closingRate = blend(r.closingRate, *r.lag-*f.LagRecords, elapsed)
		}
	}

	r.at = now
	r.records = f.DeliveredRecords
	r.bytes = f.DeliveredBytes
	r.lag = f.LagRecords
}

// blend is a moving average that starts at its first value, and comes to rest at zero.
func blend(rate float64, change int64, elapsed time.Duration) float64 {
	weight := 1 - math.Exp(-elapsed.Seconds()/smoothing.Seconds())
	if rate == 0 {
		weight = 1
	}

	rate += weight * (float64(change)/elapsed.Seconds() - rate)
	if math.Abs(rate) < 1e-3 {
		return 0
	}
	return rate
}

// catchUp is how long the lag will take to go, or nil if it is not going.
func (r *rates) catchUp(s *status.Lane) *float64 {
	running := s.State == status.Running
	switch {
	case s.LagRecords == nil || s.LagSeconds == nil:
		return nil
	case *s.LagRecords == 0 || *s.LagSeconds < 2 && running:
		return s.LagSeconds
	case r.closingRate > 0 && running:
		return new(float64(*s.LagRecords) / r.closingRate)
	default:
		return nil
	}
}
