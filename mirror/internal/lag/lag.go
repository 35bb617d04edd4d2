package lag

// How far behind a lane is, in records and in seconds.

import (
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/ingest"
	"mirrord/spool"
)

// oldestRecord remembers the timestamp of the first undelivered record at one position.
type oldestRecord struct {
	log             *spool.Log
	next, timestamp int64
}

// addLag fills in the lag from next on, which is in the first of logs. The part that is not
// spooled stays unknown unless the source has lately said where it ends.
func (t *Tracker) addLag(l *tracked, f *status.Figures, source ingest.View, logs []*spool.Log, next int64) {
	// One allocation for all the figures.
	known := new(struct {
		spooled, unfetched, total    int64
		drain, ingest, lag, headroom float64
	})
	known.spooled, known.total = ingest.Backlog(logs, next, source.End)
	known.unfetched = known.total - known.spooled

	f.DrainLagRecords = &known.spooled
	f.DrainLagSeconds = &known.drain
	if known.spooled > 0 {
		known.drain = l.waited(firstUndelivered(logs, next)).Seconds()
		f.LagSeconds = &known.drain
	}

	stale := time.Since(source.Seen) > t.Source.StaleAfter() || t.Source.Contact().Err != nil
	hidden := kafka.Is(source.LastError, kafka.ErrTopicAuthorizationFailed) && known.unfetched == 0
	if (stale || hidden || source.Gone()) && !source.Deleted {
		return
	}

	var waited time.Duration
	fetchedEnd := source.End - known.unfetched
	if known.unfetched > 0 {
		waited = l.partition.Unfetched(logs[len(logs)-1], fetchedEnd)
	}
	known.ingest = waited.Seconds()
	known.lag = max(known.drain, known.ingest)
	f.LagRecords = &known.total
	f.LagSeconds = &known.lag
	f.IngestLagRecords = &known.unfetched
	f.IngestLagSeconds = &known.ingest

	if left, bounded := l.partition.Headroom(fetchedEnd, waited); bounded && !source.Deleted {
		known.headroom = left.Seconds()
		f.RetentionSeconds = &known.headroom
	}
}

// firstUndelivered moves a position past the logs that have nothing after it.
func firstUndelivered(logs []*spool.Log, next int64) (*spool.Log, int64) {
	for len(logs) > 1 {
		if _, end := logs[0].Range(); next < end {
			break
		}
		logs = logs[1:]
		next = logs[0].Identity().Fork
	}
	return logs[0], next
}

// waited is how long ago the record at next reached the source. Its timestamp is read
// only where that could make a difference.
func (l *tracked) waited(log *spool.Log, next int64) time.Duration {
	span := l.partition.Arrival(log, next)
	age := time.Now().UnixMilli() - span.At
	if span.At-span.From < max(1000, age/20) {
		return time.Since(span.Time(0))
	}

	l.mu.Lock()
	oldest := l.oldest
	l.mu.Unlock()

	if oldest.log != log || oldest.next != next {
		oldest = oldestRecord{}
		if header, _ := log.NewReader().Peek(next); header != nil {
			oldest = oldestRecord{log: log, next: next, timestamp: header.MaxTimestamp()}
		}
		l.mu.Lock()
		l.oldest = oldest
		l.mu.Unlock()
	}
	return time.Since(span.Time(oldest.timestamp))
}
