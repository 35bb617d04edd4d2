package link

// An operator's commands.

import (
	"cmp"
	"context"

	"mirrord/internal/control"
	"mirrord/internal/status"
	"mirrord/mirror/internal/lane"
)

// Command applies a command to the lanes that it selects, and waits for them.
func (k *Link) Command(ctx context.Context, c control.LaneCommand) []control.LaneOutcome {
	if c.Target != "" && c.Target != k.Target {
		return nil
	}

	var outcomes []control.LaneOutcome
	sent := map[int]*lane.Command{} // by index in outcomes
	k.lag.Each(func(l *lane.Lane, s status.Lane) {
		if !c.Selects(s.Source, s.Topic, s.Partition) {
			return
		}

		outcome := control.LaneOutcome{Lane: s, Applies: applies(c, s)}
		if outcome.Applies && s.Remote {
			outcome.Error = "daemon " + cmp.Or(s.Daemon, "of another host") + " carries it; run this there"
		} else if outcome.Applies && !c.DryRun {
			sent[len(outcomes)] = l.Send(lane.Command{Action: c.Action, Offset: c.Offset, SeenAt: s.NextOffset})
		}
		outcomes = append(outcomes, outcome)
	})

	for i, command := range sent {
		if err := command.Wait(ctx); err != nil {
			outcomes[i].Error = err.Error()
		}
	}
	return outcomes
}

// applies reports whether a command would change a lane, which makes each safe to repeat.
func applies(c control.LaneCommand, s status.Lane) bool {
	switch {
	case c.Action == control.Pause:
		return status.TraitsOf(s.State).Pausable
	case s.State == status.Promoted && c.Topic == "":
		return false // too grave to come of a command for all lanes
	default:
		return s.Awaits == string(c.Action)
	}
}

// Leave hands every lane to the rest of the fleet, or with false takes a part again.
func (k *Link) Leave(leaving bool) {
	if k.fleet != nil {
		k.fleet.Leave(leaving)
	}
}
