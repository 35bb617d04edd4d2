package drain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"mirrord/internal/control"
	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
	"mirrord/mirror/internal/topics"
)

const (
	// ownerSilence is how long another daemon must be silent before we take back
	// a lane that it took from us. It beats at least every 5 s.
	ownerSilence = 20 * time.Second
	// maxStuck is how often the broker may refuse our sequence before we give up
	// the epoch.
	maxStuck = 8
)

// errAgain asks for another round of mending at once.
var errAgain = errors.New("mend again")

var errPaused = &obstacle{state: status.Paused, awaits: control.Resume, cause: errors.New("an operator paused it"), remedy: "run `mirrord lane resume`"}

// obstacle is an error that puts a lane in a given state.
type obstacle struct {
	state  status.State
	cause  error
	remedy string
	awaits control.Action
}

func (o *obstacle) Error() string { return o.cause.Error() }
func (o *obstacle) Unwrap() error { return o.cause }

func (o *obstacle) condition() status.Condition {
	return status.Condition{State: o.state, Cause: o.Error(), Remedy: o.remedy, Awaits: string(o.awaits)}
}

func awaitSource(cause error) error {
	return &obstacle{state: status.Waiting, cause: cause, remedy: "bring the source back; nothing is lost meanwhile"}
}

// mend makes one attempt to get the lane flowing.
func (l *lane) mend(ctx context.Context) {
	if l.recalled.Swap(false) {
		l.unsure, l.since = true, time.Now()
	}
	err := l.repair(ctx)
	if errors.Is(err, handover.ErrYield) {
		l.writer, l.yielded, err = nil, true, errAgain
	}
	if err == nil {
		l.read, l.sent = l.writer.Position.Next, l.writer.Settled
		l.trouble, l.leaving, l.lastActive, l.landedAt = nil, false, l.landedAt, 0
		l.publish(&l.writer.Claim)
		l.link.assign(ctx, l)
		return
	}
	l.dropStash()
	l.park(ctx, err)
}

// park shows why the lane is not flowing, and queues it to be mended.
func (l *lane) park(ctx context.Context, err error) {
	var delay time.Duration
	switch {
	case errors.Is(err, errDormant):
		delay = time.Hour
	case errors.Is(err, errAwaited):
		delay = l.backoff.Next()
	case err != nil && !errors.Is(err, errAgain):
		o := classify(err)
		l.show(ctx, o.condition())
		l.since, delay = time.Now(), l.link.tick()
		if o.state == status.Retrying || o.state == status.Waiting || o.state == status.Starting {
			delay = l.backoff.Next() + l.link.queue.crowding()
		}
	}
	l.link.queue.push(l, delay)
}

func classify(err error) *obstacle {
	var o *obstacle
	var fault *topics.Fault
	var wrong *kafka.WrongClusterError
	switch {
	case errors.As(err, &o):
		return o
	case errors.As(err, &fault):
		return &obstacle{state: status.Blocked, cause: err, remedy: fault.Remedy}
	case errors.As(err, &wrong):
		return &obstacle{state: status.Blocked, cause: err, remedy: "check the target's brokers in the configuration"}
	case kafka.Refusal(err) != nil:
		return &obstacle{state: status.Blocked, cause: err, remedy: "correct the target's credentials, and send SIGHUP if they are not in a store"}
	case errors.Is(err, errNoSource):
		return classify(awaitSource(err))
	case kafka.Is(err, sarama.ErrTopicAuthorizationFailed, sarama.ErrClusterAuthorizationFailed):
		return &obstacle{state: status.Blocked, cause: err, remedy: "grant Read and Write on the target topic and on " + state.Topic}
	case errors.Is(err, handover.ErrStateMissing), errors.Is(err, handover.ErrUnknownEpoch):
		return &obstacle{state: status.Halted, awaits: control.Reseed, cause: err, remedy: "restore " + state.Topic + ", or empty the target topic and run `mirrord lane reseed`"}
	case errors.Is(err, handover.ErrTargetRecreated):
		return &obstacle{state: status.Halted, awaits: control.Reseed, cause: err, remedy: "run `mirrord lane reseed` to fill it again"}
	case errors.Is(err, handover.ErrOtherSource):
		return &obstacle{state: status.Halted, cause: err, remedy: "correct the source's brokers, or give the new cluster a new name in the configuration"}
	}
	return &obstacle{state: status.Retrying, cause: err, remedy: "check the target; the spool holds the records meanwhile"}
}

