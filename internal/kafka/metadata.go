package kafka

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	metadataVersion = 11
	fetchOfKafka37  = 16
)

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (tp TopicPartition) String() string { return fmt.Sprintf("%s-%d", tp.Topic, tp.Partition) }

// TopicID is a topic's id as Kafka prints it, or empty if the cluster has none.
type TopicID string

func (id TopicID) wire() (raw [16]byte) {
	decoded, _ := base64.RawURLEncoding.DecodeString(string(id))
	copy(raw[:], decoded)
	return raw
}

// Differs reports two topics that are known not to be the same one.
func (id TopicID) Differs(other TopicID) bool { return id != "" && other != "" && id != other }

// Metadata is a snapshot of a cluster. It is never changed.
type Metadata struct {
	Taken      time.Time // when it was asked for
	From       string    // the address of the broker that gave it
	Brokers    map[int32]string
	Controller int32
	Topics     map[string]*Topic
	// refused has the errors of the topics that were asked for by name and are not listed.
	refused map[string]error
	// capsMinInSync says that min.insync.replicas counts for no more than a partition's replicas.
	capsMinInSync bool
}

// Topic is a topic's part of the metadata.
type Topic struct {
	ID       TopicID
	Internal bool
	Leaders  []Leader  // by partition
	inSync   [][]int32 // only if we have a rack
}

// Leader is a partition's leader. Broker is -1 while it has none.
type Leader struct {
	Broker, Epoch    int32
	Replicas, InSync int
}

// Route is all that a request needs to reach a partition.
type Route struct {
	TopicPartition
	TopicID TopicID
	Leader
}

// Lists reports whether a partition exists and may be described.
func (m *Metadata) Lists(tp TopicPartition) bool {
	topic := m.Topics[tp.Topic]
	return topic != nil && tp.Partition >= 0 && int(tp.Partition) < len(topic.Leaders)
}

// Route finds a partition's leader.
func (m *Metadata) Route(tp TopicPartition) (Route, error) {
	if !m.Lists(tp) {
		return Route{}, fmt.Errorf("%s: %w", tp, sarama.ErrUnknownTopicOrPartition)
	}
	topic := m.Topics[tp.Topic]
	leader := topic.Leaders[tp.Partition]
	if _, alive := m.Brokers[leader.Broker]; !alive {
		return Route{}, fmt.Errorf("%s: %w", tp, sarama.ErrLeaderNotAvailable)
	}
	return Route{TopicPartition: tp, TopicID: topic.ID, Leader: leader}, nil
}

// NeedsInSync is how many replicas of a partition must be in sync for a write to be accepted.
func (m *Metadata) NeedsInSync(leader Leader, minInSync int) int {
	if m.capsMinInSync {
		return min(minInSync, leader.Replicas)
	}
	return minInSync
}

func (m *Metadata) address(broker int32) (string, error) {
	addr, ok := m.Brokers[broker]
	if !ok {
		return "", fmt.Errorf("broker %d: %w", broker, sarama.ErrBrokerNotAvailable)
	}
	return addr, nil
}

// Metadata is the latest snapshot, which is empty before the first Refresh.
func (c *Cluster) Metadata() *Metadata { return c.meta.Load() }

// readMetadata asks one broker about some topics or, if they are nil, about all.
func (c *Cluster) readMetadata(ctx context.Context, addr string, topics []string) (m *Metadata, err error) {
	err = c.with(ctx, addr, func(conn *Conn) error {
		m = &Metadata{Taken: time.Now(), From: addr, Brokers: map[int32]string{}, Topics: map[string]*Topic{}, refused: map[string]error{}}
		response, err := conn.broker.GetMetadata(&sarama.MetadataRequest{Version: metadataVersion, Topics: topics})
		if err != nil {
			return err
		}
		if len(response.Brokers) == 0 {
			return sarama.ErrBrokerNotAvailable
		}

		m.capsMinInSync = conn.versions[kmsg.Fetch.Int16()] >= fetchOfKafka37
		m.Controller = response.ControllerID
		for _, broker := range response.Brokers {
			m.Brokers[broker.ID()] = broker.Addr()
		}
		for _, t := range response.Topics {
			if len(t.Partitions) > 0 {
				m.Topics[t.Name] = c.topicOf(t)
			} else {
				m.refused[t.Name] = asError(t.Err)
			}
		}
		return nil
	})
	return m, err
}

func (c *Cluster) topicOf(t *sarama.TopicMetadata) *Topic {
	leaderless := Leader{Broker: -1, Epoch: -1}
	topic := &Topic{Internal: t.IsInternal, Leaders: slices.Repeat([]Leader{leaderless}, len(t.Partitions))}
	if t.Uuid != (sarama.Uuid{}) {
		topic.ID = TopicID(t.Uuid.String())
	}
	if c.rack != "" {
		topic.inSync = make([][]int32, len(t.Partitions))
	}

	for _, p := range t.Partitions {
		if p.ID < 0 || int(p.ID) >= len(topic.Leaders) {
			continue
		}
		topic.Leaders[p.ID] = Leader{Broker: p.Leader, Epoch: p.LeaderEpoch, Replicas: len(p.Replicas), InSync: len(p.Isr)}
		if c.rack != "" {
			topic.inSync[p.ID] = p.Isr
		}
	}
	return topic
}

// HasTopic asks about one topic, without the cost of the whole metadata.
func (c *Cluster) HasTopic(ctx context.Context, topic string) (exists bool, err error) {
	if len(c.Metadata().Brokers) > 0 {
		err = c.withController(ctx, func(b *sarama.Broker) error {
			response, err := b.GetMetadata(&sarama.MetadataRequest{Version: metadataVersion, Topics: []string{topic}})
			exists = err == nil && len(response.Topics) == 1 && len(response.Topics[0].Partitions) > 0
			return err
		})
		if err == nil {
			return exists, nil
		}
	}

	// Refresh tries every broker and every seed.
	meta, err := c.Refresh(ctx)
	if err != nil {
		return false, err
	}
	return meta.Topics[topic] != nil, nil
}

// Partitions lists a topic's, in order.
func (m *Metadata) Partitions(topic string) (all []TopicPartition) {
	if m.Topics[topic] != nil {
		for i := range m.Topics[topic].Leaders {
			all = append(all, TopicPartition{Topic: topic, Partition: int32(i)})
		}
	}
	return all
}

// InSync reports whether a live broker has an in-sync replica of a partition.
func (m *Metadata) InSync(tp TopicPartition, broker int32) bool {
	t := m.Topics[tp.Topic]
	if t == nil || int(tp.Partition) >= len(t.inSync) {
		return false
	}
	return m.Brokers[broker] != "" && slices.Contains(t.inSync[tp.Partition], broker)
}
