package mirror

// What the commands that work without a daemon have in common.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
)

const (
	// toolMemory bounds the fetches of a command that is not the daemon.
	toolMemory = 64 << 20
	// commandPatience is how long a command keeps trying while leaders move, or while
	// daemons that are taking other lanes interrupt its fence.
	commandPatience = 30 * time.Second
)

// ErrAmbiguous is wrapped by the error of a question that does not single out a
// cluster or a lane.
var ErrAmbiguous = errors.New("the question is incomplete")

// Scope chooses lanes. From and To name a source and a target, and are needed
// only if there are several. An empty Topic chooses every topic.
type Scope struct{ From, To, Topic string }

// target is a target cluster with its state read.
type target struct {
	*kafka.Cluster
	store *state.Store
}

func openTarget(ctx context.Context, cfg *config.Config, scope Scope) (*target, error) {
	name, err := choose(cfg, scope.To, "target", "--to", func(f *flow) (string, bool) { return f.target, true })
	if err != nil {
		return nil, err
	}
	t := &target{Cluster: kafka.NewCluster(clusterOptions(cfg, name, toolMemory))}
	if t.store, err = state.Open(ctx, t.Cluster); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// openSource reaches the source that is mirrored to the target, and gives their mirrors.
func (t *target) openSource(ctx context.Context, cfg *config.Config, scope Scope) (*kafka.Cluster, []*config.Mirror, error) {
	name, err := choose(cfg, scope.From, "source", "--from", func(f *flow) (string, bool) { return f.source, f.target == t.Name })
	if err != nil {
		return nil, nil, err
	}
	source := kafka.NewCluster(clusterOptions(cfg, name, toolMemory))
	if _, err := source.Refresh(ctx); err != nil {
		source.Close()
		return nil, nil, err
	}
	from := flowsOf(cfg).from(name)
	return source, from[slices.IndexFunc(from, func(f *flow) bool { return f.target == t.Name })].mirrors, nil
}

// choose picks the cluster for a role among those that the flows offer.
func choose(cfg *config.Config, wanted, role, flag string, offer func(*flow) (string, bool)) (string, error) {
	offered := map[string]bool{}
	for _, f := range flowsOf(cfg) {
		if name, ok := offer(f); ok {
			offered[name] = true
		}
	}
	names := slices.Sorted(maps.Keys(offered))
	if wanted == "" && len(names) == 1 {
		wanted = names[0]
	}
	switch {
	case !offered[wanted]:
		return "", fmt.Errorf("%w: choose a %s with %s: %s", ErrAmbiguous, role, flag, strings.Join(names, " or "))
	case len(cfg.Clusters[wanted].Brokers) == 0:
		return "", fmt.Errorf("%w: name the %s's brokers with --%[2]s or --config", ErrAmbiguous, role)
	}
	return wanted, nil
}

// lanes lists the claimed lanes in a scope, in order. They must have one source.
func (t *target) lanes(scope Scope, also func(state.Lane) bool) ([]state.Lane, error) {
	var lanes []state.Lane
	sources := map[string]bool{}
	for lane, claim := range t.store.Lanes() {
		if (scope.Topic == "" || scope.Topic == lane.Topic) && (scope.From == "" || scope.From == claim.Source || scope.From == lane.Source) && also(lane) {
			lanes, sources[strconv.Quote(lane.Source)] = append(lanes, lane), true
		}
	}
	slices.SortFunc(lanes, func(a, b state.Lane) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.TargetTopic, b.TargetTopic), cmp.Compare(a.Partition, b.Partition))
	})
	switch len(sources) {
	case 0:
		return nil, errors.New("the target has no record of such a lane; give the topic's name on the source")
	case 1:
		return lanes, nil
	}
	return nil, fmt.Errorf("%w: choose a source with --from and its name or id: %s", ErrAmbiguous, strings.Join(slices.Sorted(maps.Keys(sources)), " or "))
}

// configured lists the lanes that mirrors make of the source's topics now.
func (t *target) configured(cfg *config.Config, source *kafka.Cluster, mirrors []*config.Mirror, scope Scope) (lanes []state.Lane, err error) {
	topics := source.Metadata().Topics
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		var names []string
		for _, m := range mirrors {
			selected := cfg.Sends(m, t.Name, topic)
			if name, err := m.Rename.Apply(m.Source, topic); selected && err == nil && !slices.Contains(names, name) && (scope.Topic == "" || scope.Topic == topic) {
				names = append(names, name)
				for partition := range topics[topic].Leaders {
					lanes = append(lanes, state.Lane{Source: source.ID(), Topic: topic, Partition: int32(partition), TargetTopic: name})
				}
			}
		}
	}
	if len(lanes) == 0 {
		return nil, errors.New("no source topic matches")
	}
	return lanes, nil
}

func sourcePartitions(lanes []state.Lane) []kafka.TopicPartition {
	partitions := make([]kafka.TopicPartition, len(lanes))
	for i, lane := range lanes {
		partitions[i] = lane.From()
	}
	return partitions
}

func newTaker(on *kafka.Cluster, sourceID, sourceName string) *handover.Taker {
	return &handover.Taker{Cluster: on, SourceID: sourceID, SourceName: sourceName, Owner: "command-" + newOwner(), Unfenced: func(error) {}}
}

// takeAll fills in each request's span and outcome, and reads the claims back.
func (t *target) takeAll(ctx context.Context, taker *handover.Taker, requests []*handover.Request) {
	var backoff pause.Backoff
	for began := time.Now(); ; {
		t.takeOnce(ctx, taker, requests)
		requests = slices.DeleteFunc(slices.Clone(requests), func(r *handover.Request) bool {
			return r.Writer != nil && r.Writer.Started || !errors.Is(r.Err, kafka.ErrFenceInterrupted) && kafka.Classify(r.Err) != kafka.StaleLeader
		})
		if len(requests) == 0 || time.Since(began) > commandPatience || !backoff.Wait(ctx) {
			return
		}
	}
}

func (t *target) takeOnce(ctx context.Context, taker *handover.Taker, requests []*handover.Request) {
	_, _ = t.Refresh(ctx) // what is out of reach fails lane by lane
	partitions := make([]kafka.TopicPartition, len(requests))
	for i, r := range requests {
		partitions[i] = r.Lane.Target()
	}
	spans := t.Spans(ctx, partitions)
	for _, r := range requests {
		r.Reset()
		if current, _ := t.store.Current(r.Lane); current.Keyed {
			r.Keyed = true
		} else {
			r.Span, r.Err = spans[r.Lane.Target()], spans[r.Lane.Target()].Err
		}
	}
	taker.Take(ctx, t.store, slices.DeleteFunc(slices.Clone(requests), func(r *handover.Request) bool { return r.Err != nil }))
	err := t.store.Sync(ctx)
	for _, r := range requests {
		r.Err = cmp.Or(r.Err, err)
	}
}