func (l *lane) repair(ctx context.Context) error {
	if l.fault != nil {
		return &obstacle{state: status.Blocked, cause: l.fault, remedy: "change rename, or blacklist the topic"}
	}
	s, err := l.link.connect(ctx)
	if err != nil {
		return err
	}
	if l.writer != nil && l.writer.Store != s.store {
		l.writer = nil
	}
	for _, step := range []func(context.Context, *state.Store) error{
		l.heedReseed, l.heedFleet, l.standBy, l.respectPromotion, l.findTarget, l.reconcile, l.take, l.heedRollback, l.obey, l.handOver, l.checkHold, l.bind, l.bridge,
	} {
		if err := step(ctx, s.store); err != nil {
			return err
		}
	}
	return s.store.Flush(ctx)
}

// standBy keeps a lane that another daemon took out of that daemon's way, for as
// long as it lives.
func (l *lane) standBy(ctx context.Context, store *state.Store) error {
	if !l.yielded {
		return nil
	}
	if err := store.CatchUp(ctx); err != nil {
		return err
	}
	newest, _ := store.Newest(l.key())
	if newest.Owner == l.link.Owner || newest.Closed && newest.Then == nil || store.Silence(newest.Owner) > ownerSilence {
		l.yielded = false
		return nil
	}
	if current, ok := store.Current(l.key()); ok {
		l.publish(&current)
	}
	return &obstacle{state: status.Fenced, cause: fmt.Errorf("daemon %.80q has taken the lane", newest.Owner),
		remedy: "stop one of the two; this one takes the lane back when the other ends"}
}

// findTarget makes sure that the target partition exists and finds its leader.
func (l *lane) findTarget(ctx context.Context, store *state.Store) (err error) {
	k := l.link
	if k.cluster.Metadata().Taken.Before(l.since) {
		if _, err := k.cluster.Refresh(ctx); err != nil {
			return err
		}
	}
	if err := l.checkLoop(); err != nil {
		return err
	}
	target := l.target
	if l.choosePlacing(store); l.keyed.Load() {
		target.Partition = 0
	}
	limits, known := k.keeper.Known(l.target.Topic)
	l.route, err = k.cluster.Metadata().Route(target)
	var refused *refusal
	if !known || limits.Err != nil || kafka.Is(err, sarama.ErrUnknownTopicOrPartition) || errors.As(l.trouble, &refused) {
		limits = k.keeper.Ensure(ctx, l.want())
		l.route, err = k.cluster.Metadata().Route(target)
	}
	if l.limit = limits.BatchBytes; limits.Err != nil && (err != nil || l.limit == 0 || limits.Unfit) {
		return limits.Err
	}
	if err == nil && l.writer != nil && l.writer.TargetID.Differs(l.route.TopicID) {
		l.writer = nil
	}
	return err
}

func (l *lane) want() topics.Want {
	topic := l.link.Source.Topic(l.source.Topic)
	return topics.Want{Name: l.target.Topic, Partitions: max(topic.Partitions, l.source.Partition+1), Settings: topic.Settings, Forced: l.policy.TargetConfigs,
		Mirror: l.mirror, Keyed: l.keyed.Load()}
}

// checkLoop refuses to copy a cluster's topic into itself, or to copy the copy.
func (l *lane) checkLoop() error {
	if _, isCopy := l.mirror.Rename.Undo(l.mirror.Source, l.source.Topic); isCopy && l.link.cluster.ID() == l.link.Source.Kafka().ID() {
		return &obstacle{state: status.Blocked, cause: fmt.Errorf("source and target are the same cluster (%.80q), so the topic would be copied without end", l.link.cluster.ID()),
			remedy: "correct the brokers, or set rename and keep the new names out of the whitelist"}
	}
	return nil
}

// reconcile finds out what became of the requests whose outcome is unknown, and
// goes on in the same epoch if it can.
func (l *lane) reconcile(ctx context.Context, store *state.Store) error {
	w := l.writer
	if w == nil || !l.unsure {
		return nil
	}
	w.Save()
	if err := store.Sync(ctx); err != nil {
		return err
	}
	if newest, _ := store.Newest(w.Lane); newest.ID != w.ID {
		return handover.ErrYield
	} else if w.Keyed {
		l.unsure = false
		return nil
	}
	span, err := l.link.span(ctx, l.route)
	if err != nil {
		return err
	}
	history := store.History(w.Lane)
	found, err := handover.Examination{Cluster: l.link.cluster, Route: l.route, History: history, Span: span, Sent: l.planned}.Run(ctx)
	if errors.Is(err, handover.ErrUnknownEpoch) {
		l.writer = nil
		return handover.ErrYield // a claim that is newer than our reading; take will tell
	} else if err != nil {
		return err
	}
	shutOut := kafka.Is(l.trouble, sarama.ErrInvalidProducerEpoch, sarama.ErrProducerFenced, sarama.ErrInvalidProducerIDMapping)
	if found.Cut != nil || found.Resend != nil || found.Doubtful > 0 || shutOut || l.stuck >= maxStuck || errors.Is(l.trouble, errPlanBroken) {
		// Only a new epoch, behind a fence, can go on from here. Taking the lane
		// makes the same findings and records them.
		w.Foreign = w.Foreign || found.Doubtful > 0
		w.Save()
		l.writer = nil
		return nil
	}
	l.adopt(history.Current(), found, span.End)
	return nil
}

