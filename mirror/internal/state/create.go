package state

import (
	"context"
	"errors"
	"fmt"

	"mirrord/internal/kafka"
)

// OpenOrCreate is Open for a writer, which makes the topic if it is missing and
// refuses one that would lose records.
func OpenOrCreate(ctx context.Context, cluster *kafka.Cluster) (*Store, error) {
	s, err := Open(ctx, cluster)
	if errors.Is(err, ErrNoTopic) {
		s, err = create(ctx, cluster)
	}
	if err != nil {
		return nil, err
	}

	configs := cluster.TopicSettings(ctx, []string{Topic})[Topic]
	policy := configs.Effective["cleanup.policy"]
	if configs.Err == nil && policy != "compact" {
		return nil, fmt.Errorf("%s on %s has cleanup.policy=%.40s, which would delete the offset map; set it to compact", Topic, cluster, policy)
	}
	return s, nil
}

func create(ctx context.Context, cluster *kafka.Cluster) (*Store, error) {
	topic := kafka.NewTopic{
		Name:       Topic,
		Partitions: 1,
		Settings: map[string]string{
			"cleanup.policy":                 "compact",
			"unclean.leader.election.enable": "false",
			// Small segments keep the part that the cleaner cannot touch quick to read.
			"segment.bytes": "8388608",
		},
	}
	if len(cluster.Metadata().Brokers) >= 3 {
		topic.Replicas = 3
		topic.Settings["min.insync.replicas"] = "2"
	}
	if err := cluster.CreateTopics(ctx, []kafka.NewTopic{topic})[Topic]; err != nil {
		return nil, fmt.Errorf("create %s on %s: %w; grant Create on it, or create it with one partition and cleanup.policy=compact", Topic, cluster, err)
	}

	var s *Store
	err := retry(ctx, func() (err error) {
		s, err = Open(ctx, cluster)
		return err
	})
	return s, err
}
