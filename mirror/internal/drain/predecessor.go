package drain

// Where MirrorMaker stopped, and what its readers still expect of us.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/mm2"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

var errPredecessorRuns = errors.New("MirrorMaker still runs")

func awaitPredecessor(cause error) error {
	return &obstacle{state: status.Waiting, cause: cause, remedy: "stop MirrorMaker, and make sure that its stored position can be read"}
}

// lookup is an answer that the lanes of a mirror share.
type lookup struct {
	places kafka.Commits
	err    error
	at     time.Time
}

// predecessor gives the positions that `start` names, once their owner has stopped.
func (g *ledger) predecessor(ctx context.Context, m *config.Mirror) (kafka.Commits, error) {
	g.looking.Lock()
	defer g.looking.Unlock()
	last := g.lookups[m]
	if last.at.IsZero() || last.err != nil && time.Since(last.at) > 500*time.Millisecond {
		last.places, last.err = g.link.readPredecessor(ctx, m)
		last.at = time.Now()
		g.lookups[m] = last
	}
	return last.places, last.err
}

func (k *Link) readPredecessor(ctx context.Context, m *config.Mirror) (kafka.Commits, error) {
	cluster, group := k.Source.Kafka(), m.Start.Group
	if m.Start.MM2 {
		cluster, group = k.cluster, m.MM2.Group
	}
	if _, err := cluster.Refresh(ctx); err != nil {
		return nil, err
	}
	// Without the right to describe the group, we take the operator's word.
	if resumes(m) {
		if g := cluster.DescribeGroup(ctx, group); g.Members > 0 {
			return nil, fmt.Errorf("%w: its group %q has members on %s", errPredecessorRuns, group, cluster.Name)
		} else if g.Err != nil && !kafka.Is(g.Err, sarama.ErrGroupAuthorizationFailed) {
			return nil, g.Err
		}
	}
	if m.Start.MM2 {
		return mm2.Reader{Target: k.cluster, Workspaces: k.Workspaces, MM2: m.MM2}.Offsets(ctx)
	}
	return cluster.GroupCommits(ctx, group)
}

// checkpoints is a link's dealings with MirrorMaker 2's checkpoints, for one goroutine.
type checkpoints struct {
	link    *Link
	mirrors map[string]*config.Mirror // by target topic
	read    map[string]map[mm2.Place]state.Checkpoint
	emitted map[mm2.Place]state.Checkpoint
}

// inherit finds MirrorMaker 2's last word on a group. It is read before we add ours.
func (c *checkpoints) inherit(ctx context.Context, group string, lane state.Lane) (found state.Checkpoint, ok bool, err error) {
	m := c.mirrors[lane.TargetTopic]
	if m == nil || !m.Start.MM2 {
		return found, false, nil
	}
	if c.read[m.MM2.CheckpointsTopic] == nil {
		all, err := mm2.Reader{Target: c.link.cluster, Workspaces: c.link.Workspaces, MM2: m.MM2}.Checkpoints(ctx)
		if err != nil {
			return found, false, err
		}
		c.read[m.MM2.CheckpointsTopic] = all
	}
	found, ok = c.read[m.MM2.CheckpointsTopic][mm2.Place{Group: group, TopicPartition: lane.Target()}]
	return found, ok, nil
}

// emit writes the translations that have changed.
func (c *checkpoints) emit(ctx context.Context, moved []status.Group) error {
	now, records := map[mm2.Place]state.Checkpoint{}, map[string][]batch.Record{}
	for _, g := range moved {
		for _, commit := range g.Commits {
			m := c.mirrors[commit.TargetTopic]
			if m == nil || !m.MM2.EmitCheckpoints || commit.TargetOffset == nil || commit.SourceOffset < 0 {
				continue
			}
			place := mm2.Place{Group: g.Group, TopicPartition: kafka.TopicPartition{Topic: commit.TargetTopic, Partition: commit.Partition}}
			now[place] = state.Checkpoint{Source: commit.SourceOffset, Target: *commit.TargetOffset}
			if old, known := c.emitted[place]; !known || old != now[place] {
				records[m.MM2.CheckpointsTopic] = append(records[m.MM2.CheckpointsTopic], mm2.Checkpoint(place, now[place]))
			}
		}
	}
	for topic, some := range records {
		if err := mm2.Emit(ctx, c.link.cluster, topic, some...); err != nil {
			return err
		}
	}
	c.emitted = now
	return nil
}
