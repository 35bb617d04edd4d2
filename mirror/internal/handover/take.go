// Package handover makes one daemon the only writer of a lane, and finds out
// what the writer before it delivered. docs/design.md explains the protocol.
package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

const (
	parallelReads = 16
	// idLifetime keeps well inside the week after which a broker forgets an
	// unused transactional id.
	idLifetime = 24 * time.Hour
)

// Why a lane cannot be taken.
var (
	ErrYield           = errors.New("a newer claim holds the lane")
	ErrStateMissing    = errors.New("an earlier run filled the target partition, but " + state.Topic + " has no record of it")
	ErrUnknownEpoch    = errors.New("the state topic has lost records")
	ErrTargetRecreated = errors.New("the target topic was deleted and created again")
	ErrOtherSource     = errors.New("a different source cluster of the same name has filled the target partition")
)

// Taker takes the lanes from one source cluster on one target.
type Taker struct {
	Cluster    *kafka.Cluster
	SourceID   string
	SourceName string
	Owner      string
	Fleet      string
	// Unfenced is called when the target grants no transactional id.
	Unfenced func(cause error)

	mu       sync.Mutex // serialises Take and KeepAlive, and guards the rest
	producer *kafka.Producer
	issued   time.Time
	canFence bool
}

// Request asks for one lane. Take fills in the outcome.
type Request struct {
	Lane state.Lane
	// Span is the target partition as it was shortly before the call.
	Span kafka.Span
	// Origin is where a lane without a history starts.
	Origin state.Position
	// Filled says that this spool remembers delivering on the lane.
	Filled bool
	// Reseed starts at Origin whatever the history says.
	Reseed bool
	// Hold, unless nil, replaces the hold of a lane that has a history.
	Hold *state.Hold
	// Close says that nothing will be sent under the claim.
	Close bool
	// Keyed says that records will be placed by key. Span is then not used.
	Keyed bool

	Writer    *state.Writer
	Incidents []state.Incident
	Err       error

	route  kafka.Route
	fenced bool
}

// Reset forgets the outcome, so that the request can be made again.
func (r *Request) Reset() { r.Writer, r.Incidents, r.Err, r.fenced = nil, nil, nil, false }

func (t *Taker) transactionalID() string { return "mirrord-" + t.SourceID }

// Take claims, fences and reconciles lanes. Each request ends with a started,
// stored claim or with an error.
func (t *Taker) Take(ctx context.Context, store *state.Store, requests []*Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, step := range []func(context.Context, *state.Store, []*Request) error{t.screen, t.claim, t.fenceKeyed, t.fence, t.start} {
		if len(requests) == 0 {
			return
		}
		if err := step(ctx, store, requests); err != nil {
			for _, r := range requests {
				r.Err = cmp.Or(r.Err, err)
			}
		}
		requests = slices.DeleteFunc(slices.Clone(requests), func(r *Request) bool { return r.Err != nil })
	}
}

// each runs do on several requests at a time.
func each(requests []*Request, do func(*Request) error) {
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for _, r := range requests {
		group.Go(func() error {
			r.Err = cmp.Or(r.Err, do(r))
			return nil
		})
	}
	_ = group.Wait()
}

// screen refuses lanes before anything is written for them.
func (t *Taker) screen(ctx context.Context, store *state.Store, requests []*Request) error {
	if err := store.CatchUp(ctx); err != nil {
		return err
	}
	if t.producer == nil {
		if err := t.renew(ctx); err != nil {
			return err
		}
	}
	each(requests, func(r *Request) (err error) {
		target := r.Lane.Target()
		if r.Keyed {
			target.Partition, r.Span = 0, kafka.Span{}
		}
		if r.route, err = t.Cluster.Metadata().Route(target); err != nil || r.Reseed {
			return err
		}
		current, known := store.Current(r.Lane)
		if known && current.TargetID.Differs(r.route.TopicID) {
			return ErrTargetRecreated
		} else if known {
			return nil
		}
		onThisTopic := func(other state.Claim) bool { return !other.TargetID.Differs(r.route.TopicID) }
		switch {
		case r.Hold != nil:
			return errNotStarted
		case slices.ContainsFunc(store.Namesakes(r.Lane, t.SourceName), onThisTopic):
			return ErrOtherSource
		case r.Span.End == 0:
			return nil
		case r.Filled:
			return ErrStateMissing
		}
		return t.checkUntouched(ctx, store, r)
	})
	return nil
}

// checkUntouched looks for our producer id on a partition that has no history.
// The transactional id keeps that id when both spool and state are lost.
func (t *Taker) checkUntouched(ctx context.Context, store *state.Store, r *Request) error {
	if _, claimed := store.Newest(r.Lane); claimed {
		return nil // only a marker can be ours
	}
	var ids []int64
	active, _ := t.Cluster.ActiveProducers(ctx, r.route) // a hint; the batches are read in any case
	for _, producer := range active {
		ids = append(ids, producer.ID)
	}
	for _, offset := range []int64{r.Span.Start, r.Span.End - 1} {
		err := t.Cluster.Scan(ctx, r.route, max(offset, r.Span.Start), min(offset+1, r.Span.End), func(b batch.Batch) error {
			ids = append(ids, b.ProducerID())
			return nil
		})
		if err != nil {
			return err
		}
	}
	if slices.Contains(ids, t.producer.ID) {
		return ErrStateMissing
	}
	return nil
}

