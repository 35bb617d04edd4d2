package handover

// A running daemon's dealings with one target, which its lanes share.

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"mirrord/internal/coalesce"
	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

// claimLinger lets lanes that appear together share an epoch and a fence.
const claimLinger = 5 * time.Millisecond

// CommandPrefix begins the name under which a failover or a failback claims lanes.
const CommandPrefix = "command-"

// ErrNoSource is the error while the source's cluster id, which names its lanes, is not known.
var ErrNoSource = errors.New("the source has not been reached yet")

// TargetOptions describes a Target.
type TargetOptions struct {
	Cluster Cluster
	// SourceID gives the source's cluster id, or nothing while that is not known.
	SourceID                 func() string
	SourceName, Owner, Fleet string
	// OpenState opens the state topic, and creates it if need be.
	OpenState func(context.Context) (*state.Store, error)
	// Opened is called with each new session, before any lane can use it.
	Opened   func(*Session)
	Unfenced func(cause error)
}

// Session is a daemon's hold on the state topic. It lasts until that is deleted or truncated.
type Session struct {
	Store   *state.Store
	Claimer *Claimer
}

// Target lets many lanes share the requests that they all need. It is safe for concurrent use.
type Target struct {
	TargetOptions
	session  atomic.Pointer[Session]
	opening  coalesce.Call
	claiming *coalesce.Batch[sessionRequest, struct{}]

	mu      sync.Mutex
	leaders map[int32]*leaderCalls
}

type sessionRequest struct {
	session *Session
	*Request
}

// leaderCalls are shared by leader, so that a dead broker delays only its own lanes.
type leaderCalls struct {
	spans     *coalesce.Batch[kafka.TopicPartition, map[kafka.TopicPartition]kafka.Span]
	epochEnds *coalesce.Batch[*reconciliation, struct{}]
	reads     boundedReads
}

// boundedReads keeps a crowd of lanes from opening a connection each.
type boundedReads struct {
	Cluster
	turns *semaphore.Weighted
}

func (c boundedReads) Scan(ctx context.Context, route kafka.Route, from, to int64, visit func(batch.Batch) error) error {
	if err := c.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.turns.Release(1)
	return c.Cluster.Scan(ctx, route, from, to, visit)
}

// NewTarget connects to nothing until it is asked something.
func NewTarget(opt TargetOptions) *Target {
	t := &Target{TargetOptions: opt, leaders: map[int32]*leaderCalls{}}
	t.opening = coalesce.NewCall(t.open)
	t.claiming = coalesce.NewBatch(claimAll)
	return t
}

// Session gives the latest session, or nil if there has been none.
func (t *Target) Session() *Session { return t.session.Load() }

// Connect gives a session that works, opening one if need be.
func (t *Target) Connect(ctx context.Context) (*Session, error) {
	if s := t.Session(); s != nil && !s.Store.Gone() {
		return s, nil
	}
	if err := t.opening.Do(ctx); err != nil {
		return nil, err
	}
	return t.Session(), nil
}

func (t *Target) open(ctx context.Context) error {
	if s := t.Session(); s != nil && !s.Store.Gone() {
		return nil
	}
	identity := Identity{SourceID: t.SourceID(), SourceName: t.SourceName, Owner: t.Owner, Fleet: t.Fleet}
	if identity.SourceID == "" {
		return ErrNoSource
	}
	store, err := t.OpenState(ctx)
	if err != nil {
		return err
	}

	s := &Session{Store: store, Claimer: &Claimer{Identity: identity, Cluster: t.Cluster, Unfenced: t.Unfenced}}
	t.Opened(s)
	t.session.Store(s)
	return nil
}

func (t *Target) leader(broker int32) *leaderCalls {
	t.mu.Lock()
	defer t.mu.Unlock()

	if t.leaders[broker] == nil {
		t.leaders[broker] = &leaderCalls{
			spans: coalesce.NewBatch(t.Cluster.Spans),
			epochEnds: coalesce.NewBatch(func(ctx context.Context, all []*reconciliation) (none struct{}) {
				addEpochEnds(ctx, t.Cluster, all)
				return none
			}),
			reads: boundedReads{Cluster: t.Cluster, turns: semaphore.NewWeighted(parallelReads)},
		}
	}
	return t.leaders[broker]
}

func (t *Target) span(ctx context.Context, route kafka.Route) (kafka.Span, error) {
	spans, err := t.leader(route.Broker).spans.Do(ctx, route.TopicPartition)
	if err != nil {
		return kafka.Span{}, err
	}
	span := spans[route.TopicPartition]
	return span, span.Err
}

// Claim reads the request's span, and claims the lane together with any others that ask
// meanwhile. The outcome may be used only if the error is nil.
func (t *Target) Claim(ctx context.Context, session *Session, route kafka.Route, request *Request) (err error) {
	request.Span, err = t.span(ctx, route)
	if err != nil {
		return err
	}

	pause.For(ctx, claimLinger)
	if _, err := t.claiming.Do(ctx, sessionRequest{session: session, Request: request}); err != nil {
		return err
	}
	return request.Err
}

func claimAll(ctx context.Context, requests []sessionRequest) (none struct{}) {
	bySession := map[*Session][]*Request{}
	for _, r := range requests {
		bySession[r.session] = append(bySession[r.session], r.Request)
	}
	for session, some := range bySession {
		session.Claimer.Claim(ctx, session.Store, some)
	}
	return none
}
