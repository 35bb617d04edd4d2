package lane

import (
	"context"
	"errors"
	"testing"

	"mirrord/internal/control"
)

// unheldLane is a lane whose mailbox nobody reads.
func unheldLane() *Lane { return &Lane{env: &Env{Hurry: func(*Lane) {}}} }

func TestACommandWakesTheLaneWhereverItIs(t *testing.T) {
	var hurried, woken bool
	l := &Lane{env: &Env{Hurry: func(*Lane) { hurried = true }}}
	l.wake.Store(new(func() { woken = true }))

	l.Send(Command{Action: control.Pause})
	if !hurried || !woken || !l.RecheckRequested() || !l.HasCommands() {
		t.Errorf("hurried: %t, woken: %t, recheck: %t, commands: %t", hurried, woken, l.RecheckRequested(), l.HasCommands())
	}
}

func TestCommandsAreTakenInOrderUnlessTheyWereWithdrawn(t *testing.T) {
	l := unheldLane()
	first := l.Send(Command{Action: control.Pause})
	abandoned := l.Send(Command{Action: control.Skip})
	last := l.Send(Command{Action: control.Resume})

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := abandoned.Wait(ended); err == nil || l.mailbox.has(control.Skip) {
		t.Errorf("the wait gave %v, and the command is still there: %t", err, l.mailbox.has(control.Skip))
	}

	for _, want := range []*Command{first, last, nil} {
		if got := l.mailbox.take(); got != want {
			t.Errorf("took %+v, want %+v", got, want)
		}
	}
}

func TestAFullMailboxRefusesCommands(t *testing.T) {
	l := unheldLane()
	for range maxCommands {
		l.Send(Command{Action: control.Pause})
	}

	err := l.Send(Command{Action: control.Resume}).Wait(t.Context())
	if err == nil || len(l.mailbox.commands) != maxCommands {
		t.Errorf("got %v, with %d commands waiting", err, len(l.mailbox.commands))
	}
}

func TestALaneThatIsBeingRemovedRefusesCommands(t *testing.T) {
	l := unheldLane()
	l.Remove()

	if err := l.Send(Command{Action: control.Pause}).Wait(t.Context()); !errors.Is(err, errRemoved) {
		t.Errorf("got %v", err)
	}
}
