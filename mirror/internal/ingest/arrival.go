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
	seen := !p.view.Seen.IsZero()
	if len(p.logs) == 0 || seen && end <= p.view.End {
		return
	}

	latest := p.logs[len(p.logs)-1]
	a := arrival{Generation: latest.Identity().Generation, End: end, From: now.UnixMilli(), At: now.UnixMilli()}
	if seen {
		a.From = p.view.Seen.UnixMilli()
	} else if p.recovered {
		a.From = p.seenBefore
	}

	if n := len(p.arrivals); n > 0 && p.arrivals[n-1].Generation == a.Generation {
		last := &p.arrivals[n-1]
		if end <= last.End {
			return
		}
		if a.At-last.From < sameMoment {
			last.End = end
			last.At = a.At
			return
		}
	}
	p.arrivals = thin(append(p.arrivals, a))
}

// thin merges the two arrivals whose span is the smallest part of their age.
func thin(all []arrival) []arrival {
	if len(all) <= maxArrivals {
		return all
	}

	// Arrivals of different generations are merged last of all.
	now := all[len(all)-1].At
	cost := func(i int) float64 {
		return float64(all[i+1].At-all[i].From)/float64(now-all[i+1].At+1) + 1e9*float64(all[i+1].Generation-all[i].Generation)
	}

	best := 0
	for i := range len(all) - 1 {
		if cost(i) < cost(best) {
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
			return Span{From: a.From, At: a.At}
		}
	}

	if !p.view.Seen.IsZero() && log == p.logs[len(p.logs)-1] {
		now := time.Now().UnixMilli()
		return Span{From: now, At: now} // it has just been delivered
	}
	return Span{From: p.seenBefore, At: p.source.opened.UnixMilli()} // it came after the note was saved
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
	wait := 300 * time.Millisecond

	// The round in which ctx ends still saves.
	for running := true; running; {
		running = pause.For(ctx, wait)
		wait = min(2*wait, 5*time.Second)

		// Seen changes all the time, so it alone is no reason to write. Numbers and names
		// cannot fail to marshal.
		note := s.currentArrivals()
		content, _ := json.Marshal(arrivals{Partitions: note.Partitions, Trailing: note.Trailing})
		current := slices.Equal(content, saved) && time.Since(savedAt) < 30*time.Second
		if note.Seen == 0 || running && current {
			continue
		}

		data, _ := json.Marshal(note)
		if err := s.Spool.SaveNote(s.cluster.Name, arrivalsNote, data); err != nil {
			continue // the spool's sync reports a failing disk
		}
		saved = content
		savedAt = time.Now()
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

// Headroom is how long the source will keep the first offset that is not fetched, be that a
// tombstone. It reports false if nothing is known to remove it.
func (p *Partition) Headroom(fetched int64, waited time.Duration) (left time.Duration, bounded bool) {
	left, bounded = p.retentionHeadroom(fetched, waited)
	if retention := p.Policy().TombstoneRetention; retention != nil && (!bounded || *retention-waited < left) {
		return max(0, *retention-waited), true
	}
	return left, bounded
}

func (p *Partition) retentionHeadroom(fetched int64, waited time.Duration) (left time.Duration, bounded bool) {
	v := p.View()
	if retention := p.Policy().SourceRetention; retention > 0 {
		newest := p.newest.Load()
		if waited > 5*time.Second && newest > 0 && fetched < v.FirstEnd {
			waited = max(waited, time.Since(time.UnixMilli(newest))) // retention does go by timestamps
		}
		left = max(0, retention-waited)
		bounded = true
	}

	// Retention by size shows only in how fast the log's start has moved.
	removed := v.Start - v.FirstStart
	if removed <= 0 || fetched >= v.Stable {
		return left, bounded
	}
	ahead := max(0, fetched-v.Start)
	elapsed := time.Since(p.source.opened)
	overtakenIn := time.Duration(min(float64(elapsed)*float64(ahead)/float64(removed), 1<<62))
	if bounded {
		return min(left, overtakenIn), true
	}
	return overtakenIn, true
}

// readArrivals gives none if the note cannot be read. The backlog's age then goes by its timestamps.
func readArrivals(opt Options) arrivals {
	data, _ := opt.Spool.Note(opt.Cluster.Name, arrivalsNote)

	var saved arrivals
	if err := json.Unmarshal(data, &saved); err != nil {
		return arrivals{}
	}
	return saved
}
