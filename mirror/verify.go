package mirror

import (
	"cmp"
	"context"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/internal/status"
	"mirrord/mirror/internal/audit"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/policy"
	"mirrord/mirror/internal/state"
)

// VerifyOptions says what to compare. A zero time sets no bound.
type VerifyOptions struct {
	Scope
	Since, Until time.Time
	Progress     func(done, total int)
}

// Verify compares what has been delivered with the source, and only reads.
func Verify(ctx context.Context, cfg *config.Config, opt VerifyOptions) ([]status.Comparison, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return nil, err
	}
	if opt.Progress == nil {
		opt.Progress = func(int, int) {}
	}

	t, err := openTarget(ctx, cfg, opt.Scope)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	source, mirrors, err := t.openSource(ctx, cfg, opt.Scope)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	lanes, err := t.configured(cfg, source, mirrors, opt.Scope)
	if err != nil {
		return nil, err
	}
	surveyed, err := handover.Survey(ctx, t.Cluster, t.store, lanes)
	if err != nil {
		return nil, err
	}
	origins := newOrigins(cfg, source.Name, source.ID(), func(string) string { return t.ID() })
	defer origins.Cluster.Close()
	audits, err := t.audits(ctx, cfg, source, origins, surveyed)
	if err != nil {
		return nil, err
	}
	from, to := offsetsAt(ctx, source, sourcePartitions(lanes), opt.Since), offsetsAt(ctx, source, sourcePartitions(lanes), opt.Until)
	all := make([]status.Comparison, len(lanes))
	var group errgroup.Group
	var mu sync.Mutex
	done := 0
	group.SetLimit(min(2*runtime.GOMAXPROCS(0), int(cfg.Memory>>24)))
	for i, lane := range lanes {
		group.Go(func() error {
			l, tp := audits[lane], lane.From()
			if l.From = from[tp].Offset; !opt.Until.IsZero() {
				l.To = to[tp].Offset
			}
			l.Source.Span.Err = cmp.Or(l.Source.Span.Err, from[tp].Err, to[tp].Err)
			all[i] = l.Compare(ctx)
			mu.Lock()
			defer mu.Unlock()
			done++
			opt.Progress(done, len(lanes))
			return nil
		})
	}
	return all, group.Wait()
}

// audits prepares a comparison of each surveyed lane. The source's spans are read
// after the survey, so they cover all that was delivered.
func (t *target) audits(ctx context.Context, cfg *config.Config, source *kafka.Cluster, origins *ingest.Origins,
	surveyed map[state.Lane]*handover.Surveyed,
) (map[state.Lane]audit.Lane, error) {
	inbound, err := origins.Store(ctx)
	if err != nil {
		return nil, err
	}
	lanes := slices.Collect(maps.Keys(surveyed))
	twoWay, targetTopics := map[string]bool{}, map[string]bool{}
	for _, lane := range lanes {
		if _, known := twoWay[lane.Topic]; !known {
			if twoWay[lane.Topic] = false; inbound != nil {
				twoWay[lane.Topic], _ = origins.TwoWay(lane.Topic, inbound.Inbound(lane.Topic))
			}
		}
		targetTopics[lane.TargetTopic] = true
	}
	sourceSettings := source.TopicSettings(ctx, slices.Collect(maps.Keys(twoWay)))
	targetSettings := t.TopicSettings(ctx, slices.Collect(maps.Keys(targetTopics)))
	spans, workspaces, all := source.Spans(ctx, sourcePartitions(lanes)), memory.NewWorkspaces(cfg.Memory), map[state.Lane]audit.Lane{}
	for lane, s := range surveyed {
		settings := sourceSettings[lane.Topic]
		l := audit.Lane{
			Source:   audit.Side{Cluster: source, Span: spans[lane.From()], Compacted: compacts(settings), Echoes: origins.Echoes},
			Target:   audit.Side{Cluster: t.Cluster, Span: s.Span, Compacted: compacts(targetSettings[lane.TargetTopic])},
			Surveyed: s, Workspaces: workspaces, To: math.MaxInt64,
			SpoolCompacts: policy.For(cfg, source.Name, lane.Topic, settings.Effective).Compaction != nil,
		}
		if l.Source.Span.Err = cmp.Or(l.Source.Span.Err, settings.Err, targetSettings[lane.TargetTopic].Err); twoWay[lane.Topic] {
			l.Target.Echoes = leavingOut(func(producer int64) bool { return !s.History.Ours(producer) }) // other writers belong there
		}
		all[lane] = l
	}
	return all, nil
}

// leavingOut makes a judge for audit.Side of a plain test.
func leavingOut(test func(producer int64) bool) func(context.Context, string) func(int64) (bool, error) {
	return func(context.Context, string) func(int64) (bool, error) {
		return func(producer int64) (bool, error) { return test(producer), nil }
	}
}

func compacts(s kafka.Settings) bool {
	return strings.Contains(s.Effective["cleanup.policy"], "compact")
}

// offsetsAt gives each partition's first offset at or after a time, if that is set.
func offsetsAt(ctx context.Context, c *kafka.Cluster, partitions []kafka.TopicPartition, t time.Time) map[kafka.TopicPartition]kafka.Offset {
	if t.IsZero() {
		return nil
	}
	offsets := c.Offsets(ctx, partitions, max(0, t.UnixMilli()))
	for tp, found := range offsets {
		if found.Offset < 0 {
			offsets[tp] = kafka.Offset{Offset: math.MaxInt64 / 2, Err: found.Err}
		}
	}
	return offsets
}
