package lag

// One lane's status.

import (
	"errors"
	"fmt"
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/lane"
	"mirrord/spool"
	"mirrord/spool/batch"
)

// Bare is a lane's status with nothing but its names.
func Bare(l *lane.Lane, target string) status.Lane {
	return status.Lane{Source: l.Mirror.Source, Target: target, Topic: l.From.Topic, Partition: l.From.Partition, TargetTopic: l.To.Topic}
}

func (t *Tracker) status(l *tracked) status.Lane {
	snapshot := l.Snapshot()
	s := Bare(l.Lane, t.TargetName)
	s.Condition = snapshot.Condition
	if snapshot.Phase == lane.OwnedElsewhere {
		s.Remote = true
		s.Unattended = true
		if told := t.Remote(l.Lane); told != nil {
			s = *told
		}
		s.FormerRecords = snapshot.Records
		s.FormerBytes = snapshot.Bytes
		return s
	}

	l.mu.Lock()
	rates := l.rates
	l.mu.Unlock()

	s.Daemon = t.Daemon
	s.Incidents = snapshot.Incidents
	s.Losses = snapshot.Losses
	s.Figures = status.Figures{
		DeliveredRecords: snapshot.Records,
		DeliveredBytes:   snapshot.Bytes,
		LostRecords:      snapshot.Lost,
		RepeatedRecords:  snapshot.Repeated,
		RecordsPerSecond: rates.recordRate,
		BytesPerSecond:   rates.byteRate,
	}

	source := l.partition.View()
	if s.State == status.Running {
		s.Condition = t.upstream(s.Condition, source)
	}
	logs := l.partition.Logs()
	if len(logs) == 0 {
		return s
	}

	at, next, placed := locate(logs, snapshot.Need())
	if placed {
		s.NextOffset = &next
	}
	t.addLag(l, &s.Figures, source, logs[at:], next)
	s.CatchUpSeconds = rates.catchUp(&s)

	deletedAndDrained := errors.Is(source.LastError, ingest.ErrTopicGone) && *s.DrainLagRecords == 0
	reached := !source.Seen.IsZero() && next >= source.FirstEnd || deletedAndDrained
	delivering := snapshot.State == status.Running || snapshot.State == status.Fenced
	s.Done = snapshot.Verified && at == len(logs)-1 && reached && delivering
	return s
}

// upstream shows a problem before the spool, on a running lane that has none of its own.
func (t *Tracker) upstream(running status.Condition, source ingest.View) status.Condition {
	err := source.LastError
	c := status.Condition{State: status.Waiting, Since: source.Since}
	if err != nil {
		c.Cause = err.Error()
	}

	targetErr := t.targetErr.Load()
	switch {
	case errors.Is(err, spool.ErrFull):
		c.Cause = "the spool is full, so fetching is paused until the slowest target catches up"
		c.Remedy = "fix the target that is behind, or raise spool.max_bytes"
	case errors.Is(err, batch.ErrTooLarge):
		c.State = status.Blocked
		c.Remedy = "raise memory, or set compression: keep for the topic"
	case kafka.Is(err, kafka.ErrTopicAuthorizationFailed) || kafka.Refusal(err) != nil:
		c.State = status.Blocked
		c.Remedy = "correct the ACLs or the credentials on the source"
	case err != nil:
		c.Remedy = "check the source and the spool's disk"
	case source.Stable < source.End && time.Since(source.StableSince) > noteworthy:
		c.Since = source.StableSince
		c.Cause = fmt.Sprintf("an open transaction on the source holds back the offsets from %d on", source.Stable)
		c.Remedy = "commit or abort it; `kafka-transactions find-hanging` names its producer"
	case targetErr != nil && *targetErr != nil:
		c = running
		c.Cause = "idle, but the target's last check failed: " + (*targetErr).Error()
		c.Remedy = "check the target"
	default:
		c = running
	}
	return c
}
