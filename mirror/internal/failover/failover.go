package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mirrord/config"
	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/groups"
	"mirrord/mirror/internal/handover"
)

const (
	// A daemon reports at least every 5 s, so one that is silent for this long is
	// taken for dead. Being wrong about that costs only the wait: the fence holds.
	reportSilence = 7 * time.Second
	// clockSlack is how far the daemon's clock may be behind ours.
	clockSlack = 20 * time.Second
	// promoteTries is how often a lane is claimed while a starting daemon competes for it.
	promoteTries = 3
)

// Options says what to fail over, and how.
type Options struct {
	Scope
	// Group narrows it to one group, and to the topics that it reads.
	Group string
	// Wait is how long a living daemon may take to drain its spool, or 0.
	Wait     time.Duration
	DryRun   bool
	Progress func(done, total int)
}

// Failover promotes target topics and moves groups to them, from the target alone.
func Failover(ctx context.Context, cfg *config.Config, opt Options) (status.Failover, error) {
	var out status.Failover
	t, err := openTarget(ctx, cfg, opt.Scope)
	if err != nil {
		return out, err
	}
	defer t.Close()
	lanes, _, err := t.groupLanes(opt.Scope, opt.Group)
	if err != nil {
		return out, err
	}

	var failures map[claim.Lane]error
	survey := handover.Survey
	if !opt.DryRun {
		if err := t.letDrain(ctx, t.unpromoted(lanes), opt); err != nil {
			return out, err
		}
		failures = t.promote(ctx, lanes)
		survey = handover.Stored // promoting has just reconciled them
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

	_, saved, err := t.groupLanes(opt.Scope, opt.Group) // the daemon may have saved newer offsets
	mover := groups.Mover{Target: t.Cluster, Store: t.store, Lanes: surveyed, DryRun: opt.DryRun, Renew: true}
	out.Groups = mover.Move(ctx, saved)
	return out, err
}

func (t *target) unpromoted(lanes []claim.Lane) []claim.Lane {
	return slices.DeleteFunc(slices.Clone(lanes), func(lane claim.Lane) bool {
		current, _ := t.store.Current(lane)
		return current.Hold == claim.Promoted
	})
}

// letDrain waits, if a daemon lives, until it has delivered what it had spooled.
func (t *target) letDrain(ctx context.Context, lanes []claim.Lane, opt Options) error {
	lanes = slices.DeleteFunc(lanes, func(lane claim.Lane) bool {
		newest, _ := t.store.Newest(lane)
		return opt.Wait == 0 || newest.Closed || t.store.Age(newest.Owner) > reportSilence+clockSlack
	})
	stale := map[claim.Lane]time.Time{}
	for _, lane := range lanes {
		stale[lane] = t.store.Report(lane).Written
	}

	// The goal is from the first report after we began, since a source that lives keeps moving it.
	goals := map[claim.Lane]int64{}
	drained := func(lane claim.Lane, p claim.Position) bool {
		if _, known := goals[lane]; !known {
			if report := t.store.Report(lane); report.Written.After(stale[lane]) {
				goals[lane] = report.Spooled
			}
		}
		goal, known := goals[lane]
		newest, _ := t.store.Newest(lane)
		return known && p.Next >= goal || t.store.Silence(newest.Owner) > reportSilence
	}

	behind, err := t.awaitPositions(ctx, lanes, time.Now().Add(opt.Wait), opt.Progress, drained)
	if err != nil || len(behind) == 0 {
		return err
	}
	return fmt.Errorf("%w: the daemon has not drained %d partitions, such as %s; nothing was changed, so fix them, raise --timeout or use --no-wait",
		ErrBehind, len(behind), behind[0].From())
}

// promote claims the lanes, behind a fence, with a hold that keeps every daemon out.
func (t *target) promote(ctx context.Context, lanes []claim.Lane) map[claim.Lane]error {
	newest, _ := t.store.Newest(lanes[0])
	claimer := t.newClaimer(lanes[0].Source, newest.Source)

	failures := map[claim.Lane]error{}
	for try := 0; try < promoteTries && len(t.unpromoted(lanes)) > 0; try++ {
		var requests []*handover.Request
		for _, lane := range t.unpromoted(lanes) {
			requests = append(requests, &handover.Request{Lane: lane, Intent: claim.Intent{Hold: new(claim.Promoted), Close: true}})
		}
		t.claimAll(ctx, claimer, requests)
		for _, r := range requests {
			failures[r.Lane] = r.Err
		}
	}
	return failures
}

// boundary says where a lane's copy ends, and what it lacks.
func (t *target) boundary(lane claim.Lane, s *handover.Surveyed) status.Boundary {
	b := status.Boundary{Topic: lane.Topic, Partition: lane.Partition, TargetTopic: lane.TargetTopic, Missing: []status.Range{}}
	if err := cmp.Or(s.Err, s.Incomplete); err != nil && !errors.Is(err, handover.ErrKeyed) {
		b.Error = err.Error()
		return b
	}

	switch current := s.History.Current(); {
	case current.Keyed:
		b.SourceOffset = current.Position.Next
		b.TargetOffset = -1
	case current.Hold == claim.Promoted:
		b.SourceOffset = s.Map.Last().Next
		b.TargetOffset = current.Boundary
	default:
		b.SourceOffset = s.Map.Last().Next
		b.TargetOffset = s.Span.End
	}

	for _, incident := range s.History.Incidents {
		if incident.Lost > 0 {
			b.Missing = append(b.Missing, status.Range{From: incident.From, To: incident.To, Reason: string(incident.Kind)})
		}
	}
	report := t.store.Report(lane)
	if report.End > b.SourceOffset {
		b.Missing = append(b.Missing, status.Range{From: b.SourceOffset, To: report.End, Reason: "not_delivered"})
	}
	if !report.Seen.IsZero() {
		b.KnownUntil = &report.Seen
	}
	return b
}