func (t *Taker) renew(ctx context.Context) error {
	p, err := t.Cluster.NewProducer(ctx, t.transactionalID())
	canFence := !kafka.Is(err, kafka.ErrTransactionalIDAuthorizationFailed, kafka.ErrUnsupportedVersion)
	if !canFence {
		t.Unfenced(fmt.Errorf("transactional id %q: %w", t.transactionalID(), err))
		p, err = t.Cluster.NewProducer(ctx, "")
	}
	if err == nil {
		t.producer, t.issued, t.canFence = &p, time.Now(), canFence
	}
	return err
}

// KeepAlive uses the transactional id if that is due. Lanes that are running go
// on under their epochs.
func (t *Taker) KeepAlive(ctx context.Context) error {
	if !t.mu.TryLock() {
		return nil
	}
	defer t.mu.Unlock()
	if t.producer == nil || time.Since(t.issued) < idLifetime {
		return nil
	}
	return t.renew(ctx)
}

// claim stores a claim on each lane and reads the state topic up to it.
func (t *Taker) claim(ctx context.Context, store *state.Store, requests []*Request) error {
	// Unread claims of ours must count too, or an epoch could serve a lane twice.
	if err := store.Sync(ctx); err != nil {
		return err
	}
	outranked := func(r *Request) bool {
		newest, ok := store.Newest(r.Lane)
		return ok && (newest.ID.Producer.ID != t.producer.ID || newest.ID.Producer.Epoch >= t.producer.Epoch)
	}
	if slices.ContainsFunc(requests, outranked) {
		if err := t.renew(ctx); err != nil {
			return err
		}
	}
	store.Register(t.producer.ID)
	store.Beat(t.Owner)
	for _, r := range requests {
		newest, ok := store.Newest(r.Lane)
		id := state.ClaimID{Era: newest.ID.Era, Producer: *t.producer}
		if ok && newest.ID.Producer.ID != t.producer.ID {
			id.Era++
		}
		r.Writer = store.NewWriter(r.Lane, state.Claim{ID: id, Owner: t.Owner, Fleet: t.Fleet, Source: t.SourceName, TargetID: r.route.TopicID, Keyed: r.Keyed})
		r.Writer.Save()
	}
	if err := store.Sync(ctx); err != nil {
		return err
	}
	for _, r := range requests {
		if r.Err = stillNewest(store, r); r.Err != nil {
			r.Writer.Withdraw()
		}
	}
	return nil
}

func stillNewest(store *state.Store, r *Request) error {
	if newest, _ := store.Newest(r.Lane); newest.ID != r.Writer.ID {
		return ErrYield
	}
	return nil
}

// fence shuts out earlier claims that are still open, and then reads the state
// topic again: whatever landed before a marker was planned before it.
func (t *Taker) fence(ctx context.Context, store *state.Store, requests []*Request) error {
	var open []*Request
	var partitions []kafka.TopicPartition
	for _, r := range requests {
		h := store.History(r.Lane)
		if e := h.Current(); t.canFence && !r.Keyed && (e != nil && !e.Closed || h.Unstarted(r.Writer.ID) > 0) {
			open, partitions = append(open, r), append(partitions, r.Lane.Target())
		}
	}
	if len(open) == 0 {
		return nil
	}
	p := *t.producer
	refused, err := t.Cluster.Fence(ctx, t.transactionalID(), p, partitions)
	if err != nil {
		t.producer = nil
	}
	each(open, func(r *Request) error {
		if cause := refused[r.Lane.Target()]; cause != nil {
			r.Writer.Withdraw()
			return cause
		} else if err != nil {
			return err
		}
		return t.Cluster.Scan(ctx, r.route, r.Span.End, math.MaxInt64, func(b batch.Batch) error {
			if !b.Control() || b.ProducerID() != p.ID || b.ProducerEpoch() < p.Epoch {
				return nil
			}
			r.Span.End, r.fenced = b.BaseOffset(), true
			return kafka.ErrStop
		})
	})
	return store.CatchUp(ctx)
}

// start reconciles each lane and stores where its new claim begins.
func (t *Taker) start(ctx context.Context, store *state.Store, requests []*Request) error {
	// A claim that was closed after the span was read has written past it.
	var unfenced []kafka.TopicPartition
	for _, r := range requests {
		if _, known := store.Current(r.Lane); known && !r.fenced && !r.Keyed {
			unfenced = append(unfenced, r.Lane.Target())
		}
	}
	spans := t.Cluster.Spans(ctx, unfenced)
	each(requests, func(r *Request) error {
		if span, ok := spans[r.Lane.Target()]; ok {
			r.Span = span
		}
		if err := cmp.Or(r.Span.Err, stillNewest(store, r)); err != nil {
			return err
		}
		return t.succeed(ctx, store.History(r.Lane), r)
	})
	return store.Flush(ctx)
}
