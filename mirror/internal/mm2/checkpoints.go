package mm2

import (
	"context"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

// Checkpoints is a link's dealings with MirrorMaker 2's checkpoints, for one goroutine.
type Checkpoints struct {
	Target     *kafka.Cluster
	Workspaces *memory.Workspaces
	// Mirrors has the mirror of each target topic.
	Mirrors map[string]*config.Mirror

	read    map[string]map[Place]state.Checkpoint // by the topic that they were read from
	emitted map[Place]state.Checkpoint
}

// Inherit finds MirrorMaker 2's last checkpoint of a group. They are read before we add ours.
func (c *Checkpoints) Inherit(ctx context.Context, group string, lane claim.Lane) (found state.Checkpoint, ok bool, err error) {
	m := c.Mirrors[lane.TargetTopic]
	if m == nil || !m.Start.MM2 {
		return found, false, nil
	}

	topic := m.MM2.CheckpointsTopic
	if c.read[topic] == nil {
		all, err := Reader{Target: c.Target, Workspaces: c.Workspaces, MM2: m.MM2}.Checkpoints(ctx)
		if err != nil {
			return found, false, err
		}
		if c.read == nil {
			c.read = map[string]map[Place]state.Checkpoint{}
		}
		c.read[topic] = all
	}
	found, ok = c.read[topic][Place{Group: group, TopicPartition: lane.Target()}]
	return found, ok, nil
}

// Emit writes the translations that have changed.
func (c *Checkpoints) Emit(ctx context.Context, moved []status.Group) error {
	now := map[Place]state.Checkpoint{}
	records := map[string][]batch.Record{}
	for _, g := range moved {
		for _, commit := range g.Commits {
			m := c.Mirrors[commit.TargetTopic]
			if m == nil || !m.MM2.EmitCheckpoints || commit.TargetOffset == nil || commit.SourceOffset < 0 {
				continue
			}

			place := Place{Group: g.Group, TopicPartition: kafka.TopicPartition{Topic: commit.TargetTopic, Partition: commit.Partition}}
			now[place] = state.Checkpoint{Source: commit.SourceOffset, Target: *commit.TargetOffset}
			if old, known := c.emitted[place]; !known || old != now[place] {
				records[m.MM2.CheckpointsTopic] = append(records[m.MM2.CheckpointsTopic], checkpointRecord(place, now[place]))
			}
		}
	}

	for topic, some := range records {
		if err := emit(ctx, c.Target, topic, some...); err != nil {
			return err
		}
	}
	c.emitted = now
	return nil
}
