package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"mirrord/internal/vfs/memfs"
	"mirrord/mirror/internal/lane"
	"mirrord/spool"
)

var silent = slog.New(slog.DiscardHandler)

// host is a machine with a spool, on which one process after another runs.
type host struct {
	*world
	index       int
	log         *spool.Log // nil while it has no spool
	checkpoint  lane.Checkpoint
	frozenUntil time.Time

	process   *process // nil while none runs
	processes int
	cancel    context.CancelFunc
	// The scheduler sends on turn, and the process answers on yielded: true if it has ended.
	turn    chan struct{}
	yielded chan bool
}

func (h *host) name() string { return string(rune('a' + h.index)) }

func (h *host) start() {
	if h.log == nil {
		h.makeSpool()
	}
	h.processes++
	h.turn = make(chan struct{})
	h.yielded = make(chan bool)
	h.logf("%s starts", h.name())

	ctx, cancel := context.WithCancel(context.Background())
	h.cancel = cancel
	h.process = newProcess(h, fmt.Sprint(h.name(), "/", h.processes))
	go func() {
		<-h.turn
		h.guard(func() { h.process.run(ctx) })
		h.yielded <- true
	}()
}

func (h *host) makeSpool() {
	s, err := spool.Open(spool.Options{Dir: "/spool", MaxBytes: 1 << 30, SegmentBytes: 1 << 20, Logger: silent, FS: memfs.New()})
	if err != nil {
		panic(err)
	}
	h.log, err = s.Create("", spool.Identity{Source: "source", Topic: laneKey.Topic, Generation: 1}, h.source.start)
	if err != nil {
		panic(err)
	}
}

// yield is where a process waits for its next turn.
func (h *host) yield() {
	h.yielded <- false
	<-h.turn
}

// resume lets the process run up to its next request.
func (h *host) resume() {
	h.turn <- struct{}{}
	if ended := <-h.yielded; ended {
		h.cancel()
		h.process = nil
	}
}

// kill ends the process where it stands. None of its requests is made after that.
func (h *host) kill() {
	if h.process == nil {
		return
	}
	h.logf("%s is killed", h.name())
	h.cancel()
	for h.process != nil {
		h.resume()
	}
}

// stop asks the process to close its claim and end.
func (h *host) stop() {
	if h.process != nil {
		h.process.stopping = true
	}
}

func (h *host) withLane(do func(*lane.Lane)) {
	if h.process != nil {
		do(h.process.lane)
	}
}

func (h *host) loseSpool() {
	h.kill()
	h.log = nil
	h.checkpoint = lane.Checkpoint{}
}

// dropSegments loses all that the spool holds, as damage does. A lane must fetch it again,
// and may get other records than it has sent.
func (h *host) dropSegments() {
	if h.log == nil {
		return
	}
	_, end := h.log.Range()
	if err := errors.Join(h.log.Roll(), h.log.Release(end, -1)); err != nil {
		panic(err)
	}
}
