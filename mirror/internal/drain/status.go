package drain

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/IBM/sarama"

	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
	"mirrord/spool/batch"
)

// age remembers how old the first undelivered record at one position is.
type age struct {
	log   string
	next  int64
	since time.Time // when the lane was first seen to be behind there
	stamp int64     // the record's time, or 0 if it has not been read
}

// Status reports on every lane.
func (k *Link) Status() []status.Lane {
	lanes := k.allLanes()
	report := make([]status.Lane, len(lanes))
	for i, l := range lanes {
		report[i] = l.status()
	}
	return report
}

func (l *lane) status() status.Lane {
	l.mu.Lock()
	v := l.view
	s := status.Lane{
		Source: l.mirror.Source, Target: l.link.Target.Name, Topic: l.source.Topic, Partition: l.source.Partition,
		TargetTopic: l.target.Topic, Condition: v.Condition, DeliveredRecords: v.records, DeliveredBytes: v.bytes,
		LostRecords: v.Lost, RepeatedRecords: v.Repeated, Incidents: maps.Clone(v.incidents),
	}
	l.mu.Unlock()
	source, logs := l.source.View(), l.source.Logs()
	l.addUpstream(&s.Condition, source)
	if len(logs) == 0 {
		return s
	}
	at, next, placed := place(logs, l.cursor().Position)
	if placed {
		s.NextOffset = &next
	}
	spooled, total := backlog(logs[at:], next, source.End)
	gone := errors.Is(source.Trouble, ingest.ErrTopicGone)
	if fresh := time.Since(source.Seen) < 2*l.link.Source.Refresh+5*time.Second; fresh && !gone && l.link.Source.Contact().Err == nil {
		s.LagRecords = &total
	}
	switch {
	case spooled > 0 || s.LagRecords != nil && total > 0:
		s.LagSeconds = new(l.waited(logs[at], next).Seconds())
	case s.LagRecords != nil:
		s.LagSeconds = new(0.0)
	}
	reached := !source.Seen.IsZero() && next >= source.FirstEnd || gone && spooled == 0
	s.Done = v.verified && at == len(logs)-1 && reached && (v.State == status.Running || v.State == status.Fenced)
	return s
}

// place finds a position among the generations. A lane without one is at the start.
func place(logs []*spool.Log, p *state.Position) (at int, next int64, placed bool) {
	if p != nil {
		if at, need := ingest.Locate(logs, ingest.Need{Log: p.Log, TopicID: p.TopicID}); need.Next >= 0 {
			return at, p.Next, true
		}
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

// waited is the age of the first undelivered record: by its timestamp, which
// outlives restarts, but no less than we have seen it wait.
func (l *lane) waited(log *spool.Log, next int64) time.Duration {
	a := l.snapshot().age
	if id := log.Identity().ID; a.log != id || a.next != next {
		a = age{log: id, next: next, since: time.Now()}
	}
	if a.stamp == 0 {
		if header, _ := log.NewReader().Peek(next); header != nil {
			a.stamp = header.MaxTimestamp()
		}
	}
	l.mu.Lock()
	l.view.age = a
	l.mu.Unlock()
	if a.stamp <= 0 {
		return time.Since(a.since)
	}
	return max(time.Since(a.since), time.Since(time.UnixMilli(a.stamp)))
}

// addUpstream shows trouble before the spool, on a lane that has none of its own.
func (l *lane) addUpstream(c *status.Condition, source ingest.View) {
	if c.State != status.Running {
		return
	}
	err := l.link.unreachable.Load()
	switch {
	case errors.Is(source.Trouble, spool.ErrFull):
		*c = status.Condition{State: status.Waiting, Since: source.Since, Cause: "the spool is full, so ingest is paused until the slowest target catches up",
			Remedy: "mend the target that is behind, or raise spool.max_bytes"}
	case errors.Is(source.Trouble, batch.ErrTooLarge):
		*c = status.Condition{State: status.Blocked, Since: source.Since, Cause: source.Trouble.Error(), Remedy: "raise memory, or set compression: keep for the topic"}
	case kafka.Is(source.Trouble, sarama.ErrTopicAuthorizationFailed) || kafka.Refusal(source.Trouble) != nil:
		*c = status.Condition{State: status.Blocked, Since: source.Since, Cause: source.Trouble.Error(), Remedy: "correct the rights or the credentials on the source"}
	case source.Trouble != nil:
		*c = status.Condition{State: status.Waiting, Since: source.Since, Cause: source.Trouble.Error(), Remedy: "check the source and the spool's disk"}
	case source.Stable < source.End && time.Since(source.StableSince) > noteworthy:
		*c = status.Condition{State: status.Waiting, Since: source.StableSince, Remedy: "commit or abort it; `kafka-transactions find-hanging` names its producer",
			Cause: fmt.Sprintf("an open transaction on the source holds back the offsets from %d on", source.Stable)}
	case err != nil && *err != nil:
		c.Cause = "idle, but the target's last check failed: " + (*err).Error()
	}
}

// report logs and counts an incident that has been recorded.
func (l *lane) report(incident state.Incident) {
	l.mu.Lock()
	if l.view.incidents == nil {
		l.view.incidents = map[string]int64{}
	}
	l.view.incidents[string(incident.Kind)]++
	l.mu.Unlock()
	level := slog.LevelError
	if !incident.Kind.Harmful() {
		level = slog.LevelWarn
	}
	l.logger().Log(context.Background(), level, incident.Kind.Describe(), "incident", incident.Kind,
		"from", incident.From, "before", incident.To, "lost", incident.Lost, "repeated", incident.Repeated)
}