// adopt takes findings into our own claim.
func (l *lane) adopt(stored *state.Epoch, found *handover.Findings, end int64) {
	w := l.writer
	if found.Settled > w.Settled {
		l.count(found.Settled-w.Settled, found.LandedBytes)
		w.Land(found.Late.Origin.Seq, found.Late.Origin.Offset)
		found.Late.Steps(func(s state.Step) { w.Land(s.Seq, s.Offset) })
	}
	if found.Settled != l.sent || found.Strays > 0 {
		l.landedAt = 0
	}
	w.Settled, w.Checked, w.Position.Next = found.Settled, end, stored.NextAfter(found.Settled)
	for _, incident := range found.Incidents(stored.Claim, w.Position.Next) {
		l.report(w.Record(incident))
	}
	w.Foreign, w.ForeignEnd = w.Foreign || found.Foreign > 0, max(w.ForeignEnd, found.ForeignEnd)
	w.Save()
	l.unsure = false
}

// take gets a claim, if we have none.
func (l *lane) take(ctx context.Context, store *state.Store) (err error) {
	if l.writer != nil {
		return nil
	} else if l.unusable != nil {
		return l.unusable
	}
	request := &handover.Request{Lane: l.key(), Filled: l.cursor().Filled, Reseed: l.reseed, Keyed: l.keyed.Load()}
	if resumes(l.mirror) && !l.heeded && l.link.Source.Contact().Err == nil {
		// Before the claim, so that it sees all that MirrorMaker wrote.
		if _, err := l.link.ledger.predecessor(ctx, l.mirror); errors.Is(err, errPredecessorRuns) {
			return awaitPredecessor(err)
		}
	}
	if _, known := store.Current(request.Lane); !known || l.reseed {
		if request.Origin, err = l.origin(store); err != nil {
			return err
		}
	}
	// Its marker could not be written, and the open fence would hold up every later one.
	if limits, _ := l.link.keeper.Known(l.target.Topic); l.route.InSync < limits.MinInSync {
		if _, claimed := store.Newest(request.Lane); claimed {
			return fmt.Errorf("%s has %d replicas in sync and needs %d: %w", l.target, l.route.InSync, limits.MinInSync, sarama.ErrNotEnoughReplicas)
		}
	}
	if request.Span, err = l.link.span(ctx, l.route); err != nil {
		return err
	}
	pause.For(ctx, takeLinger)
	if _, err := l.link.taking.Do(ctx, request); err != nil {
		return err
	}
	if errors.Is(request.Err, handover.ErrUnknownEpoch) {
		l.unusable = classify(request.Err) // each further try would write a marker
	}
	if request.Err != nil {
		return request.Err
	}
	l.writer, l.flow, l.log, l.dropped = request.Writer, flow{}, nil, nil
	l.heeded = l.heeded || l.reseed
	l.unsure, l.reseed, l.stuck, l.trouble = false, false, 0, nil
	recorded := withLosses(nil, store.Incidents(request.Lane)...)
	l.mu.Lock()
	if len(l.view.Losses) == 0 || len(recorded) > 0 && recorded[len(recorded)-1].Time.After(l.view.Losses[len(l.view.Losses)-1].Time) {
		l.view.Losses = recorded
	}
	l.mu.Unlock()
	for _, incident := range request.Incidents {
		l.report(incident)
	}
	l.publish(&l.writer.Claim)
	return nil
}

func (l *lane) checkHold(ctx context.Context, store *state.Store) error {
	w := l.writer
	if w.Hold == state.Halted && !l.mirror.HaltOnLoss {
		w.Hold = ""
	}
	if w.Hold == "" {
		return nil
	}
	l.setFetching(l.assigned())
	if err := store.Flush(ctx); err != nil {
		return err
	}
	if w.Hold == state.Promoted {
		l.retire(nil)
		return errPromoted
	}
	if w.Hold == state.Paused {
		return errPaused
	}
	return &obstacle{state: status.Halted, awaits: control.Resume, cause: fmt.Errorf("the source's records before offset %d could not all be mirrored, and on_loss is halt", w.Position.Next),
		remedy: "run `mirrord lane resume` to go on without them"}
}
