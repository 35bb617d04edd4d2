package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"mirrord/internal/coalesce"
	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/spool/batch"
)

// maxBatchBytes bounds a decompressed batch of the state topic. Ours are far smaller.
const maxBatchBytes = 16 << 20

var (
	// ErrNoTopic reports a cluster that has no state topic.
	ErrNoTopic = errors.New("there is no " + Topic + " topic, or no right to describe it")
	// ErrGone reports a state topic that was deleted or truncated after it was opened.
	ErrGone = errors.New(Topic + " was deleted or truncated")

	partition = kafka.TopicPartition{Topic: Topic}
)

// Store reads and writes one cluster's state topic. What it reads and what it
// writes are kept apart: a write shows only after Flush and CatchUp.
type Store struct {
	view
	outbox

	cluster *kafka.Cluster
	topicID kafka.TopicID
	gone    atomic.Bool

	catchUp coalesce.Call
	next    int64 // the offset to read; only catchUp uses these
	reading *batch.Workspace
}

// Open reads the state topic to its end.
func Open(ctx context.Context, cluster *kafka.Cluster) (*Store, error) {
	meta, err := cluster.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	if meta.Topics[Topic] == nil {
		return nil, fmt.Errorf("cluster %s: %w", cluster.Name, ErrNoTopic)
	}
	s := &Store{cluster: cluster, topicID: meta.Topics[Topic].ID, reading: batch.NewWorkspace(maxBatchBytes)}
	s.init()
	s.catchUp, s.flush = coalesce.NewCall(s.read), coalesce.NewCall(s.write)
	return s, s.CatchUp(ctx)
}

// OpenOrCreate is Open for a writer, which makes the topic if it is missing and
// refuses one that would lose records.
func OpenOrCreate(ctx context.Context, cluster *kafka.Cluster) (*Store, error) {
	s, err := Open(ctx, cluster)
	if errors.Is(err, ErrNoTopic) {
		if err = create(ctx, cluster); err != nil {
			return nil, err
		}
		err = retry(ctx, func() (err error) {
			s, err = Open(ctx, cluster)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	settings := cluster.TopicSettings(ctx, []string{Topic})[Topic]
	if policy := settings.Effective["cleanup.policy"]; settings.Err == nil && policy != "compact" {
		return nil, fmt.Errorf("%s on %s has cleanup.policy=%.40s, which would delete the offset map; set it to compact", Topic, cluster.Name, policy)
	}
	return s, nil
}

func create(ctx context.Context, cluster *kafka.Cluster) error {
	topic := kafka.NewTopic{Name: Topic, Partitions: 1, Settings: map[string]string{
		"cleanup.policy": "compact", "unclean.leader.election.enable": "false",
		// Small segments keep the part that the cleaner cannot touch quick to read.
		"segment.bytes": "8388608",
	}}
	if len(cluster.Metadata().Brokers) >= 3 {
		topic.Replicas, topic.Settings["min.insync.replicas"] = 3, "2"
	}
	if err := cluster.CreateTopics(ctx, []kafka.NewTopic{topic})[Topic]; err != nil {
		return fmt.Errorf("create %s on %s: %w; grant Create on it, or create it with one partition and cleanup.policy=compact", Topic, cluster.Name, err)
	}
	return nil
}

// retry rides out a leader that is new or moving, for about a second.
func retry(ctx context.Context, call func() error) error {
	const tries = 7
	var backoff pause.Backoff
	for try := 1; ; try++ {
		err := call()
		if err == nil || errors.Is(err, ErrGone) || try == tries || !backoff.Wait(ctx) {
			return err
		}
	}
}

// routed runs call against the state topic's leader, following it if it moves.
func (s *Store) routed(ctx context.Context, call func(kafka.Route) error) error {
	stale := false
	err := retry(ctx, func() error {
		if stale {
			if _, err := s.cluster.Refresh(ctx); err != nil {
				return err
			}
		}
		stale = true
		route, err := s.cluster.Metadata().Route(partition)
		if s.gone.Load() || err == nil && route.TopicID.Differs(s.topicID) {
			return ErrGone
		} else if err != nil {
			return err
		}
		return call(route)
	})
	if errors.Is(err, ErrGone) {
		s.gone.Store(true)
	}
	if err != nil {
		return fmt.Errorf("%s on %s: %w", Topic, s.cluster.Name, err)
	}
	return nil
}

// Gone reports that the store is of no more use, and must be opened anew.
func (s *Store) Gone() bool { return s.gone.Load() || s.cluster.Metadata().Topics[Topic] == nil }

// CatchUp reads all that was acknowledged, to anyone, before the call.
func (s *Store) CatchUp(ctx context.Context) error { return s.catchUp.Do(ctx) }

func (s *Store) read(ctx context.Context) error {
	return s.routed(ctx, func(route kafka.Route) error {
		end := s.cluster.Offsets(ctx, []kafka.TopicPartition{partition}, kafka.End)[partition]
		if end.Err != nil {
			return end.Err
		}
		if end.Offset < s.next {
			return ErrGone
		}
		var unapplied backlog
		err := s.cluster.Scan(ctx, route, s.next, end.Offset, func(b batch.Batch) error {
			if err := unapplied.add(s.reading, b); err != nil || unapplied.bytes < maxBacklogBytes {
				return err
			}
			return s.applyAll(&unapplied)
		})
		return cmp.Or(s.applyAll(&unapplied), err)
	})
}

func (s *Store) applyAll(b *backlog) error {
	records, next := b.take()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range records {
		if err := s.apply(r.key, r.value); err != nil {
			return fmt.Errorf("record %d (%.200q): %w", r.offset, r.key, err)
		}
	}
	s.next = max(s.next, next)
	return nil
}
