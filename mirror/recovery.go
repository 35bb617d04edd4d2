package mirror

// The commands that work without a daemon.

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"mirrord/config"
	"mirrord/internal/status"
	"mirrord/mirror/internal/failover"
)

type (
	// Scope chooses lanes. Its fields From and To name a source and a target, and are
	// needed only if there are several. An empty Topic chooses every topic.
	Scope = failover.Scope
	// FailoverOptions says what to fail over: a Scope, perhaps narrowed to one Group. Wait
	// is how long a living daemon may take to drain its spool. It also has DryRun and Progress.
	FailoverOptions = failover.Options
	// FailbackOptions says what to fail back. Its Scope names the clusters in the forward
	// direction. Stranded and ExportFile are for records that never left the old source, and
	// KeepPromoted only copies back. It also has DryRun and Log.
	FailbackOptions = failover.FailbackOptions
	// StrandedPolicy says what becomes of records that never left the old source.
	StrandedPolicy = failover.StrandedPolicy
	// VerifyOptions says what to compare: a Scope, from Since until Until. A zero time sets
	// no bound. It also has Progress.
	VerifyOptions = failover.VerifyOptions
	// PruneOptions says which copies to prune: a Scope. It also has DryRun and Progress.
	PruneOptions = failover.PruneOptions
	// Pruning is a partition's Comparison, and how many of its deleted keys were Pruned.
	Pruning = status.Pruning
	// Query names Offsets of one Partition of its Scope's topic. With Reverse they are the
	// target's. TargetTopic is needed only if the topic is mirrored under several names.
	Query = failover.Query
	// Translation is a SourceOffset and the TargetOffset that goes with it. Shortfall is how
	// far SourceOffset lies beyond what was delivered. TargetPartition is set if records are
	// partitioned by key: an offset then has a translation on each partition.
	Translation = failover.Translation
)

// The policies for stranded records. With none, a failback only lists them.
const (
	ExportStranded  = failover.ExportStranded
	DeliverStranded = failover.DeliverStranded
	DiscardStranded = failover.DiscardStranded
)

var (
	// ErrAmbiguous is wrapped by the error of a command that does not single out a cluster or a lane.
	ErrAmbiguous = failover.ErrAmbiguous
	// ErrBehind is wrapped by the error of a wait that ran out of time.
	ErrBehind = failover.ErrBehind
	// ErrUnfinished is wrapped by the error of a failback that needs a person.
	ErrUnfinished = failover.ErrUnfinished
)

func orSilent(progress func(done, total int)) func(done, total int) {
	if progress == nil {
		return func(int, int) {}
	}
	return progress
}

// Failover promotes target topics and moves groups to them, from the target alone.
// Run again, it does only what is left.
func Failover(ctx context.Context, cfg *config.Config, opt FailoverOptions) (status.Failover, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return status.Failover{}, err
	}
	opt.Progress = orSilent(opt.Progress)
	return failover.Failover(ctx, cfg, opt)
}

// Failback copies what was written on promoted topics back to the old source,
// moves the groups back and restores the forward mirror. Run again, it does only
// what is left.
func Failback(ctx context.Context, cfg *config.Config, opt FailbackOptions) (status.Failback, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return status.Failback{}, err
	}
	if opt.Log == nil {
		opt.Log = slog.New(slog.DiscardHandler)
	}
	return failover.Failback(ctx, cfg, opt, runOnce)
}

func runOnce(ctx context.Context, cfg *config.Config, log *slog.Logger) (records int64, err error) {
	d, err := Open(cfg, log)
	if err != nil {
		return 0, err
	}

	err = d.Run(ctx, true)
	for _, lane := range d.lanes() {
		records += lane.DeliveredRecords
	}
	return records, errors.Join(err, d.Close())
}

// Rehearse fails over into scratch groups, using nothing from the source, and
// then grades that against the source if it is up. It fences nothing, and with
// dryRun it makes nothing.
func Rehearse(ctx context.Context, cfg *config.Config, scope Scope, dryRun bool) (status.Rehearsal, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return status.Rehearsal{}, err
	}
	return failover.Rehearse(ctx, cfg, scope, dryRun)
}

// Verify compares what has been delivered with the source, and only reads.
func Verify(ctx context.Context, cfg *config.Config, opt VerifyOptions) ([]status.Comparison, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return nil, err
	}
	opt.Progress = orSilent(opt.Progress)
	return failover.Verify(ctx, cfg, opt)
}

// Prune deletes from a copy the keys that the source has deleted, and whose tombstones expired
// before they were fetched. It takes each such partition from its daemon for a moment.
func Prune(ctx context.Context, cfg *config.Config, opt PruneOptions) ([]Pruning, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return nil, err
	}
	opt.Progress = orSilent(opt.Progress)
	return failover.Prune(ctx, cfg, opt)
}

// Caveats says in words why a copy may not be its source's, though Wait and Verify pass: a loss
// that nobody has acknowledged, a topic that the source does not list, or a copy that keeps less.
func Caveats(ctx context.Context, cfg *config.Config, scope Scope) ([]string, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return nil, err
	}
	return failover.Caveats(ctx, cfg, scope)
}

// Wait reads the source's ends, and returns once the target has acknowledged
// them. It gives the number of lanes, and calls progress as they arrive.
func Wait(ctx context.Context, cfg *config.Config, scope Scope, timeout time.Duration, progress func(done, total int)) (int, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return 0, err
	}
	return failover.Wait(ctx, cfg, scope, timeout, orSilent(progress))
}

// Translate answers from the target alone, and writes nothing.
func Translate(ctx context.Context, cfg *config.Config, q Query) ([]Translation, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return nil, err
	}
	return failover.Translate(ctx, cfg, q)
}

// TranslateGroup translates a group's saved offsets, from the target alone, and
// writes nothing.
func TranslateGroup(ctx context.Context, cfg *config.Config, scope Scope, group string) (status.Group, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return status.Group{}, err
	}
	return failover.TranslateGroup(ctx, cfg, scope, group)
}
