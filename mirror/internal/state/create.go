package state

import (
	"context"
	"errors"
	"fmt"

	"mirrord/internal/kafka"
)

const usualReplicas = 3

// OpenOrCreate is Open for a writer, which makes the topic if it is missing and
// refuses one that would lose records. dataReplicas is what the mirrored topics get, or 0.
func OpenOrCreate(ctx context.Context, cluster *kafka.Cluster, dataReplicas int16) (*Store, error) {
	s, err := Open(ctx, cluster)
	if errors.Is(err, ErrNoTopic) {
		s, err = create(ctx, cluster, dataReplicas)
	}
	if err != nil {
		return nil, err
	}

	if err := CheckPolicy(ctx, cluster); err != nil {
		return nil, err
	}
	return s, nil
}

// CheckPolicy reports a state topic that is known to delete records by age or size.
func CheckPolicy(ctx context.Context, cluster *kafka.Cluster) error {
	configs := cluster.TopicSettings(ctx, []string{Topic})[Topic]
	policy := configs.Effective["cleanup.policy"]
	if configs.Err == nil && policy != "compact" {
		return fmt.Errorf("%s on %s has cleanup.policy=%.40s, which would delete the offset map; set it to compact", Topic, cluster, policy)
	}
	return nil
}

// NewTopic describes the state topic as it would be created. It gets three replicas, or as
// many as the data if that has more, as far as there are brokers.
func NewTopic(ctx context.Context, cluster *kafka.Cluster, dataReplicas int16) kafka.NewTopic {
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

	brokers := int16(len(cluster.Metadata().Brokers))
	if dataReplicas == 0 && brokers > usualReplicas {
		dataReplicas = cluster.DefaultReplicas(ctx, Topic)
	}
	topic.Replicas = min(brokers, max(usualReplicas, dataReplicas))
	if topic.Replicas >= usualReplicas {
		topic.Settings["min.insync.replicas"] = "2"
	}
	return topic
}

// CheckReplicas reports a state topic that would be lost with fewer brokers than one of the
// topics whose offset maps it holds.
func CheckReplicas(meta *kafka.Metadata, topics []string) error {
	state := meta.Topics[Topic]
	for _, name := range topics {
		data := meta.Topics[name]
		if state != nil && data != nil && state.Leaders[0].Replicas < data.Leaders[0].Replicas {
			return fmt.Errorf("%s has %d replicas and %s has %d; add replicas to the first with kafka-reassign-partitions",
				Topic, state.Leaders[0].Replicas, name, data.Leaders[0].Replicas)
		}
	}
	return nil
}

func create(ctx context.Context, cluster *kafka.Cluster, dataReplicas int16) (*Store, error) {
	topic := NewTopic(ctx, cluster, dataReplicas)
	if err := cluster.CreateTopics(ctx, []kafka.NewTopic{topic})[Topic]; err != nil {
		remedy := "create it yourself, with one partition and cleanup.policy=compact"
		if kafka.Classify(err) == kafka.Denied {
			remedy = "grant Create on it, or " + remedy
		}
		return nil, fmt.Errorf("create %s on %s: %w; %s", Topic, cluster, err, remedy)
	}

	var s *Store
	err := retry(ctx, func() (err error) {
		s, err = Open(ctx, cluster)
		return err
	})
	return s, err
}
