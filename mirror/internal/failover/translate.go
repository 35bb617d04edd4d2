package failover

import (
	"context"
	"errors"
	"fmt"

	"mirrord/config"
	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/groups"
	"mirrord/mirror/internal/handover"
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
	// TargetPartition is set if records are partitioned by key. An offset then has a
	// translation on each partition, which skips nothing and may repeat records.
	TargetPartition *int32 `json:"target_partition,omitempty"`
}

// Translate answers from the target alone, and writes nothing.
func Translate(ctx context.Context, cfg *config.Config, q Query) ([]Translation, error) {
	t, err := openTarget(ctx, cfg, q.Scope)
	if err != nil {
		return nil, err
	}
	defer t.Close()

	lanes, err := t.claimedLanes(q.Scope, func(lane claim.Lane) bool {
		return lane.Partition == q.Partition && (q.TargetTopic == "" || q.TargetTopic == lane.TargetTopic)
	})
	if err != nil {
		return nil, err
	}
	if len(lanes) > 1 {
		return nil, fmt.Errorf("%w target topic: give --target-topic, such as %q or %q", ErrAmbiguous, lanes[0].TargetTopic, lanes[1].TargetTopic)
	}
	surveyed, err := handover.Survey(ctx, t.Cluster, t.store, lanes)
	if err != nil {
		return nil, err
	}

	all := make([]Translation, 0, len(q.Offsets))
	named := Translation{Target: t.Name, Topic: q.Topic, Partition: q.Partition, TargetTopic: lanes[0].TargetTopic}
	for _, offset := range q.Offsets {
		found, err := translate(surveyed[lanes[0]], named, offset, q.Reverse)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// translate fills in the offsets of a translation that has its names.
func translate(s *handover.Surveyed, t Translation, offset int64, reverse bool) ([]Translation, error) {
	if reverse {
		source, err := s.Reverse(offset)
		t.SourceOffset = source
		t.TargetOffset = offset
		return []Translation{t}, err
	}

	t.SourceOffset = offset
	if !errors.Is(s.Err, handover.ErrKeyed) {
		found, err := s.Translate(offset)
		t.TargetOffset = found.Offset
		t.Shortfall = found.Shortfall
		return []Translation{t}, err
	}

	offsets := s.OnEachPartition(map[int32]int64{t.Partition: offset}, false)
	if offsets == nil {
		return nil, fmt.Errorf("offset %d is older than the offset map", offset)
	}
	var all []Translation
	for partition, found := range offsets {
		t.TargetPartition = new(int32(partition))
		t.TargetOffset = found
		all = append(all, t)
	}
	return all, nil
}

// TranslateGroup translates a group's saved offsets, from the target alone, and writes nothing.
func TranslateGroup(ctx context.Context, cfg *config.Config, scope Scope, group string) (status.Group, error) {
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
		return status.Group{}, fmt.Errorf("group %q has no saved committed offset on those partitions", group)
	}
	return moved[0], nil
}
