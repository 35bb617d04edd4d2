package lag

// What a lane cannot see itself, because it is idle or waits for an answer.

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

// slowStart is how long a lane may be starting before that needs a cause.
const slowStart = 10 * time.Second

// starvedAfter is how long the source may send none of the records that it has, before that needs a cause.
const starvedAfter = 20 * time.Second

// surroundings is what is known of a lane's two clusters. Each error is nil while all is well.
type surroundings struct {
	source ingest.View
	// targetDown is a target that does not answer, and targetErr one that fails its checks.
	targetDown, targetErr error
	targetSeen            time.Time
	targetThrottles       error
}

func (t *Tracker) surroundings(l *tracked) surroundings {
	around := surroundings{
		source:          l.partition.View(),
		targetDown:      t.Target.Down(),
		targetSeen:      t.Target.Metadata().Taken,
		targetThrottles: t.Target.Throttled(),
	}
	if checked := t.targetErr.Load(); checked != nil {
		around.targetErr = *checked
	}
	if down := t.Source.Contact().Err; down != nil && around.source.LastError == nil {
		around.source.LastError = down
		around.source.Since = t.Source.Kafka().Metadata().Taken
	}
	return around
}

// explain gives the condition that an operator sees, for the one that a lane has itself.
func (s *surroundings) explain(own status.Condition) status.Condition {
	switch own.State {
	case status.Starting:
		own = s.explainStart(own)
	case status.Running:
		own = s.explainRunning(own)
	default:
	}

	if own.Remedy == lane.CheckTheTarget && errors.Is(s.source.LastError, spool.ErrFull) {
		own.Remedy = "check the target; the spool is full, so only the source holds the newer records"
	}
	return own
}

func (s *surroundings) explainStart(c status.Condition) status.Condition {
	switch {
	case time.Since(c.Since) < slowStart:
	case s.targetThrottles != nil:
		c.Cause = "the start is slow: " + s.targetThrottles.Error()
		c.Remedy = "raise that client id's consumer_byte_rate and producer_byte_rate, or wait"
	case s.targetDown != nil:
		c.Cause = "the start waits for the target: " + s.targetDown.Error()
		c.Remedy = lane.CheckTheTarget
	default:
		c.Cause = "the start is slow: the target has yet to create the topic, serve its state topic or write a fence"
		c.Remedy = "wait, or look at the target's load and at its transaction coordinator"
	}
	return c
}

func (s *surroundings) explainRunning(running status.Condition) status.Condition {
	if s.targetDown != nil {
		return status.Condition{State: status.Retrying, Since: s.targetSeen, Cause: s.targetDown.Error(), Remedy: lane.CheckTheTarget}
	}

	err := s.source.LastError
	c := status.Condition{State: status.Waiting, Since: s.source.Since}
	if err != nil {
		c.Cause = err.Error()
	}

	switch {
	case errors.Is(err, spool.ErrFull):
		c.Cause = "the spool is full, so fetching is paused until the slowest target catches up"
		c.Remedy = "fix the target that is behind, or raise spool.max_bytes"
	case errors.Is(err, batch.ErrTooLarge):
		c.State = status.Blocked
		c.Remedy = "raise memory, or set compression: keep for the topic"
	case kafka.Is(err, kafka.ErrTopicAuthorizationFailed) || kafka.Refusal(err) != nil:
		c.State = status.Blocked
		c.Remedy = "correct the ACLs or the credentials on the source or, if the topic was deleted with its ACLs, run `mirrord lane forget`"
	case errors.Is(err, ingest.ErrTopicGone):
		c.Remedy = lane.RetiresByItself
	case err != nil:
		c.Remedy = "check the source and the spool's disk"
	case s.source.Stable < s.source.End && time.Since(s.source.StableSince) > noteworthy:
		c.Since = s.source.StableSince
		c.Cause = fmt.Sprintf("an open transaction on the source holds back the offsets from %d on", s.source.Stable)
		c.Remedy = "commit or abort it; `kafka-transactions find-hanging` names its producer"
	case s.targetErr != nil:
		c = running
		c.Cause = "idle, but the target's last check failed: " + s.targetErr.Error()
		c.Remedy = "check the target"
	default:
		c = running
	}
	return c
}

// explainStarving is for a lane that has its lag. A broker answers with no records, and no error,
// over a quota or while it waits for tiered storage.
func (t *Tracker) explainStarving(l *tracked, s *status.Lane) {
	waiting := s.IngestLagSeconds != nil && *s.IngestLagSeconds > starvedAfter.Seconds() && *s.DrainLagRecords == 0
	moved := l.partition.Moved()
	if s.State != status.Running || !waiting || time.Since(moved) < starvedAfter {
		return
	}

	s.Condition = status.Condition{
		State:  status.Waiting,
		Since:  moved,
		Cause:  "the source has more records, and answers fetches without them",
		Remedy: "look at the source's load, its quotas and its tiered storage",
	}
	if quota := t.Source.Kafka().Throttled(); quota != nil {
		s.Cause += ": " + quota.Error()
		s.Remedy = "raise that client id's consumer_byte_rate, or wait"
	}
}
