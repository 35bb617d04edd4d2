package lane

// The step of Reconciling.

import (
	"context"
	"errors"

	"mirrord/mirror/internal/handover"
)

// reconcile finds out what became of the batches that were not acknowledged, by reading
// the target, and goes on in the same epoch if it can. This is what follows a lost reply.
func (w *work) reconcile(ctx context.Context) outcome {
	if out, ok := w.checkClaimsTarget(ctx); !ok {
		return out
	}

	held := w.held
	resumed, err := w.lane.env.Target.Resume(ctx, held.store(), w.target.route, held.Stream)
	switch {
	case errors.Is(err, handover.ErrOutranked):
		return outcome{event: outranked}
	case err != nil:
		return failed(err)
	case !resumed.GoesOn:
		return outcome{event: claimEnded}
	}

	for _, incident := range resumed.Incidents {
		w.lane.report(incident)
	}
	w.delivered(resumed.Records, resumed.Bytes)
	return outcome{event: reconciled}
}
