package drain

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"mirrord/internal/clusters"
	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
	"mirrord/spool/batch"
)

// age remembers the timestamp of the first undelivered record at one position.
type age struct {
	log         *spool.Log
	next, stamp int64
}

// maxLosses bounds the losses that a lane shows.
const maxLosses = 10

// Status reports on every lane.
func (k *Link) Status() []status.Lane { return statusOf([]status.Lane{}, k.allLanes()) }

// statusOf reuses the memory of an earlier report.
func statusOf(report []status.Lane, lanes []*lane) []status.Lane {
	report = slices.Grow(report[:0], len(lanes))
	for _, l := range lanes {
		report = append(report, l.status())
	}
	return report
}

// Cluster reports on the target.
func (k *Link) Cluster() status.Cluster { return clusters.Status(k.cluster) }

func (l *lane) bareStatus() status.Lane {
	s := status.Lane{Source: l.mirror.Source, Target: l.link.Target.Name, Topic: l.source.Topic, Partition: l.source.Partition, TargetTopic: l.target.Topic}
	if l.link.fleet != nil {
		s.Daemon = l.link.fleet.Name
	}
	return s
}

func (l *lane) status() status.Lane {
	s := l.bareStatus()
	l.mu.Lock()
	v := l.view
	if s.Condition = v.Condition; v.dormant {
		l.mu.Unlock()
		s.Daemon, s.Remote, s.Unattended = "", true, true
		if v.remote != nil {
			s = *v.remote
		}
		s.FormerRecords, s.FormerBytes = v.records, v.bytes
		return s
	}
	s.Incidents, s.Losses = maps.Clone(v.incidents), v.Losses
	s.Figures = status.Figures{
		DeliveredRecords: v.records, DeliveredBytes: v.bytes, LostRecords: v.Lost, RepeatedRecords: v.Repeated,
		RecordsPerSecond: v.trend.recordRate, BytesPerSecond: v.trend.byteRate,
	}
	need := need(v.Position)
	l.mu.Unlock()
	source, logs := l.source.View(), l.source.Logs()
	l.addUpstream(&s.Condition, source)
	if len(logs) == 0 {
		return s
	}
	at, next, placed := place(logs, need)
	if placed {
		s.NextOffset = &next
	}
	spooled := l.addLag(&s.Figures, source, logs[at:], next)
	s.CatchUpSeconds = v.trend.catchUp(&s)
	reached := !source.Seen.IsZero() && next >= source.FirstEnd || errors.Is(source.LastError, ingest.ErrTopicGone) && spooled == 0
	s.Done = v.verified && at == len(logs)-1 && reached && (v.State == status.Running || v.State == status.Fenced)
	return s
}

// addLag fills in the lag from next on, and gives the part that is spooled.
func (l *lane) addLag(f *status.Figures, source ingest.View, logs []*spool.Log, next int64) int64 {
	var known struct { // one allocation
		spooled, unfetched, total  int64
		drain, ingest, lag, margin float64
	}
	k, latest := &known, logs[len(logs)-1]
	k.spooled, k.total = backlog(logs, next, source.End)
	if f.DrainLagRecords, f.DrainLagSeconds = &k.spooled, &k.drain; k.spooled > 0 {
		for _, end := logs[0].Range(); next >= end && len(logs) > 1; _, end = logs[0].Range() {
			logs, next = logs[1:], logs[1].Identity().Fork
		}
		k.drain = l.waited(logs[0], next).Seconds()
		f.LagSeconds = &k.drain
	}
	refused := kafka.Is(source.LastError, sarama.ErrTopicAuthorizationFailed)
	if k.unfetched = k.total - k.spooled; time.Since(source.Seen) > l.link.Source.StaleAfter() ||
		errors.Is(source.LastError, ingest.ErrTopicGone) || refused && k.unfetched == 0 || l.link.Source.Contact().Err != nil {
		return k.spooled
	}
	var waited time.Duration
	if k.unfetched > 0 {
		waited = l.source.Unfetched(latest, source.End-k.unfetched)
	}
	k.ingest, k.lag = waited.Seconds(), max(k.drain, waited.Seconds())
	f.LagRecords, f.LagSeconds, f.IngestLagRecords, f.IngestLagSeconds = &k.total, &k.lag, &k.unfetched, &k.ingest
	if left, bounded := l.source.Headroom(source.End-k.unfetched, waited); bounded {
		k.margin, f.RetentionSeconds = left.Seconds(), &k.margin
	}
	return k.spooled
}

