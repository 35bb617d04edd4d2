package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
)

// toolMemory bounds the fetches of a command that is not the daemon.
const toolMemory = 64 << 20

// ErrAmbiguous is wrapped by the error of a question that fits several lanes or
// clusters.
var ErrAmbiguous = errors.New("the question is incomplete")

// Query names source offsets. From, To and TargetTopic, the names of the
// source, the target and the topic there, are needed only to choose among lanes.
type Query struct {
	From, To    string
	Topic       string
	TargetTopic string
	Partition   int32
	Offsets     []int64
}

// Translation is where a source offset leads on a target.
type Translation struct {
	Target       string `json:"target"`
	Topic        string `json:"topic"`
	Partition    int32  `json:"partition"`
	SourceOffset int64  `json:"source_offset"`
	TargetTopic  string `json:"target_topic"`
	TargetOffset int64  `json:"target_offset"`
	// Shortfall is how far SourceOffset lies beyond what was delivered.
	// TargetOffset is then the end of that.
	Shortfall int64 `json:"shortfall"`
}

// Translate answers from the target alone, and writes nothing.
func Translate(ctx context.Context, cfg *config.Config, q Query) ([]Translation, error) {
	name, err := chooseTarget(cfg, q.To)
	if err != nil {
		return nil, err
	}
	target := kafka.NewCluster(clusterOptions(cfg, name, toolMemory))
	defer target.Close()
	store, err := state.Open(ctx, target)
	if err != nil {
		return nil, err
	}
	lane, err := chooseLane(store, q)
	if err != nil {
		return nil, err
	}
	surveyed, err := handover.Survey(ctx, target, store, []state.Lane{lane})
	if err != nil {
		return nil, err
	}
	all := make([]Translation, len(q.Offsets))
	for i, offset := range q.Offsets {
		t, err := surveyed[lane].Translate(offset)
		if err != nil {
			return nil, err
		}
		all[i] = Translation{name, q.Topic, q.Partition, offset, lane.TargetTopic, t.Offset, t.Shortfall}
	}
	return all, nil
}

func chooseTarget(cfg *config.Config, wanted string) (string, error) {
	targets := map[string]bool{}
	for _, f := range flowsOf(cfg) {
		targets[f.target] = true
	}
	names := slices.Sorted(maps.Keys(targets))
	if wanted == "" && len(names) == 1 {
		wanted = names[0]
	}
	switch {
	case !targets[wanted]:
		return "", fmt.Errorf("%w: choose a target with --to: %s", ErrAmbiguous, strings.Join(names, " or "))
	case len(cfg.Clusters[wanted].Brokers) == 0:
		return "", fmt.Errorf("%w: name the target's brokers with --target or --config", ErrAmbiguous)
	}
	return wanted, nil
}

func chooseLane(store *state.Store, q Query) (state.Lane, error) {
	var fitting []state.Lane
	var choices []string
	for lane, claim := range store.Lanes() {
		if lane.Topic == q.Topic && lane.Partition == q.Partition && (q.TargetTopic == "" || q.TargetTopic == lane.TargetTopic) &&
			(q.From == "" || q.From == claim.Source || q.From == lane.Source) {
			fitting = append(fitting, lane)
			choices = append(choices, fmt.Sprintf("--from %q --target-topic %q", lane.Source, lane.TargetTopic))
		}
	}
	slices.Sort(choices)
	switch len(fitting) {
	case 0:
		return state.Lane{}, fmt.Errorf("the target has no record of partition %d of %q; give the topic's name on the source", q.Partition, q.Topic)
	case 1:
		return fitting[0], nil
	}
	return state.Lane{}, fmt.Errorf("%w: choose a lane with %s", ErrAmbiguous, strings.Join(choices, " or "))
}
