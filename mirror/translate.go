package mirror

import (
	"context"
	"errors"
	"fmt"

	"mirrord/config"
	"mirrord/internal/status"
	"mirrord/mirror/internal/groups"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
)

// Query names offsets of one partition. TargetTopic is needed only if the topic
// is mirrored under several names.
type Query struct {
	Scope
	TargetTopic string
	Partition   int32
	Offsets     []int64
	// Reverse says that the offsets are the target's.
	Reverse bool
}

// Translation is a source offset and the target offset that goes with it.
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
	// TargetPartition is set if records are placed by key. An offset then has a
	// translation on each partition, which skips nothing and may repeat records.
	TargetPartition *int32 `json:"target_partition,omitempty"`
}

// Translate answers from the target alone, and writes nothing.
func Translate(ctx context.Context, cfg *config.Config, q Query) ([]Translation, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return nil, err
	}

	t, err := openTarget(ctx, cfg, q.Scope)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	lanes, err := t.lanes(q.Scope, func(l state.Lane) bool {
		return l.Partition == q.Partition && (q.TargetTopic == "" || q.TargetTopic == l.TargetTopic)
	})
	if err != nil {
		return nil, err
	} else if len(lanes) > 1 {
		return nil, fmt.Errorf("%w: choose with --target-topic, such as %q or %q", ErrAmbiguous, lanes[0].TargetTopic, lanes[1].TargetTopic)
	}
	surveyed, err := handover.Survey(ctx, t.Cluster, t.store, lanes)
	if err != nil {
		return nil, err
	}
	s, all := surveyed[lanes[0]], make([]Translation, len(q.Offsets))
	if errors.Is(s.Err, handover.ErrKeyed) && !q.Reverse {
		return t.translateByKey(q, lanes[0], s)
	}
	for i, offset := range q.Offsets {
		all[i] = Translation{t.Name, q.Topic, q.Partition, offset, lanes[0].TargetTopic, offset, 0, nil}
		var found state.Translation
		if q.Reverse {
			all[i].SourceOffset, err = s.Reverse(offset)
		} else {
			found, err = s.Translate(offset)
			all[i].TargetOffset, all[i].Shortfall = found.Offset, found.Shortfall
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (t *target) translateByKey(q Query, lane state.Lane, s *handover.Surveyed) (all []Translation, err error) {
	for _, offset := range q.Offsets {
		target := s.OnEachPartition(map[int32]int64{q.Partition: offset}, false)
		if target == nil {
			return nil, fmt.Errorf("offset %d is older than the offset map", offset)
		}
		for partition, found := range target {
			all = append(all, Translation{t.Name, q.Topic, q.Partition, offset, lane.TargetTopic, found, 0, new(int32(partition))})
		}
	}
	return all, nil
}

// TranslateGroup translates a group's saved commits, from the target alone, and
// writes nothing.
func TranslateGroup(ctx context.Context, cfg *config.Config, scope Scope, group string) (status.Group, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return status.Group{}, err
	}

	t, err := openTarget(ctx, cfg, scope)
	if err != nil {
		return status.Group{}, err
	}
	defer t.Close()
	lanes, saved, err := t.groupLanes(scope, group)
	if err != nil {
		return status.Group{}, err
	}
	surveyed, err := handover.Survey(ctx, t.Cluster, t.store, lanes)
	if err != nil {
		return status.Group{}, err
	}
	moved := groups.Mover{Target: t.Cluster, Store: t.store, Lanes: surveyed, DryRun: true}.Move(ctx, saved)
	if len(moved) == 0 {
		return status.Group{}, fmt.Errorf("group %q has no saved commit on those partitions", group)
	}
	return moved[0], nil
}

// groupLanes gives the lanes in a scope, with the groups saved for their source. A
// group's name narrows both to it, and to the topics that it reads.
func (t *target) groupLanes(scope Scope, group string) ([]state.Lane, map[string]state.Group, error) {
	saved := map[string]map[string]state.Group{}
	lanes, err := t.lanes(scope, func(l state.Lane) bool {
		if saved[l.Source] == nil {
			saved[l.Source] = t.store.Groups(l.Source)
		}
		return group == "" || saved[l.Source][group].Commits[l.Topic] != nil
	})
	switch {
	case err == nil && group == "":
		return lanes, saved[lanes[0].Source], nil
	case err == nil:
		return lanes, map[string]state.Group{group: saved[lanes[0].Source][group]}, nil
	case group != "" && !errors.Is(err, ErrAmbiguous):
		err = fmt.Errorf("the target has no saved commit of group %q; the mirror's `groups` must match it", group)
	}
	return nil, nil, err
}
