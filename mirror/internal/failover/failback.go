package failover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"mirrord/config"
	"mirrord/filter"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/groups"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
)

// maxCopyBackSpool bounds the temporary spool of the copy back.
const maxCopyBackSpool = 1 << 30

// ErrUnfinished is wrapped by the error of a failback that needs a person.
var ErrUnfinished = errors.New("the failback is not finished")

// FailbackOptions says what to fail back, and how. Its scope names the clusters
// in the forward direction.
type FailbackOptions struct {
	Scope
	Stranded   StrandedPolicy
	ExportFile string
	// KeepPromoted only copies back, while applications still run on the target.
	KeepPromoted bool
	DryRun       bool
	Log          *slog.Logger
}

// RunOnce mirrors all that a configuration's source holds, and counts the records.
type RunOnce func(context.Context, *config.Config, *slog.Logger) (records int64, err error)

type failback struct {
	cfg        *config.Config
	opt        FailbackOptions
	runOnce    RunOnce
	workspaces *memory.Workspaces

	// The clusters are named for the forward direction.
	source  *source
	target  *target
	forward *handover.Claimer
	lanes   []claim.Lane // the promoted ones
}

// Failback copies what was written on promoted topics back to the old source,
// moves the groups back and restores the forward mirror.
func Failback(ctx context.Context, cfg *config.Config, opt FailbackOptions, runOnce RunOnce) (out status.Failback, err error) {
	f := &failback{cfg: cfg, opt: opt, runOnce: runOnce, workspaces: memory.NewWorkspaces(cfg.Memory)}
	f.target, err = openTarget(ctx, cfg, opt.Scope)
	if err != nil {
		return out, err
	}
	defer f.target.Close()
	f.source, err = f.target.openSource(ctx, cfg, opt.Scope)
	if err != nil {
		return out, err
	}
	defer f.source.Close()
	f.forward = f.target.newClaimer(f.source.ID(), f.source.Name)

	f.lanes, err = f.promotedLanes()
	if err != nil || len(f.lanes) == 0 {
		return out, err
	}
	out.Stranded, err = f.listStranded(ctx)
	if err != nil || opt.DryRun {
		return out, err
	}
	if err := f.settleStranded(ctx, out.Stranded); err != nil {
		return out, err
	}

	err = f.reverse(ctx, &out)
	return out, err
}

func (f *failback) promotedLanes() ([]claim.Lane, error) {
	lanes, err := f.target.claimedLanes(Scope{From: f.source.ID(), Topic: f.opt.Topic}, func(claim.Lane) bool { return true })
	if err != nil {
		return nil, err
	}

	var promoted []claim.Lane
	for _, lane := range lanes {
		switch current, _ := f.target.store.Current(lane); {
		case current.Hold != claim.Promoted:
		case current.Keyed:
			return nil, fmt.Errorf("%w: %s cannot be failed back, since %w; choose other topics with --topic", ErrUnfinished, lane.Topic, handover.ErrKeyed)
		case lane.Topic != lane.TargetTopic:
			return nil, fmt.Errorf("%w: %s is mirrored as %s, and failback needs unchanged names; choose other topics with --topic", ErrUnfinished, lane.Topic, lane.TargetTopic)
		default:
			promoted = append(promoted, lane)
		}
	}
	return promoted, nil
}

// claimOrFail is claimAll for a caller that needs every lane.
func (t *target) claimOrFail(ctx context.Context, claimer *handover.Claimer, requests ...*handover.Request) error {
	t.claimAll(ctx, claimer, requests)
	for _, r := range requests {
		if r.Err != nil {
			return fmt.Errorf("claim %s on %s: %w", r.Lane.Target(), t.Name, r.Err)
		}
	}
	return nil
}

