package drain

// Rates, and what they promise.

import (
	"math"
	"slices"
	"time"

	"mirrord/internal/status"
)

const (
	// smoothing is the time over which a rate forgets.
	smoothing     = 20 * time.Second
	historyPoints = 360
)

// trend is a lane's figures at its last sample, and their rates a second.
type trend struct {
	at                            time.Time
	records, bytes                int64
	lag                           *int64
	recordRate, byteRate, closing float64
}

func (l *lane) sample(s status.Lane, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := &l.view.trend
	if elapsed := now.Sub(t.at).Seconds(); !t.at.IsZero() {
		blend := func(rate *float64, change int64) {
			weight := 1 - math.Exp(-elapsed/smoothing.Seconds())
			if *rate == 0 {
				weight = 1
			}
			if *rate += weight * (float64(change)/elapsed - *rate); math.Abs(*rate) < 1e-3 {
				*rate = 0
			}
		}
		blend(&t.recordRate, s.DeliveredRecords-t.records)
		blend(&t.byteRate, s.DeliveredBytes-t.bytes)
		if t.lag != nil && s.LagRecords != nil {
			blend(&t.closing, *t.lag-*s.LagRecords)
		}
	}
	t.at, t.records, t.bytes, t.lag = now, s.DeliveredRecords, s.DeliveredBytes, s.LagRecords
}

// catchUp is how long the lag will take to go, or nil if it is not going.
func (t trend) catchUp(s *status.Lane) *float64 {
	switch {
	case s.LagRecords == nil || s.LagSeconds == nil:
		return nil
	case *s.LagRecords == 0 || *s.LagSeconds < 2 && s.State == status.Running:
		return s.LagSeconds
	case t.closing > 0 && s.State == status.Running:
		return new(float64(*s.LagRecords) / t.closing)
	}
	return nil
}

// record samples every lane, and adds a point to the link's history.
func (k *Link) record(lanes []*lane, statuses []status.Lane) {
	now, total := time.Now(), status.NoFigures()
	for i, l := range lanes {
		if !statuses[i].Remote {
			l.sample(statuses[i], now)
		}
		total.Add(statuses[i].Figures)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	point := status.Point{Time: now.UnixMilli(), LagRecords: total.LagRecords, LagSeconds: total.LagSeconds, RecordsPerSecond: total.RecordsPerSecond}
	k.history = append(k.history[max(0, len(k.history)+1-historyPoints):], point)
}

// History gives the link's recent lag and throughput.
func (k *Link) History() status.History {
	k.mu.Lock()
	defer k.mu.Unlock()
	return status.History{Source: k.Source.Kafka().Name, Target: k.Target.Name, Points: slices.Clone(k.history)}
}
