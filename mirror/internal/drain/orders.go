package drain

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"mirrord/internal/control"
	"mirrord/internal/status"
	"mirrord/mirror/internal/state"
)

// order is an operator's command, which the lane's next mender carries out.
type order struct {
	control.LaneCommand
	next *int64 // where the lane stood when the operator looked
	done chan error
	// automatic says that the configuration gave it, and no operator.
	automatic bool
}

// Command applies an operator's command to the lanes that it selects.
func (k *Link) Command(ctx context.Context, c control.LaneCommand) (outcomes []control.LaneOutcome) {
	pending := map[int]*order{}
	var lanes []*lane
	for _, l := range k.allLanes() {
		s := l.status()
		if !c.Selects(s.Source, s.Topic, s.Partition) || c.Target != "" && c.Target != s.Target {
			continue
		}
		outcome := control.LaneOutcome{Lane: s, Applies: applies(c, s)}
		if outcome.Applies && s.Remote {
			outcome.Error = "daemon " + cmp.Or(s.Daemon, "of another host") + " carries it; run this there"
		} else if outcome.Applies && !c.DryRun {
			o := &order{LaneCommand: c, next: s.NextOffset, done: make(chan error, 1)}
			l.mu.Lock()
			l.orders = append(l.orders, o)
			l.mu.Unlock()
			l.recall()
			pending[len(outcomes)] = o
		}
		outcomes, lanes = append(outcomes, outcome), append(lanes, l)
	}
	for i, o := range pending {
		var err error
		select {
		case err = <-o.done:
		case <-ctx.Done():
			err = errors.New("it was not confirmed in time; the target must be reachable")
			lanes[i].nextOrder(func(other *order) bool { return other == o })
		}
		if err != nil {
			outcomes[i].Error = err.Error()
		}
	}
	return outcomes
}

// applies reports whether a command would change a lane, which makes each safe to repeat.
func applies(c control.LaneCommand, s status.Lane) bool {
	if c.Action == control.Pause {
		return s.State != status.Paused && s.State != status.Halted && s.State != status.Fenced && s.State != status.Promoted
	} else if s.State == status.Promoted && c.Topic == "" {
		return false // too grave to come of a command for all lanes
	}
	return s.Awaits == string(c.Action)
}

// nextOrder removes and gives the first order that matches, or nil.
func (l *lane) nextOrder(matches func(*order) bool) *order {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.IndexFunc(l.orders, matches)
	if at < 0 {
		return nil
	}
	o := l.orders[at]
	l.orders = slices.Delete(l.orders, at, at+1)
	return o
}

// heedReseed readies a halted lane for a reseed, which needs no claim to begin.
func (l *lane) heedReseed(context.Context, *state.Store) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reseed = slices.ContainsFunc(l.orders, func(o *order) bool { return o.Action == control.Reseed })
	if l.reseed && l.writer == nil {
		l.unusable = nil
	}
	return nil
}

// obey carries out the lane's orders, and confirms each once it is stored.
func (l *lane) obey(ctx context.Context, store *state.Store) error {
	o := l.nextOrder(func(*order) bool { return true })
	if o == nil {
		return nil
	}
	var err error
	switch o.Action {
	case control.Pause:
		l.writer.Hold = state.Paused
	case control.Resume:
		l.writer.Hold = ""
	case control.Skip:
		err = l.skip(ctx, store, o)
	case control.Reseed: // take has done it
	}
	if l.writer != nil {
		l.writer.Save()
	}
	if err == nil {
		l.logger().Info("a command was carried out", "command", o.Action)
		err = store.Flush(ctx)
	}
	if err == nil && o.Action == control.Pause {
		l.show(ctx, errPaused.condition())
	} else if err == nil {
		l.show(ctx, status.Condition{State: status.Starting})
	}
	o.done <- err
	return errAgain
}
