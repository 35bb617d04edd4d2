// Package compaction decides which spooled records survive, and when a log is
// cleaned. The spool makes each switch durable.
package compaction

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"syscall"
	"time"

	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/spool"
)

const (
	lookEvery = 500 * time.Millisecond
	// A log that could not be cleaned is left alone for this long.
	retryFailed = 10 * time.Minute
	retryFull   = 5 * time.Second
)

// Options sizes a cleaner.
type Options struct {
	Threads int
	// DedupeBytes is shared by the threads' key maps.
	DedupeBytes int64
	// BytesPerSecond limits reading and writing together, or is 0.
	BytesPerSecond int64
	// ExpansionLimit is the most that one batch may decompress to.
	ExpansionLimit int
	Logger         *slog.Logger
	// Candidates lists the logs that are compacted, as they are now.
	Candidates func() []Candidate
}

// Cleaner compacts logs, the dirtiest first. It is safe for concurrent use.
type Cleaner struct {
	opt   Options
	limit pause.Pace

	mu        sync.Mutex
	changed   sync.Cond // a round has ended
	logs      map[*spool.Log]*logState
	pausedAll bool // logs that are new start paused
}

type logState struct {
	abort     context.CancelFunc // set while a round is under way
	paused    bool
	failure   error
	notBefore time.Time
	behind    time.Time // since when the backlog has been worth an early roll
	rounds    int64
	saved     int64
}

// New makes a cleaner that is not yet running.
func New(opt Options) *Cleaner {
	if opt.Logger == nil {
		opt.Logger = slog.New(slog.DiscardHandler)
	}

	c := &Cleaner{opt: opt, logs: map[*spool.Log]*logState{}}
	c.limit.Rate, c.changed.L = opt.BytesPerSecond, &c.mu
	return c
}

// Run cleans until ctx ends.
func (c *Cleaner) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for range c.opt.Threads {
		wg.Go(func() {
			for c.Step(ctx) || pause.For(ctx, lookEvery) {
				if ctx.Err() != nil {
					return
				}
			}
		})
	}
	wg.Wait()
}

// Step runs one round on the dirtiest log that is due, and reports whether there
// was one.
func (c *Cleaner) Step(ctx context.Context) bool {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	now := time.Now()
	candidate, p, state := c.choose(now, abort)
	if state == nil {
		return false
	}
	result, err := c.clean(ctx, candidate, p, now)
	id := candidate.Log.Identity()
	log := c.opt.Logger.With("source", id.Source, "topic", id.Topic, "partition", id.Partition)
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.changed.Broadcast()
	state.abort, state.saved = nil, state.saved+result.Before-result.After
	switch {
	case err == nil:
		state.failure = nil
		if state.rounds++; p.overdue {
			// Old records that keep arriving are always overdue.
			state.notBefore = time.Now().Add(lookEvery/2 + 4*time.Since(now))
		}
		log.Debug("compacted", "bytes_before", result.Before, "bytes_after", result.After, "cleaned_to", result.CleanedTo)
	case ctx.Err() != nil || errors.Is(err, spool.ErrMoved): // aborted, or overtaken by delivery
	default:
		if state.failure == nil {
			log.Warn("a partition cannot be compacted; it is still delivered", "error", err)
		}
		state.failure, state.notBefore = err, now.Add(retryFailed)
		if errors.Is(err, spool.ErrFull) || errors.Is(err, syscall.ENOSPC) {
			state.notBefore = now.Add(retryFull)
		}
	}
	return true
}

// refresh gives the candidates, and keeps a state for exactly those. It needs c.mu.
func (c *Cleaner) refresh() []Candidate {
	candidates := c.opt.Candidates()
	known := c.logs
	c.logs = make(map[*spool.Log]*logState, len(candidates))
	for _, candidate := range candidates {
		if c.logs[candidate.Log] = known[candidate.Log]; known[candidate.Log] == nil {
			c.logs[candidate.Log] = &logState{paused: c.pausedAll}
		}
	}
	return candidates
}

func (c *Cleaner) choose(now time.Time, abort context.CancelFunc) (best Candidate, bestPlan plan, chosen *logState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, candidate := range c.refresh() {
		state := c.logs[candidate.Log]
		if state.abort != nil || state.paused || now.Before(state.notBefore) || candidate.Log.Bytes() == 0 {
			continue
		}
		p := candidate.plan(now)
		if !p.backlogged {
			state.behind = time.Time{}
		} else if state.behind.IsZero() {
			state.behind = now
		}
		// A backlog that a target is about to take is not worth a roll.
		if (p.activeDue || p.backlogged && now.Sub(state.behind) >= lookEvery) && candidate.Log.Roll() == nil {
			p, state.behind = candidate.plan(now), time.Time{}
		}
		if p.due(candidate.Policy) && (chosen == nil || p.ratio() > bestPlan.ratio()) {
			best, bestPlan, chosen = candidate, p, state
		}
	}
	if chosen != nil {
		chosen.abort = abort
	}
	return best, bestPlan, chosen
}

// Status reports on every log that is compacted.
func (c *Cleaner) Status() []status.Cleaning {
	c.mu.Lock()
	defer c.mu.Unlock()
	candidates := c.refresh()
	all := make([]status.Cleaning, len(candidates))
	for i, candidate := range candidates {
		id, state := candidate.Log.Identity(), c.logs[candidate.Log]
		all[i] = status.Cleaning{
			Source: id.Source, Topic: id.Topic, Partition: id.Partition, Generation: id.Generation, State: state.name(),
			DirtyRatio: DirtyRatio(candidate.Log), CleanedTo: cleanedTo(candidate.Log), Rounds: state.rounds, SavedBytes: state.saved,
		}
		if state.failure != nil {
			all[i].Error = state.failure.Error()
		}
	}
	return all
}

func (s *logState) name() status.CleanerState {
	switch {
	case s.abort != nil && s.paused:
		return status.CleanerAborted
	case s.abort != nil:
		return status.CleanerInProgress
	case s.paused:
		return status.CleanerPaused
	}
	return status.CleanerIdle
}

// SetPaused pauses or resumes the logs that selects accepts or, if it is nil,
// all logs now and to come. Pausing aborts a round that is under way, and waits
// until its partial output is gone. Resuming also retries a log that had failed.
func (c *Cleaner) SetPaused(paused bool, selects func(spool.Identity) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refresh()
	if selects == nil {
		c.pausedAll = paused
	}
	var aborted []*logState
	for log, state := range c.logs {
		if selects != nil && !selects(log.Identity()) {
			continue
		}
		if state.paused, state.notBefore = paused, (time.Time{}); paused && state.abort != nil {
			state.abort()
			aborted = append(aborted, state)
		}
	}
	for slices.ContainsFunc(aborted, func(s *logState) bool { return s.abort != nil && s.paused }) {
		c.changed.Wait()
	}
}
