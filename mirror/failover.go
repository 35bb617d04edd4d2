package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mirrord/config"
	"mirrord/internal/status"
	"mirrord/mirror/internal/groups"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
)

const (
	// A daemon reports at least every 5 s, so one that is silent for this long is
	// taken for dead. Being wrong about that costs only the wait: the fence holds.
	reportSilence = 7 * time.Second
	// clockSlack is how far the daemon's clock may be behind ours.
	clockSlack = 20 * time.Second
	// promoteTries is how often a lane is taken while a starting daemon competes for it.
	promoteTries = 3
)

// FailoverOptions says what to fail over, and how.
type FailoverOptions struct {
	Scope
	// Group narrows it to one group, and to the topics that it reads.
	Group string
	// Wait is how long a living daemon may take to drain its spool, or 0.
	Wait     time.Duration
	DryRun   bool
	Progress func(done, total int)
}

// Failover promotes target topics and moves groups to them, from the target alone.
// Run again, it does only what is left.
func Failover(ctx context.Context, cfg *config.Config, opt FailoverOptions) (out status.Failover, err error) {
	cfg, err = cfg.Resolved()
	if err != nil {
		return out, err
	}
	if opt.Progress == nil {
		opt.Progress = func(int, int) {}
	}

	t, err := openTarget(ctx, cfg, opt.Scope)
	if err != nil {
		return out, err
	}
	defer t.Close()
	lanes, _, err := t.groupLanes(opt.Scope, opt.Group)
	if err != nil {
		return out, err
	}
	failures, survey := map[state.Lane]error{}, handover.Survey
	if !opt.DryRun {
		if err := t.letDrain(ctx, t.unpromoted(lanes), opt); err != nil {
			return out, err
		}
		failures, survey = t.promote(ctx, lanes), handover.Stored
	}
	surveyed, err := survey(ctx, t.Cluster, t.store, lanes)
	if err != nil {
		return out, err
	}
	for _, lane := range lanes {
		s := surveyed[lane]
		s.Err = cmp.Or(failures[lane], s.Err)
		out.Partitions = append(out.Partitions, t.boundary(lane, s))
	}
	_, saved, err := t.groupLanes(opt.Scope, opt.Group) // the daemon may have saved newer commits
	out.Groups = groups.Mover{Target: t.Cluster, Store: t.store, Lanes: surveyed, DryRun: opt.DryRun, Renew: true}.Move(ctx, saved)
	return out, err
}

func (t *target) unpromoted(lanes []state.Lane) []state.Lane {
	return slices.DeleteFunc(slices.Clone(lanes), func(lane state.Lane) bool {
		claim, _ := t.store.Current(lane)
		return claim.Hold == state.Promoted
	})
}

// letDrain waits, if a daemon lives, until it has delivered what it had spooled.
func (t *target) letDrain(ctx context.Context, lanes []state.Lane, opt FailoverOptions) error {
	lanes = slices.DeleteFunc(lanes, func(lane state.Lane) bool {
		claim, _ := t.store.Newest(lane)
		return opt.Wait == 0 || claim.Closed || t.store.Age(claim.Owner) > reportSilence+clockSlack
	})
	stale, goals := map[state.Lane]time.Time{}, map[state.Lane]int64{}
	for _, lane := range lanes {
		stale[lane], _, _ = t.store.Report(lane)
	}
	// The goal is from the first report after we began, since a source that lives keeps moving it.
	behind, err := t.awaitPositions(ctx, lanes, time.Now().Add(opt.Wait), opt.Progress, func(lane state.Lane, p state.Position) bool {
		goal, known := goals[lane]
		if written, _, backlog := t.store.Report(lane); !known && written.After(stale[lane]) {
			goal, known, goals[lane] = backlog.Spooled, true, backlog.Spooled
		}
		claim, _ := t.store.Newest(lane)
		return known && p.Next >= goal || t.store.Silence(claim.Owner) > reportSilence
	})
	if err == nil && len(behind) > 0 {
		err = fmt.Errorf("%w: the daemon has not drained %d lanes, such as %s; nothing was changed, so mend them, raise --timeout or use --no-wait",
			ErrBehind, len(behind), behind[0].From())
	}
	return err
}

// promote takes the lanes, behind a fence, with claims that keep every daemon out.
func (t *target) promote(ctx context.Context, lanes []state.Lane) map[state.Lane]error {
	newest, _ := t.store.Newest(lanes[0])
	taker, failures := newTaker(t.Cluster, lanes[0].Source, newest.Source), map[state.Lane]error{}
	for try := 0; try < promoteTries && len(t.unpromoted(lanes)) > 0; try++ {
		var requests []*handover.Request
		for _, lane := range t.unpromoted(lanes) {
			requests = append(requests, &handover.Request{Lane: lane, Hold: new(state.Promoted), Close: true})
		}
		t.takeAll(ctx, taker, requests)
		for _, r := range requests {
			failures[r.Lane] = r.Err
		}
	}
	return failures
}

func (t *target) boundary(lane state.Lane, s *handover.Surveyed) status.Boundary {
	b := status.Boundary{Topic: lane.Topic, Partition: lane.Partition, TargetTopic: lane.TargetTopic, Missing: []status.Range{}}
	if err := cmp.Or(s.Err, s.Unsure); err != nil && !errors.Is(err, handover.ErrKeyed) {
		b.Error = err.Error()
		return b
	}
	last := s.History.Current()
	if last.Keyed {
		b.SourceOffset, b.TargetOffset = last.Position.Next, -1
	} else if b.SourceOffset, b.TargetOffset = s.Map[len(s.Map)-1].Next, s.Span.End; last.Hold == state.Promoted {
		b.TargetOffset = last.Boundary
	}
	for _, incident := range s.History.Incidents {
		if incident.Lost > 0 {
			b.Missing = append(b.Missing, status.Range{From: incident.From, To: incident.To, Reason: string(incident.Kind)})
		}
	}
	_, seen, backlog := t.store.Report(lane)
	if backlog.End > b.SourceOffset {
		b.Missing = append(b.Missing, status.Range{From: b.SourceOffset, To: backlog.End, Reason: "not_delivered"})
	}
	if !seen.IsZero() {
		b.KnownUntil = &seen
	}
	return b
}