// place finds a position among the generations. A lane without one is at the start.
func place(logs []*spool.Log, p ingest.Need) (at int, next int64, placed bool) {
	if at, need := ingest.Locate(logs, ingest.Need{Log: p.Log, TopicID: p.TopicID}); p.Next >= 0 && need.Next >= 0 {
		return at, p.Next, true
	}
	next, _ = logs[0].Range()
	return 0, next, false
}

// backlog counts the offsets from next on, up to the spool's end and the source's.
func backlog(logs []*spool.Log, next, sourceEnd int64) (spooled, total int64) {
	for i, log := range logs {
		if i > 0 {
			next = log.Identity().Fork
		}
		_, end := log.Range()
		spooled += max(0, end-next)
		total = spooled + max(0, sourceEnd-max(end, next))
	}
	return spooled, total
}

// waited is how long ago the record at next reached the source. Its timestamp is read
// only where that could make a difference.
func (l *lane) waited(log *spool.Log, next int64) time.Duration {
	span, a := l.source.Arrival(log, next), l.snapshot().age
	if span.At-span.From < max(1000, (time.Now().UnixMilli()-span.At)/20) {
		return time.Since(span.Time(0))
	}
	if a.log != log || a.next != next {
		if header, _ := log.NewReader().Peek(next); header != nil {
			a = age{log, next, header.MaxTimestamp()}
		} else {
			a = age{}
		}
		l.mu.Lock()
		l.view.age = a
		l.mu.Unlock()
	}
	return time.Since(span.Time(a.stamp))
}

// addUpstream shows trouble before the spool, on a lane that has none of its own.
func (l *lane) addUpstream(c *status.Condition, source ingest.View) {
	if c.State != status.Running {
		return
	}
	err := l.link.unreachable.Load()
	switch {
	case errors.Is(source.LastError, spool.ErrFull):
		*c = status.Condition{State: status.Waiting, Since: source.Since, Cause: "the spool is full, so ingest is paused until the slowest target catches up",
			Remedy: "mend the target that is behind, or raise spool.max_bytes"}
	case errors.Is(source.LastError, batch.ErrTooLarge):
		*c = status.Condition{State: status.Blocked, Since: source.Since, Cause: source.LastError.Error(), Remedy: "raise memory, or set compression: keep for the topic"}
	case kafka.Is(source.LastError, sarama.ErrTopicAuthorizationFailed) || kafka.Refusal(source.LastError) != nil:
		*c = status.Condition{State: status.Blocked, Since: source.Since, Cause: source.LastError.Error(), Remedy: "correct the rights or the credentials on the source"}
	case source.LastError != nil:
		*c = status.Condition{State: status.Waiting, Since: source.Since, Cause: source.LastError.Error(), Remedy: "check the source and the spool's disk"}
	case source.Stable < source.End && time.Since(source.StableSince) > noteworthy:
		*c = status.Condition{State: status.Waiting, Since: source.StableSince, Remedy: "commit or abort it; `kafka-transactions find-hanging` names its producer",
			Cause: fmt.Sprintf("an open transaction on the source holds back the offsets from %d on", source.Stable)}
	case err != nil && *err != nil:
		c.Cause, c.Remedy = "idle, but the target's last check failed: "+(*err).Error(), "check the target"
	}
}

// report logs and counts an incident that has been recorded.
func (l *lane) report(incident state.Incident) {
	l.mu.Lock()
	if l.view.incidents == nil {
		l.view.incidents = map[string]int64{}
	}
	l.view.incidents[string(incident.Kind)]++
	l.view.Losses = withLosses(l.view.Losses, incident)
	l.mu.Unlock()
	level := slog.LevelError
	if !incident.Kind.Harmful() {
		level = slog.LevelWarn
	}
	l.logger().Log(context.Background(), level, incident.Kind.Describe(), "incident", incident.Kind,
		"from", incident.From, "before", incident.To, "lost", incident.Lost, "repeated", incident.Repeated)
}

// withLosses gives a new list, since others may be reading the old one.
func withLosses(losses []status.Loss, incidents ...state.Incident) []status.Loss {
	for _, i := range incidents {
		loss := status.Loss{Kind: string(i.Kind), Time: i.Time, From: i.From, To: i.To, Lost: i.Lost, Repeated: i.Repeated}
		if (i.Kind.Harmful() || i.Lost > 0) && !slices.ContainsFunc(losses, func(l status.Loss) bool { return l.Time.Equal(i.Time) && l.Kind == loss.Kind }) {
			losses = append(slices.Clone(losses[max(0, len(losses)+1-maxLosses):]), loss)
		}
	}
	return losses
}
