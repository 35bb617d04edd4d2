package failover

// Which lanes a command is about.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mirrord/config"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/state"
)

// ErrAmbiguous is wrapped by the error of a command that does not single out a cluster or a lane.
var ErrAmbiguous = errors.New("ambiguous")

// Scope chooses lanes. From and To name a source and a target, and are needed
// only if there are several. An empty Topic chooses every topic.
type Scope struct{ From, To, Topic string }

func (s Scope) hasTopic(topic string) bool { return s.Topic == "" || s.Topic == topic }

// lanesIn lists the lanes in a scope that the state topic has and also accepts, in order.
func (t *target) lanesIn(scope Scope, also func(claim.Lane) bool) []claim.Lane {
	var lanes []claim.Lane
	for lane, newest := range t.store.Lanes() {
		fromSource := scope.From == "" || scope.From == newest.Source || scope.From == lane.Source
		if scope.hasTopic(lane.Topic) && fromSource && also(lane) {
			lanes = append(lanes, lane)
		}
	}

	slices.SortFunc(lanes, func(a, b claim.Lane) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.TargetTopic, b.TargetTopic), cmp.Compare(a.Partition, b.Partition))
	})
	return lanes
}

// claimedLanes is lanesIn for a command that needs some, all of one source.
func (t *target) claimedLanes(scope Scope, also func(claim.Lane) bool) ([]claim.Lane, error) {
	lanes := t.lanesIn(scope, also)
	sources := map[string]bool{}
	for _, lane := range lanes {
		sources[strconv.Quote(lane.Source)] = true
	}

	if len(sources) == 0 {
		return nil, errors.New("the target has no record of such a partition; give the topic's name on the source")
	}
	if len(sources) > 1 {
		ids := strings.Join(slices.Sorted(maps.Keys(sources)), " or ")
		return nil, fmt.Errorf("%w source: give --from with its name or its id, %s", ErrAmbiguous, ids)
	}
	return lanes, nil
}

// configuredLanes lists the lanes that the mirrors make of the source's topics now.
func (t *target) configuredLanes(cfg *config.Config, from *source, scope Scope) ([]claim.Lane, error) {
	var lanes []claim.Lane
	topics := from.Metadata().Topics
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		var names []string
		for _, m := range from.mirrors {
			name, err := m.Rename.Apply(m.Source, topic)
			if err != nil || !scope.hasTopic(topic) || !cfg.Sends(m, t.Name, topic) || slices.Contains(names, name) {
				continue
			}
			names = append(names, name)
			for partition := range topics[topic].Leaders {
				lanes = append(lanes, claim.Lane{Source: from.ID(), Topic: topic, Partition: int32(partition), TargetTopic: name})
			}
		}
	}

	if len(lanes) == 0 {
		return nil, errors.New("no source topic matches")
	}
	return lanes, nil
}

// groupLanes gives the lanes in a scope, with the groups saved for their source. A
// group's name narrows both to it, and to the topics that it reads.
func (t *target) groupLanes(scope Scope, group string) ([]claim.Lane, map[string]state.Group, error) {
	bySource := map[string]map[string]state.Group{}
	lanes, err := t.claimedLanes(scope, func(lane claim.Lane) bool {
		if bySource[lane.Source] == nil {
			bySource[lane.Source] = t.store.Groups(lane.Source)
		}
		return group == "" || bySource[lane.Source][group].Commits[lane.Topic] != nil
	})
	if err != nil && group != "" && !errors.Is(err, ErrAmbiguous) {
		err = fmt.Errorf("the target has no saved committed offsets of group %q; the mirror's `groups` must match it", group)
	}
	if err != nil {
		return nil, nil, err
	}

	saved := bySource[lanes[0].Source]
	if group != "" {
		saved = map[string]state.Group{group: saved[group]}
	}
	return lanes, saved, nil
}
