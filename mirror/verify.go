package mirror

import (
	"cmp"
	"context"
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
	"mirrord/mirror/internal/policy"
)

// VerifyOptions says what to compare. A zero time sets no bound.
type VerifyOptions struct {
	Scope
	Since, Until time.Time
	Progress     func(done, total int)
}

// Verify compares what has been delivered with the source, and only reads.
func Verify(ctx context.Context, cfg *config.Config, opt VerifyOptions) ([]status.Comparison, error) {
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
	lanes, err := configured(source, mirrors, opt.Scope)
	if err != nil {
		return nil, err
	}
	surveyed, err := handover.Survey(ctx, t.Cluster, t.store, lanes)
	if err != nil {
		return nil, err
	}
	var sourceTopics, targetTopics []string
	for _, lane := range lanes {
		sourceTopics, targetTopics = append(sourceTopics, lane.Topic), append(targetTopics, lane.TargetTopic)
	}
	sourceSettings, targetSettings := source.TopicSettings(ctx, slices.Compact(sourceTopics)), t.TopicSettings(ctx, slices.Compact(targetTopics))
	partitions := sourcePartitions(lanes)
	// After the survey, so that the source's span covers all that was delivered.
	spans, from, to := source.Spans(ctx, partitions), offsetsAt(ctx, source, partitions, opt.Since), offsetsAt(ctx, source, partitions, opt.Until)
	all, workshop := make([]status.Comparison, len(lanes)), memory.NewWorkshop(cfg.Memory)
	var group errgroup.Group
	var mu sync.Mutex
	done := 0
	group.SetLimit(min(2*runtime.GOMAXPROCS(0), int(cfg.Memory>>24)))
	for i, lane := range lanes {
		group.Go(func() error {
			tp, settings := lane.From(), sourceSettings[lane.Topic]
			l := audit.Lane{
				Source:   audit.Side{Cluster: source, Span: spans[tp], Compacted: compacts(settings)},
				Target:   audit.Side{Cluster: t.Cluster, Span: surveyed[lane].Span, Compacted: compacts(targetSettings[lane.TargetTopic])},
				Surveyed: surveyed[lane], Workshop: workshop, From: from[tp].Offset, To: math.MaxInt64,
				SpoolCompacts: policy.For(cfg, source.Name, lane.Topic, settings.Effective).Compaction != nil,
			}
			if !opt.Until.IsZero() {
				l.To = to[tp].Offset
			}
			l.Source.Span.Err = cmp.Or(l.Source.Span.Err, from[tp].Err, to[tp].Err, settings.Err, targetSettings[lane.TargetTopic].Err)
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
