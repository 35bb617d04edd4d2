package sim

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"mirrord/config"
	"mirrord/internal/control"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/internal/notice"
	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/policy"
	"mirrord/mirror/internal/reader"
	"mirrord/mirror/internal/state"
)

const (
	tick = 4 * time.Second
	// batchBytes holds a few records, so that batches are merged and split.
	batchBytes = 230
)

// process is one run of a daemon. It does what a link does, for one lane and on one goroutine.
type process struct {
	*host
	client *client
	env    *lane.Env
	spec   lane.Spec
	lane   *lane.Lane

	connection connection
	recoverAt  time.Time
	tickAt     time.Time
	// inspectedAt is when a check of the target last began that found nothing wrong.
	inspectedAt time.Time
	assigned    bool
	stopping    bool
}

func newProcess(h *host, owner string) *process {
	p := &process{host: h, client: h.newClient(h.yield), tickAt: time.Now().Add(tick), assigned: h.assignee == h.index}
	p.connection.process = p

	target := handover.TargetOptions{
		Cluster:    p.client,
		SourceID:   func() string { return sourceID },
		SourceName: "source",
		Owner:      owner,
		OpenState:  func(ctx context.Context) (*state.Store, error) { return state.Open(ctx, p.client) },
		Opened:     func(*handover.Session) {},
	}
	p.env = &lane.Env{
		Topics:      anyTopic{},
		Workspaces:  memory.NewWorkspaces(1),
		Refetches:   semaphore.NewWeighted(1),
		Origin:      func(*lane.Lane, *state.Store, bool) (*claim.Position, error) { return &claim.Position{}, nil },
		KeepSkipped: func(*lane.Lane, reader.Blocker, bool) error { return nil },
		Hurry:       func(*lane.Lane) {},
		Changed:     func() {},
		Tick:        tick,
		Log:         silent,
		Notices:     notice.NewLogger(silent),
	}
	if h.fleet {
		target.Fleet = "fleet"
		p.env.Fleet = p
	}
	p.env.Target = handover.NewTarget(target)

	p.spec = lane.Spec{
		From:   laneKey.From(),
		To:     laneKey.Target(),
		Source: spooled{source: h.source, log: h.log},
		Mirror: &config.Mirror{Source: "source", Rename: "{topic}", SkipRefused: true},
		Policy: &policy.Policy{},
	}
	p.lane = lane.New(p.env, p.spec, h.checkpoint)
	return p
}

func (p *process) run(ctx context.Context) {
	for ctx.Err() == nil && !p.failed() {
		p.ingest()
		p.followAssignment()
		switch {
		case p.stopping:
			p.shutDown(ctx)
			return
		case time.Now().After(p.tickAt):
			p.runServices(ctx)
		case p.connection.delivery != nil:
			p.connection.step(ctx)
		case time.Now().After(p.recoverAt) || p.lane.RecheckRequested():
			p.recover(ctx)
		}
		p.yield()
	}
	p.connection.abandon()
}

func (p *process) ingest() {
	for range 1 + p.roll(2) {
		if _, err := (spooled{source: p.source, log: p.log}).ingest(); err != nil {
			panic(err)
		}
	}
}

func (p *process) recover(ctx context.Context) {
	delivery, retry := p.lane.Recover(ctx)
	p.connection.delivery = delivery
	p.schedule(retry)

	// The same process then adds the lane again.
	if p.lane.Phase() == lane.Removed {
		p.lane = lane.New(p.env, p.spec, lane.Checkpoint{})
	}
}

func (p *process) schedule(retry lane.Retry) {
	p.recoverAt = time.Now().Add(retry.After)

	s := p.lane.Snapshot()
	p.outcome.Seen[string(s.Phase)] = true
	p.logf("%s is %s at %d, epoch %d, checked %d: %s %s", p.name(), s.Phase, s.Position.Next, s.Claim.Producer.Epoch, s.Checked, s.State, s.Cause)
}

// runServices does what a link's own loops do in a tick.
func (p *process) runServices(ctx context.Context) {
	defer func() { p.tickAt = time.Now().Add(tick) }()
	began := time.Now()
	session := p.env.Target.Session()
	if session == nil {
		return
	}

	snapshot := p.lane.Snapshot()
	p.checkpoint = snapshot.Checkpoint
	if snapshot.State == status.Paused {
		p.lane.Send(lane.Command{Action: control.Resume})
	}
	if p.connection.delivery != nil {
		p.connection.delivery.SaveProgress()
	}

	session.Store.Beat(p.env.Target.Owner)
	if err := lane.Inspect(ctx, p.client, session.Store, []*lane.Lane{p.lane}); err != nil {
		return
	}
	if snapshot.Idle && snapshot.Phase == lane.Delivering && !p.lane.RecheckRequested() {
		p.inspectedAt = began
	}

	if p.has(targetExpires) {
		start := p.client.Offsets(ctx, []kafka.TopicPartition{laneKey.Target()}, kafka.Earliest)[laneKey.Target()]
		if newest, _ := session.Store.Newest(laneKey); start.Err == nil && newest.Owner == p.env.Target.Owner {
			session.Store.Trim(laneKey, start.Offset)
		}
	}
}

func (p *process) shutDown(ctx context.Context) {
	p.connection.close(ctx)
	p.lane.Close()
	p.checkpoint = p.lane.Snapshot().Checkpoint
	if session := p.env.Target.Session(); session != nil {
		_ = session.Store.Flush(ctx) // or the next start fences
	}
	p.logf("%s has stopped", p.name())
}

// settledSince reports that the lane has delivered everything, and has been checked against the
// target since a time.
func (p *process) settledSince(since time.Time) bool {
	s := p.lane.Snapshot()
	delivered := s.Phase == lane.Delivering && s.Idle && s.State == status.Running && s.Position.Next >= p.source.end
	return delivered && p.inspectedAt.After(since) && !p.lane.RecheckRequested() && !p.stopping
}

func (p *process) followAssignment() {
	if assigned := p.assignee == p.index; assigned != p.assigned && p.fleet {
		p.assigned = assigned
		p.lane.Recheck()
	}
}

// Owns implements lane.Fleet, by what the process has last heard.
func (p *process) Owns(string, int32) bool { return p.assigned }
func (p *process) Members() []string       { return []string{"a", "b"} }
func (p *process) Current() bool           { return true }

// anyTopic is a target topic that is always there.
type anyTopic struct{}

func (anyTopic) Known(string) (lane.Limits, bool) { return lane.Limits{BatchBytes: batchBytes}, true }
func (anyTopic) Ensure(context.Context, *lane.Lane) lane.Limits {
	return lane.Limits{BatchBytes: batchBytes}
}
func (anyTopic) SourcePartitions(string) int32 { return 1 }

func (anyTopic) ConfirmDeleted(context.Context, string) error { return kafka.ErrStaleMetadata }
