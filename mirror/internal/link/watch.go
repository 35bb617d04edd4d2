package link

// Looking for what a delivering lane cannot see itself, because it is idle or its answers
// look right.

import (
	"context"
	"errors"

	"mirrord/internal/pause"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/lane"
)

func (k *Link) watch(ctx context.Context) {
	_, _ = k.cluster.Refresh(ctx) // so that its status is known, even with no lane
	for round := 1; pause.For(ctx, k.env.Tick); round++ {
		err := k.watchOnce(ctx, round)
		k.lag.TargetChecked(err)

		if errors.Is(err, handover.ErrNoSource) {
			_, _ = k.cluster.Refresh(ctx)
		} else {
			k.env.Notices.Track(ctx, "target", err, "cannot use the target; the spool holds the records meanwhile", "the target works again")
		}
	}
}

func (k *Link) watchOnce(ctx context.Context, round int) error {
	session, err := k.env.Target.Connect(ctx)
	if err != nil {
		return err
	}
	if err := lane.Inspect(ctx, k.cluster, session.Store, k.lanes.InTurn(round)); err != nil {
		return err
	}
	if round%trimEvery != 2 {
		return nil
	}

	k.env.Notices.Track(ctx, "state replicas", k.stateReplicas(), "the state topic is less well replicated than the data", "the state topic has enough replicas now")
	return session.Claimer.KeepAlive(ctx)
}
