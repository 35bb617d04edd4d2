package mirror

import (
	"cmp"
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
	"mirrord/mirror/internal/groups"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/state"
)

// StrandedPolicy says what becomes of records that never left the old source.
type StrandedPolicy string

// The policies. With none, a failback only lists such records.
const (
	ExportStranded  StrandedPolicy = "export"
	DeliverStranded StrandedPolicy = "deliver"
	DiscardStranded StrandedPolicy = "discard"
)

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

type failback struct {
	*target
	cfg        *config.Config
	opt        FailbackOptions
	source     *kafka.Cluster
	mirrors    []*config.Mirror
	origins    *ingest.Origins
	workspaces *memory.Workspaces
	forward    *handover.Taker
	lanes      []state.Lane // the promoted ones
}

// Failback copies what was written on promoted topics back to the old source,
// moves the groups back and restores the forward mirror. Run again, it does only
// what is left.
func Failback(ctx context.Context, cfg *config.Config, opt FailbackOptions) (out status.Failback, err error) {
	cfg, err = cfg.Resolved()
	if err != nil {
		return out, err
	}

	f := &failback{cfg: cfg, opt: opt, workspaces: memory.NewWorkspaces(cfg.Memory)}
	if f.target, err = openTarget(ctx, cfg, opt.Scope); err != nil {
		return out, err
	}
	defer f.Close()
	if f.source, f.mirrors, err = f.openSource(ctx, cfg, opt.Scope); err != nil {
		return out, err
	}
	defer f.source.Close()
	f.origins = newOrigins(cfg, f.source.Name, f.source.ID(), func(string) string { return f.ID() })
	defer f.origins.Cluster.Close()
	if err = f.findLanes(); err != nil || len(f.lanes) == 0 {
		return out, err
	}
	if out.Stranded, err = f.list(ctx); err != nil || opt.DryRun {
		return out, err
	}
	if err := f.settleAll(ctx, out.Stranded); err != nil {
		return out, err
	}
	return out, f.reverse(ctx, &out)
}

func (f *failback) findLanes() error {
	lanes, err := f.target.lanes(Scope{From: f.source.ID(), Topic: f.opt.Topic}, func(state.Lane) bool { return true })
	for _, lane := range lanes {
		if claim, _ := f.store.Current(lane); claim.Hold != state.Promoted {
			continue
		} else if claim.Keyed {
			return fmt.Errorf("%w: %s cannot be failed back, since %w; choose other topics with --topic", ErrUnfinished, lane.Topic, handover.ErrKeyed)
		} else if lane.Topic != lane.TargetTopic {
			return fmt.Errorf("%w: %s is mirrored as %s, and failback needs unchanged names; choose other topics with --topic", ErrUnfinished, lane.Topic, lane.TargetTopic)
		}
		f.lanes = append(f.lanes, lane)
	}
	f.forward = newTaker(f.Cluster, f.source.ID(), f.source.Name)
	return err
}

func (f *failback) settleAll(ctx context.Context, all []status.Stranded) error {
	switch {
	case !slices.ContainsFunc(all, func(s status.Stranded) bool { return s.Records > 0 }):
	case f.opt.Stranded == "":
		return fmt.Errorf("%w: some records never left %s; choose --stranded deliver, export or discard", ErrUnfinished, f.source.Name)
	case f.opt.Stranded == ExportStranded:
		if err := f.export(ctx, all); err != nil {
			return err
		}
	}
	for i, s := range all {
		if s.From < s.To {
			if err := f.settle(ctx, f.lanes[i], s); err != nil {
				return err
			}
		}
	}
	return nil
}

// take claims lanes on a cluster, all or none.
func (f *failback) take(ctx context.Context, on *target, taker *handover.Taker, requests []*handover.Request) ([]*handover.Request, error) {
	on.takeAll(ctx, taker, requests)
	for _, r := range requests {
		if r.Err != nil {
			return nil, fmt.Errorf("take %s on %s: %w", r.Lane.Target(), on.Name, r.Err)
		}
	}
	return requests, nil
}

// reverse mirrors the lanes the other way, from their boundaries on.
func (f *failback) reverse(ctx context.Context, out *status.Failback) error {
	store, err := state.OpenOrCreate(ctx, f.source)
	if err != nil {
		return err
	}
	home := &target{f.source, store}
	var back []state.Lane
	var unclaimed []*handover.Request
	for _, lane := range f.lanes {
		claim, _ := f.store.Current(lane)
		lane.Source = f.ID()
		if _, known := store.Current(lane); !known {
			unclaimed = append(unclaimed, &handover.Request{Lane: lane, Origin: state.Position{TopicID: claim.TargetID, Next: claim.Boundary}, Close: true})
		}
		back = append(back, lane)
	}
	if _, err := f.take(ctx, home, newTaker(f.source, f.ID(), f.Name), unclaimed); err != nil {
		return err
	}
	if out.CopiedBack, err = f.copyBack(ctx); err != nil || f.opt.KeepPromoted {
		return err
	}
	if err := cmp.Or(store.CatchUp(ctx), f.checkQuiet(ctx, home, back)); err != nil {
		return err
	}
	sync := groups.Sync{Source: f.Cluster, Target: f.source, Inbound: func(context.Context) (*state.Store, error) { return f.store, nil }}
	out.Groups, err = sync.Round(ctx, store, back, groups.Matching(f.mirrors, func(state.Lane, *config.Mirror) bool { return true }, f.store.Groups(f.source.ID())))
	if err != nil {
		return err
	}
	lifts := make([]*handover.Request, len(f.lanes))
	for i, lane := range f.lanes {
		lifts[i] = &handover.Request{Lane: lane, Hold: new(state.Hold("")), Close: true}
	}
	_, err = f.take(ctx, f.target, f.forward, lifts)
	out.Restored = err == nil
	return err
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
	cfg := *f.cfg
	cfg.Heartbeats, cfg.Fleet = nil, ""
	cfg.Classes, cfg.Spool.MaxBytes = []config.Class{{Topics: whitelist, Compact: new(false)}}, min(cfg.Spool.MaxBytes, 1<<30)
	cfg.Mirrors = []config.Mirror{{
		Source: f.Name, Targets: []string{f.source.Name}, Topics: filter.Topics{Whitelist: whitelist}, Rename: "{topic}", RefreshInterval: time.Second,
		SyncSettings: config.LeaveSettings,
	}}
	if cfg.Spool.Dir, err = os.MkdirTemp("", "mirrord-failback-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(cfg.Spool.Dir)
	d, err := Open(&cfg, f.opt.Log)
	if err != nil {
		return 0, err
	}
	err = d.Run(ctx, true)
	for _, lane := range d.lanes() {
		records += lane.DeliveredRecords
	}
	return records, errors.Join(err, d.Close())
}

// checkQuiet refuses to finish while the target is still being written to.
func (f *failback) checkQuiet(ctx context.Context, home *target, back []state.Lane) error {
	ends := f.Offsets(ctx, sourcePartitions(back), kafka.End)
	for _, lane := range back {
		if claim, _ := home.store.Current(lane); ends[lane.From()].Err != nil {
			return ends[lane.From()].Err
		} else if claim.Position.Next < ends[lane.From()].Offset {
			return fmt.Errorf("%w: %s is still being written on %s; stop its producers and run this again", ErrUnfinished, lane.From(), f.Name)
		}
	}
	return nil
}
