package lane

// How others ask a lane for something. Its holder acts on it.

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"mirrord/internal/control"
)

// maxCommands bounds the commands that wait on one lane.
const maxCommands = 64

var errRemoved = errors.New("the partition is no longer mirrored")

type mailbox struct {
	recheck, removal atomic.Bool

	mu       sync.Mutex
	commands []*Command
}

// Command is an operator's command on one lane.
type Command struct {
	Action control.Action
	// Offset, for a skip, is the offset that must be the one skipped.
	Offset *int64
	// SeenAt is where the lane stood when the operator looked.
	SeenAt *int64

	automatic bool // the configuration gave it, and no operator
	lane      *Lane
	done      chan error
}

// Wake implements ingest.Subscriber.
func (l *Lane) Wake() {
	if wake := l.wake.Load(); wake != nil {
		(*wake)()
	}
}

// Recheck asks the lane to make sure of its claim and of the target soon, and to read its
// mailbox. A needless request is harmless.
func (l *Lane) Recheck() {
	l.mailbox.recheck.Store(true)
	l.Wake()
	l.env.Hurry(l)
}

// RecheckRequested reports that the lane's next Recover should not wait.
func (l *Lane) RecheckRequested() bool { return l.mailbox.recheck.Load() }

// Remove asks the lane to finish what is in flight, close its claim and end.
func (l *Lane) Remove() {
	l.mailbox.removal.Store(true)
	l.Recheck()
}

// Leave lets go of the source. The link calls it last, for a lane that has reached Removed.
func (l *Lane) Leave() {
	l.Source.Unsubscribe(l)
	l.env.Notices.Forget(l.noticeKey())
	close(l.gone)
}

// Gone is closed by Leave. From then on the partition can have a new lane.
func (l *Lane) Gone() <-chan struct{} { return l.gone }

// Send posts a command. Wait gives its outcome.
func (l *Lane) Send(c Command) *Command {
	c.lane = l
	c.done = make(chan error, 1)
	if err := l.mailbox.post(&c); err != nil {
		c.done <- err
	}
	l.Recheck()
	return &c
}

// Wait returns once the command's effect is stored on the target. If ctx ends first, the
// command is withdrawn unless the lane has begun it.
func (c *Command) Wait(ctx context.Context) error {
	select {
	case err := <-c.done:
		return err
	case <-ctx.Done():
		c.lane.mailbox.withdraw(c)
		return errors.New("it was not confirmed in time; the target must be reachable")
	}
}

// HasCommands reports whether an operator is waiting for the lane.
func (l *Lane) HasCommands() bool {
	l.mailbox.mu.Lock()
	defer l.mailbox.mu.Unlock()
	return len(l.mailbox.commands) > 0
}

func (m *mailbox) post(c *Command) error {
	m.mu.Lock()
	defer m.mu.Unlock()

	if m.removal.Load() {
		return errRemoved
	}
	if len(m.commands) >= maxCommands {
		return errors.New("too many commands are waiting for the partition; the target must be reachable")
	}
	m.commands = append(m.commands, c)
	return nil
}

func (m *mailbox) withdraw(c *Command) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.commands = slices.DeleteFunc(m.commands, func(other *Command) bool { return other == c })
}

func (m *mailbox) has(action control.Action) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.commands, func(c *Command) bool { return c.Action == action })
}

// take removes and gives the oldest command, or nil.
func (m *mailbox) take() *Command {
	m.mu.Lock()
	defer m.mu.Unlock()

	if len(m.commands) == 0 {
		return nil
	}
	oldest := m.commands[0]
	m.commands = slices.Delete(m.commands, 0, 1)
	return oldest
}
