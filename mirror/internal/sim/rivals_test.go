package sim

// Races between two claimants that are too rare for a default run to draw.

import (
	"context"
	"errors"
	"testing"
	"time"

	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

// claimant is a daemon that has read the state topic, and makes one takeover.
type claimant struct {
	*client
	store   *state.Store
	request *handover.Request
}

func (w *world) newClaimant(t *testing.T) *claimant {
	t.Helper()
	c := &claimant{client: w.newClient(func() { w.coordinator.WriteMarker(time.Now()) })}
	store, err := state.Open(t.Context(), c.client)
	if err != nil {
		t.Fatal(err)
	}
	c.store = store
	return c
}

func (c *claimant) claim(ctx context.Context, intent claim.Intent) error {
	c.request = &handover.Request{Lane: laneKey, Intent: intent, Span: c.target.Span()}
	claimer := &handover.Claimer{Identity: handover.Identity{SourceID: sourceID}, Cluster: c.client}
	claimer.Claim(ctx, c.store, []*handover.Request{c.request})
	return c.request.Err
}

func (c *claimant) sendOneRecord() error {
	var builder batch.Workspace
	builder.Add(new(batch.NewRecord(0, time.Now().UnixMilli(), nil, nil)))
	b, _ := builder.Finish(nil, batch.Compression{}, nil) // only a codec can fail

	producer := c.request.Author.ID.Producer
	batch.Batch(b).Stamp(producer.ID, producer.Epoch, 0)
	_, err := c.append(c.target, c.leaders[c.target], b)
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestARivalAtAnyPointOfATakeoverIsNotTakenForLostState(t *testing.T) {
	outranked := 0
	for point, reached := 0, true; reached; point++ {
		w := newWorld(dice{}, false)
		must(t, w.newClaimant(t).claim(t.Context(), claim.Intent{Close: true}))

		slow := w.newClaimant(t)
		requests := 0
		reached = false
		slow.wait = func() {
			if requests == point {
				reached = true
				rival := w.newClaimant(t)
				must(t, rival.claim(t.Context(), claim.Intent{}))
				must(t, rival.sendOneRecord())
			}
			requests++
			w.coordinator.WriteMarker(time.Now())
		}

		err := slow.claim(t.Context(), claim.Intent{})
		if errors.Is(err, handover.ErrOutranked) {
			outranked++
		} else if err != nil {
			t.Errorf("with a rival before request %d: %v", point, err)
		}
	}
	if outranked == 0 {
		t.Error("the rival never won")
	}
}

func TestAnOutrankedDaemonDoesNotReplaceItsSuccessorsLoss(t *testing.T) {
	w := newWorld(dice{}, false)
	old := w.newClaimant(t)
	must(t, old.claim(t.Context(), claim.Intent{}))
	successor := w.newClaimant(t)
	must(t, successor.claim(t.Context(), claim.Intent{}))

	lose := func(c *claimant, to int64) {
		c.request.Author.Record(claim.Incident{Kind: claim.SourceRemoved, To: to, Lost: to}, time.Now())
		c.store.Save(c.request.Author)
		must(t, c.store.Flush(t.Context()))
	}
	lose(successor, 20)
	lose(old, 10)

	if incidents := w.storedState().Incidents(laneKey); !recordedAsLost(incidents, 19) {
		t.Errorf("the successor's loss is gone: %+v", incidents)
	}
}