// reverse mirrors the lanes the other way, from their boundaries on, and then lifts the promotion.
func (f *failback) reverse(ctx context.Context, out *status.Failback) error {
	store, err := state.OpenOrCreate(ctx, f.source.Cluster, 0)
	if err != nil {
		return err
	}
	home := &target{Cluster: f.source.Cluster, store: store}
	back, err := f.startAtBoundaries(ctx, home)
	if err != nil {
		return err
	}

	out.CopiedBack, err = f.copyBack(ctx)
	if err != nil || f.opt.KeepPromoted {
		return err
	}
	if err := f.checkQuiet(ctx, home, back); err != nil {
		return err
	}

	inbound := func(context.Context) (*state.Store, error) { return f.target.store, nil }
	sync := groups.Sync{Source: f.target.Cluster, Target: home.Cluster, Inbound: inbound}
	everyLane := func(claim.Lane, *config.Mirror) bool { return true }
	out.Groups, err = sync.Round(ctx, home.store, back, groups.Matching(f.source.mirrors, everyLane, f.target.store.Groups(f.source.ID())))
	if err != nil {
		return err
	}

	lifts := make([]*handover.Request, len(f.lanes))
	for i, lane := range f.lanes {
		lifts[i] = &handover.Request{Lane: lane, Intent: claim.Intent{Hold: new(claim.NoHold), Close: true}}
	}
	err = f.target.claimOrFail(ctx, f.forward, lifts...)
	out.Restored = err == nil
	return err
}

// startAtBoundaries gives the lanes that lead back. One that is new starts where the promotion began.
func (f *failback) startAtBoundaries(ctx context.Context, home *target) ([]claim.Lane, error) {
	var back []claim.Lane
	var unclaimed []*handover.Request
	for _, lane := range f.lanes {
		promoted, _ := f.target.store.Current(lane)
		lane.Source = f.target.ID()
		back = append(back, lane)

		if _, started := home.store.Current(lane); !started {
			origin := claim.Position{TopicID: promoted.TargetID, Next: promoted.Boundary}
			unclaimed = append(unclaimed, &handover.Request{Lane: lane, Intent: claim.Intent{Origin: origin, Close: true}})
		}
	}
	return back, home.claimOrFail(ctx, home.newClaimer(f.target.ID(), f.target.Name), unclaimed...)
}

// copyBack runs a daemon once, on a spool of its own. The forward lanes in the
// target's state topic make it leave mirrored records out.
func (f *failback) copyBack(ctx context.Context) (records int64, err error) {
	var names []string
	for _, lane := range f.lanes {
		names = append(names, regexp.QuoteMeta(lane.Topic))
	}
	whitelist, err := filter.Compile(strings.Join(slices.Compact(names), "|"))
	if err != nil {
		return 0, err
	}
	dir, err := newScratchSpool()
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)

	cfg := *f.cfg
	cfg.Heartbeats = nil
	cfg.Fleet = ""
	cfg.Spool.Dir = dir
	cfg.Spool.MaxBytes = min(cfg.Spool.MaxBytes, maxCopyBackSpool)
	cfg.Classes = []config.Class{{Topics: whitelist, Compact: new(false)}}
	cfg.Mirrors = []config.Mirror{{
		Source:          f.target.Name,
		Targets:         []string{f.source.Name},
		Topics:          filter.Topics{Whitelist: whitelist},
		Rename:          "{topic}",
		RefreshInterval: time.Second,
		SyncSettings:    config.LeaveSettings,
	}}
	return f.runOnce(ctx, &cfg, f.opt.Log)
}

// checkQuiet refuses to finish while the target is still being written to.
func (f *failback) checkQuiet(ctx context.Context, home *target, back []claim.Lane) error {
	if err := home.store.CatchUp(ctx); err != nil {
		return err
	}

	ends := f.target.Offsets(ctx, sourcePartitions(back), kafka.End)
	for _, lane := range back {
		end := ends[lane.From()]
		if end.Err != nil {
			return end.Err
		}
		if current, _ := home.store.Current(lane); current.Position.Next < end.Offset {
			return fmt.Errorf("%w: %s is still being written on %s; stop its producers and run this again", ErrUnfinished, lane.From(), f.target.Name)
		}
	}
	return nil
}
