package kafka

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/IBM/sarama"
)

// topicsPerRequest keeps admin requests within what a controller takes at once.
const topicsPerRequest = 200

// Settings is a topic's configuration.
type Settings struct {
	Effective map[string]string // every value in force
	Own       map[string]string // those set on the topic itself
	Err       error
}

// NewTopic describes a topic to create, with the cluster's default replication
// unless Replicas is set.
type NewTopic struct {
	Name       string
	Partitions int32
	Replicas   int16
	Settings   map[string]string
}

func (c *Cluster) withController(ctx context.Context, call func(*sarama.Broker) error) error {
	m := c.Metadata()
	broker := m.Controller
	if _, ok := m.Brokers[broker]; !ok {
		// Any broker forwards to the controller.
		for id := range m.Brokers {
			broker = id
			break
		}
	}
	return c.withBroker(ctx, broker, func(conn *Conn) error { return call(conn.broker) })
}

// TopicSettings describes topics. Every name gets an entry.
func (c *Cluster) TopicSettings(ctx context.Context, topics []string) map[string]Settings {
	all := make(map[string]Settings, len(topics))
	for some := range slices.Chunk(topics, topicsPerRequest) {
		request := &sarama.DescribeConfigsRequest{Version: 2}
		for _, topic := range some {
			request.Resources = append(request.Resources, &sarama.ConfigResource{Type: sarama.TopicResource, Name: topic})
		}

		err := c.withController(ctx, func(b *sarama.Broker) error {
			response, err := b.DescribeConfigs(request)
			if err != nil {
				return err
			}
			for _, resource := range response.Resources {
				all[resource.Name] = configsOf(resource)
			}
			return nil
		})

		for _, topic := range some {
			if _, ok := all[topic]; !ok {
				all[topic] = Settings{Err: cmp.Or(err, errUnanswered)}
			}
		}
	}
	return all
}

func configsOf(resource *sarama.ResourceResponse) Settings {
	s := Settings{
		Effective: map[string]string{},
		Own:       map[string]string{},
		Err:       explained(Code(resource.ErrorCode), &resource.ErrorMsg),
	}

	for _, entry := range resource.Configs {
		if entry.Sensitive {
			continue
		}
		s.Effective[entry.Name] = entry.Value
		if entry.Source == sarama.SourceTopic && !entry.ReadOnly {
			s.Own[entry.Name] = entry.Value
		}
	}
	return s
}

// CreateTopics gives the failures by name. A topic that exists is no failure.
func (c *Cluster) CreateTopics(ctx context.Context, topics []NewTopic) map[string]error {
	failures := map[string]error{}
	for some := range slices.Chunk(topics, topicsPerRequest) {
		request := &sarama.CreateTopicsRequest{Version: 4, Timeout: brokerTimeout, TopicDetails: map[string]*sarama.TopicDetail{}}
		for _, topic := range some {
			request.TopicDetails[topic.Name] = c.detail(topic)
		}

		var response *sarama.CreateTopicsResponse
		err := c.withController(ctx, func(b *sarama.Broker) (err error) {
			response, err = b.CreateTopics(request)
			return err
		})

		for _, topic := range some {
			failure := err
			if err == nil && response.TopicErrors[topic.Name] != nil {
				failure = explained(response.TopicErrors[topic.Name].Err, response.TopicErrors[topic.Name].ErrMsg)
			}
			if failure != nil && !errors.Is(failure, sarama.ErrTopicAlreadyExists) {
				failures[topic.Name] = failure
			}
		}
	}
	return failures
}

// detail leaves replication to a cluster that has one broker, whatever was wanted.
func (c *Cluster) detail(topic NewTopic) *sarama.TopicDetail {
	detail := &sarama.TopicDetail{NumPartitions: topic.Partitions, ReplicationFactor: cmp.Or(topic.Replicas, -1), ConfigEntries: map[string]*string{}}
	if len(c.Metadata().Brokers) == 1 {
		detail.ReplicationFactor = -1
	}
	for name, value := range topic.Settings {
		detail.ConfigEntries[name] = &value
	}
	return detail
}

// Grow raises a topic's partition count.
func (c *Cluster) Grow(ctx context.Context, topic string, partitions int32) error {
	return c.withController(ctx, func(b *sarama.Broker) error {
		response, err := b.CreatePartitions(&sarama.CreatePartitionsRequest{
			Version: 1, Timeout: brokerTimeout, TopicPartitions: map[string]*sarama.TopicPartition{topic: {Count: partitions}},
		})
		if err != nil {
			return err
		}
		if answer := response.TopicPartitionErrors[topic]; answer != nil {
			return explained(answer.Err, answer.ErrMsg)
		}
		return nil
	})
}

// Configure sets some of a topic's configs, gives some their defaults back, and leaves the others.
func (c *Cluster) Configure(ctx context.Context, topic string, configs map[string]string, removed []string) error {
	resource := &sarama.IncrementalAlterConfigsResource{
		Type: sarama.TopicResource, Name: topic, ConfigEntries: map[string]sarama.IncrementalAlterConfigsEntry{},
	}
	for name, value := range configs {
		resource.ConfigEntries[name] = sarama.IncrementalAlterConfigsEntry{Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &value}
	}
	for _, name := range removed {
		resource.ConfigEntries[name] = sarama.IncrementalAlterConfigsEntry{Operation: sarama.IncrementalAlterConfigsOperationDelete}
	}

	return c.withController(ctx, func(b *sarama.Broker) error {
		response, err := b.IncrementalAlterConfigs(&sarama.IncrementalAlterConfigsRequest{Resources: []*sarama.IncrementalAlterConfigsResource{resource}})
		if err != nil || len(response.Resources) == 0 {
			return cmp.Or(err, errUnanswered)
		}
		return explained(sarama.KError(response.Resources[0].ErrorCode), &response.Resources[0].ErrorMsg)
	})
}
