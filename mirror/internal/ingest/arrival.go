package ingest

// When records reached the source, by our own clock. A producer's may be wrong, so a
// record's timestamp counts only within the span in which we saw its offset appear.

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"mirrord/internal/pause"
	"mirrord/spool"
)

const (
	arrivalsNote = "arrivals"
	maxArrivals  = 32 // a partition
	// sameMoment is in milliseconds, like the times below.
	sameMoment = 10
)

// arrival says that the offsets below End, back to the arrival before, were not
// there at From and were at At.
type arrival struct {
	Generation int   `json:"generation"`
	End        int64 `json:"end"`
	From       int64 `json:"from"`
	At         int64 `json:"at"`
}

// arrivals is the spool's note of what was undelivered when the source was last seen.
type arrivals struct {
	Seen       int64                `json:"seen"`
	Partitions map[string][]arrival `json:"partitions"`
	// Trailing has the partitions that were last seen well before that.
	Trailing map[string]int64 `json:"trailing,omitempty"`
}

// noteArrival takes in the source's end, before the view does. It needs p.mu.
func (p *Partition) noteArrival(end int64, now time.Time) {
	n := len(p.arrivals)
	if len(p.logs) == 0 || !p.view.Seen.IsZero() && end <= p.view.End {
		return
	}
	a := arrival{p.logs[len(p.logs)-1].Identity().Generation, end, now.UnixMilli(), now.UnixMilli()}
	if !p.view.Seen.IsZero() {
		a.From = p.view.Seen.UnixMilli()
	} else if p.recovered {
		a.From = p.seenBefore
	}
	switch same := n > 0 && p.arrivals[n-1].Generation == a.Generation; {
	case same && end <= p.arrivals[n-1].End:
	case same && a.At-p.arrivals[n-1].From < sameMoment:
		p.arrivals[n-1].End, p.arrivals[n-1].At = end, a.At
	default:
		p.arrivals = thin(append(p.arrivals, a))
	}
}

// thin merges the two arrivals whose span is the smallest part of their age.
func thin(all []arrival) []arrival {
	if len(all) <= maxArrivals {
		return all
	}
	now, best := all[len(all)-1].At, 0
	blur := func(i int) float64 {
		return float64(all[i+1].At-all[i].From)/float64(now-all[i+1].At+1) + 1e9*float64(all[i+1].Generation-all[i].Generation)
	}
	for i := range len(all) - 1 {
		if blur(i) < blur(best) {
			best = i
		}
	}
	all[best+1].From = all[best].From
	return slices.Delete(all, best, best+1)
}

// Span is the time within which a record reached the source.
type Span struct{ From, At int64 }

// Time is a record's timestamp, or the nearest time at which it can have arrived.
func (s Span) Time(timestamp int64) time.Time {
	if timestamp <= 0 {
		timestamp = s.At
	}
	return time.UnixMilli(min(max(timestamp, s.From), s.At))
}

// Arrival finds when an offset appeared.
func (p *Partition) Arrival(log *spool.Log, offset int64) Span {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range p.arrivals {
		if a.Generation == log.Identity().Generation && a.End > offset {
			return Span{a.From, a.At}
		}
	}
	if !p.view.Seen.IsZero() && log == p.logs[len(p.logs)-1] {
		return Span{time.Now().UnixMilli(), time.Now().UnixMilli()} // it has just been delivered
	}
	return Span{p.seenBefore, p.source.opened.UnixMilli()} // it came after the note was saved
}

// Unfetched is how long an offset that is not in the spool has waited. Its timestamp
// is not known, but is taken to follow that of the last batch fetched.
func (p *Partition) Unfetched(latest *spool.Log, offset int64) time.Duration {
	span := p.Arrival(latest, offset)
	return time.Since(span.Time(cmp.Or(p.newest.Load(), span.From)))
}

// keepArrivals saves the note while there is a backlog, so that lag outlives a restart.
func (s *Source) keepArrivals(ctx context.Context) {
	var saved []byte
	var savedAt time.Time
	for wait, running := 300*time.Millisecond, true; running; wait = min(2*wait, 5*time.Second) {
		running = pause.For(ctx, wait)
		note := s.currentArrivals()
		content, _ := json.Marshal(arrivals{Partitions: note.Partitions, Trailing: note.Trailing}) // numbers and names cannot fail
		if note.Seen == 0 || running && slices.Equal(content, saved) && time.Since(savedAt) < 30*time.Second {
			continue
		}
		if data, _ := json.Marshal(note); s.Spool.SaveNote(s.cluster.Name, arrivalsNote, data) == nil { // the sync reports a failing disk
			saved, savedAt = content, time.Now()
		}
	}
}

func (s *Source) currentArrivals() arrivals {
	note := arrivals{Partitions: map[string][]arrival{}, Trailing: map[string]int64{}}
	recent := time.Now().Add(-s.StaleAfter()).UnixMilli()
	for _, p := range s.Partitions() {
		// In a fleet, another daemon's partitions would fill the note.
		ours := p.fetching.Load() || slices.ContainsFunc(p.Logs(), func(l *spool.Log) bool { return l.Bytes() > 0 })
		p.mu.Lock()
		if len(p.arrivals) > 0 && ours {
			note.Partitions[p.String()] = slices.Clone(p.arrivals)
		}
		if seen := max(p.seenBefore, p.view.Seen.UnixMilli()); seen < recent {
			note.Trailing[p.String()] = seen
		} else {
			note.Seen = max(note.Seen, seen)
		}
		p.mu.Unlock()
	}
	return note
}

// Headroom is how long the source will keep the first offset that is not fetched. It
// reports false if nothing is known to remove it.
func (p *Partition) Headroom(fetched int64, waited time.Duration) (left time.Duration, bounded bool) {
	v := p.View()
	if retention := p.Policy().SourceRetention; retention > 0 {
		if newest := p.newest.Load(); waited > 5*time.Second && newest > 0 && fetched < v.FirstEnd {
			waited = max(waited, time.Since(time.UnixMilli(newest))) // retention does go by timestamps
		}
		left, bounded = max(0, retention-waited), true
	}
	if removed := v.Start - v.FirstStart; removed > 0 && fetched < v.Stable {
		pace := time.Duration(min(float64(time.Since(p.source.opened))*float64(max(0, fetched-v.Start))/float64(removed), 1<<62))
		if !bounded || pace < left {
			left, bounded = pace, true
		}
	}
	return left, bounded
}
