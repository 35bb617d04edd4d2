package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
)

const pollEvery = 200 * time.Millisecond

// ErrBehind is wrapped by the error of a wait that ran out of time.
var ErrBehind = errors.New("not everything is delivered")

// Wait reads the source's ends, and returns once the target has acknowledged
// them. It gives the number of lanes, and calls progress as they arrive.
func Wait(ctx context.Context, cfg *config.Config, scope Scope, timeout time.Duration, progress func(done, total int)) (int, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return 0, err
	}
	if progress == nil {
		progress = func(int, int) {}
	}

	deadline := time.Now().Add(timeout)
	t, err := openTarget(ctx, cfg, scope)
	for errors.Is(err, state.ErrNoTopic) && time.Now().Before(deadline) && pause.For(ctx, pollEvery) {
		t, err = openTarget(ctx, cfg, scope) // the daemon may be starting for the first time
	}
	if err != nil {
		return 0, err
	}
	defer t.Close()
	source, mirrors, err := t.openSource(ctx, cfg, scope)
	if err != nil {
		return 0, err
	}
	defer source.Close()
	lanes, err := t.configured(cfg, source, mirrors, scope)
	if err != nil {
		return 0, err
	}
	var ends map[kafka.TopicPartition]kafka.Offset
	if err := followingLeaders(ctx, source, func() error {
		ends = source.Offsets(ctx, sourcePartitions(lanes), kafka.End)
		for tp, end := range ends {
			if end.Err != nil {
				return fmt.Errorf("read the end of %s: %w", tp, end.Err)
			}
		}
		return nil
	}); err != nil {
		return 0, err
	}
	behind, err := t.awaitPositions(ctx, lanes, deadline, progress, func(lane state.Lane, p state.Position) bool {
		return p.Next >= ends[lane.From()].Offset && !p.TopicID.Differs(source.Metadata().Topics[lane.Topic].ID)
	})
	if err != nil {
		return 0, err
	} else if len(behind) > 0 {
		return 0, explainLag(ctx, source, t, behind, ends)
	}
	return len(lanes), followingLeaders(ctx, t.Cluster, func() error { return t.checkIntact(ctx, lanes) })
}

// followingLeaders asks with fresh metadata, and again if a leader has just moved.
func followingLeaders(ctx context.Context, c *kafka.Cluster, ask func() error) error {
	var backoff pause.Backoff
	for began := time.Now(); ; {
		_, err := c.Refresh(ctx)
		if err == nil {
			err = ask()
		}
		if kafka.Classify(err) != kafka.StaleLeader || time.Since(began) > commandPatience || !backoff.Wait(ctx) {
			return err
		}
	}
}

// awaitPositions polls the state topic, and gives the lanes that have not arrived
// by the deadline.
func (t *target) awaitPositions(ctx context.Context, lanes []state.Lane, deadline time.Time, progress func(done, total int),
	arrived func(state.Lane, state.Position) bool,
) ([]state.Lane, error) {
	for behind := slices.Clone(lanes); ; pause.For(ctx, pollEvery) {
		if err := t.store.CatchUp(ctx); err != nil {
			return nil, err
		}
		behind = slices.DeleteFunc(behind, func(lane state.Lane) bool {
			claim, started := t.store.Current(lane)
			return started && claim.Then == nil && arrived(lane, claim.Position)
		})
		if progress(len(lanes)-len(behind), len(lanes)); len(behind) == 0 || time.Now().After(deadline) {
			return behind, nil
		}
	}
}

// checkIntact makes sure that the target still has what the claims say.
func (t *target) checkIntact(ctx context.Context, lanes []state.Lane) error {
	surveyed, err := handover.Survey(ctx, t.Cluster, t.store, lanes)
	for lane, s := range surveyed {
		if failure := cmp.Or(s.Err, s.Unsure); failure != nil && !errors.Is(failure, handover.ErrKeyed) {
			return fmt.Errorf("%s: %w", lane.From(), failure)
		}
	}
	return err
}

func explainLag(ctx context.Context, source *kafka.Cluster, t *target, behind []state.Lane, ends map[kafka.TopicPartition]kafka.Offset) error {
	const named = 5
	text := fmt.Sprintf("%d lanes are behind", len(behind))
	behind = behind[:min(len(behind), named)]
	stable := source.Offsets(ctx, sourcePartitions(behind), kafka.Stable)
	for _, lane := range behind {
		claim, _ := t.store.Current(lane)
		tp := lane.From()
		if text += fmt.Sprintf("\n  %s is at offset %d of %d", tp, claim.Position.Next, ends[tp].Offset); claim.Hold != "" {
			text += ", and is " + string(claim.Hold)
		}
		if route, err := source.Metadata().Route(tp); err == nil && stable[tp].Err == nil && stable[tp].Offset < ends[tp].Offset {
			text += fmt.Sprintf("; an open transaction holds it back at offset %d", stable[tp].Offset)
			producers, _ := source.ActiveProducers(ctx, route)
			if at := slices.IndexFunc(producers, func(p kafka.Active) bool { return p.OpenFrom == stable[tp].Offset }); at >= 0 {
				text += fmt.Sprint(", of producer id ", producers[at].ID)
			}
		}
	}
	return fmt.Errorf("%w: %s", ErrBehind, text)
}
