package drain

// What a lane makes of the target's answers.

import (
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"mirrord/internal/control"
	"mirrord/internal/kafka"
	"mirrord/internal/status"
)

const (
	// window is how many batches a broker can tell a retry among, and so how many
	// requests one connection carries at once.
	window = 5
	// producerMemory is how old our last batch's records may be while we still
	// rely on the broker knowing our sequence. Brokers keep it for 24 hours by default.
	producerMemory = time.Hour
)

// remembered reports whether the broker surely enforces our sequence. If not, a
// batch sent behind one that fails could be stored ahead of it.
func (l *lane) remembered() bool {
	return l.lastActive > time.Now().Add(-producerMemory).UnixMilli()
}

// canSend reports whether another batch may go before the last is answered.
func (l *lane) canSend() bool { return l.flights == 0 || l.remembered() && l.sent >= l.narrowUntil }

func (l *lane) depart(f flight) {
	l.flights++
	l.lastActive = min(l.lastActive, f.maxTime)
	if l.flights == 1 {
		l.mu.Lock()
		l.view.idle = false
		l.mu.Unlock()
	}
}

// settle takes in the answer to the lane's oldest flight.
func (l *lane) settle(f flight, offset int64, err error) {
	l.flights--
	w := l.writer
	// Among other writers' records the offset cannot be predicted, but nothing of
	// ours can lie in between while the broker enforces our sequence.
	expected := offset == w.Checked || offset > w.Checked && w.Foreign && l.remembered()
	if err != nil || l.unsure || !expected {
		l.fail(f, err)
		return
	}
	w.Acknowledge(f.count, offset, f.next)
	if l.flights == 0 {
		l.lastActive = f.maxTime
	}
	l.count(f.count, f.bytes)
	l.time(f.first, f.maxTime, f.bytes)
	l.publish(&w.Claim)
	l.flowing()
}

func (l *lane) count(records int64, bytes int) {
	l.stuck = 0
	l.mu.Lock()
	defer l.mu.Unlock()
	l.view.records += records
	l.view.bytes += int64(bytes)
}

// time measures a batch that has been acknowledged, before its arrival is forgotten.
func (l *lane) time(offset, timestamp int64, bytes int) {
	if l.link.timeDelivery != nil {
		l.link.timeDelivery(time.Since(l.source.Arrival(l.log, offset).Time(timestamp)), bytes)
	}
}

// flowing notes that the lane has delivered, or has nothing to deliver.
func (l *lane) flowing() {
	l.backoff.Reset()
	l.show(l.link.abort, status.Condition{State: status.Running})
	l.leaving = l.leaving || l.giving != nil && l.giving.goal.reachedBy(&l.writer.Position)
	if !l.reachedGoal && l.writer.Position.Next >= l.source.View().FirstEnd {
		l.reachedGoal = true
		l.link.changed.Raise()
	}
}

// refusal is the target's objection to a batch's content.
type refusal struct{ cause error }

func (r *refusal) Error() string { return r.cause.Error() }
func (r *refusal) Unwrap() error { return r.cause }

func objects(err error) bool {
	return kafka.Is(err, sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge, sarama.ErrInvalidRecord,
		sarama.ErrInvalidTimestamp, sarama.ErrInvalidMessage, sarama.ErrUnsupportedCompressionType,
		sarama.ErrUnsupportedForMessageFormat, sarama.ErrPolicyViolation)
}

// notWritten reports an answer which shows that this attempt stored nothing.
func notWritten(err error) bool {
	return objects(err) || errors.Is(err, errNotSent) || kafka.Is(err, sarama.ErrOutOfOrderSequenceNumber,
		sarama.ErrInvalidProducerEpoch, sarama.ErrTopicAuthorizationFailed, sarama.ErrNotEnoughReplicas)
}

// fail notes a flight that did not end as predicted. The first one decides why
// the lane leaves; those behind it can only add doubt.
func (l *lane) fail(f flight, err error) {
	if !notWritten(err) {
		l.doubt = max(l.doubt, f.seq+f.count)
	}
	if l.landedAt = 0; err == nil {
		l.landedAt = f.maxTime
	}
	if l.unsure {
		return
	}
	l.leaving, l.unsure, l.trouble = true, true, nil
	if err == nil {
		return
	}
	l.trouble = fmt.Errorf("produce to %s: %w", l.target, err)
	switch {
	case kafka.Is(err, sarama.ErrOutOfOrderSequenceNumber, sarama.ErrUnknownProducerID):
		l.stuck++
	case objects(err) || kafka.Is(err, sarama.ErrUnknown):
		l.narrow(f, err)
	}
}

// narrow closes in on the record that the target refuses.
func (l *lane) narrow(f flight, err error) {
	l.narrowTo, l.narrowUntil = int(max(1, f.count/2)), f.seq+f.count
	if f.count > 1 {
		l.trouble = errors.Join(errAgain, &refusal{err})
		return
	}
	if l.mirror.SkipRefused && objects(err) {
		l.mu.Lock()
		l.orders = append(l.orders, &order{control.LaneCommand{Action: control.Skip, Offset: &f.first}, new(l.writer.Position.Next), make(chan error, 1), true})
		l.mu.Unlock()
		l.recalled.Store(true)
	}
	remedy := "mend the cause on the target"
	switch {
	case kafka.Is(err, sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge):
		remedy = fmt.Sprintf("raise max.message.bytes on %s from %d to %d or more", l.target.Topic, l.limit, f.bytes)
	case kafka.Is(err, sarama.ErrInvalidTimestamp):
		remedy = "widen message.timestamp.before.max.ms or message.timestamp.after.max.ms on " + l.target.Topic
	}
	cause := fmt.Errorf("the target refuses the record at source offset %d (%d bytes, timestamp %d): %w", f.first, f.bytes, f.maxTime, err)
	l.trouble = &obstacle{state: status.Blocked, awaits: control.Skip, cause: &refusal{cause}, remedy: remedy + ", or run `mirrord lane skip`"}
}
