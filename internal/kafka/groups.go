package kafka

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/IBM/sarama"
)

// Commits is a group's committed offsets.
type Commits map[TopicPartition]int64

// GroupCommits reads all of a group's committed offsets. It waits for a transaction that is
// committing some, since its records may be readable already.
func (c *Cluster) GroupCommits(ctx context.Context, group string) (Commits, error) {
	commits := Commits{}
	err := c.withCoordinator(ctx, sarama.CoordinatorGroup, group, func(b *sarama.Broker) error {
		response, err := b.FetchOffset(&sarama.OffsetFetchRequest{Version: 7, ConsumerGroup: group, RequireStable: true})
		if err != nil {
			return err
		}

		for topic, blocks := range response.Blocks {
			for partition, block := range blocks {
				if block.Err == sarama.ErrUnstableOffsetCommit {
					return block.Err
				}
				if block.Err == sarama.ErrNoError && block.Offset >= 0 {
					commits[TopicPartition{Topic: topic, Partition: partition}] = block.Offset
				}
			}
		}

		if response.Err == sarama.ErrGroupIDNotFound {
			return nil
		}
		return asError(response.Err)
	})
	if err != nil {
		return nil, fmt.Errorf("read the committed offsets of group %q on %s: %w", group, c.Name, err)
	}
	return commits, nil
}

// Groups lists the cluster's groups, and says of each whether it has members.
// It fails unless every broker answers, since each knows only its own.
func (c *Cluster) Groups(ctx context.Context) (live map[string]bool, err error) {
	live = map[string]bool{}
	for broker := range c.Metadata().Brokers {
		err := retryWhileBusy(ctx, func() error {
			return c.withBroker(ctx, broker, func(conn *Conn) error { return listGroups(conn.broker, live) })
		})
		if err != nil {
			return nil, fmt.Errorf("list the groups on %s: %w", c.Name, err)
		}
	}
	return live, nil
}

func listGroups(b *sarama.Broker, live map[string]bool) error {
	response, err := b.ListGroups(&sarama.ListGroupsRequest{Version: 4})
	if err != nil {
		return err
	}

	for name := range response.Groups {
		state := response.GroupsData[name].GroupState
		live[name] = !strings.EqualFold(state, "Empty") && !strings.EqualFold(state, "Dead")
	}
	return asError(response.Err)
}

// Commit sets offsets for a group that has no member. It sends no leader epoch,
// since a consumer would trust one that means nothing on this cluster.
func (c *Cluster) Commit(ctx context.Context, group string, commits Commits) error {
	request := &sarama.OffsetCommitRequest{Version: 7, ConsumerGroup: group, ConsumerGroupGeneration: -1}
	for tp, offset := range commits {
		request.AddBlockWithLeaderEpoch(tp.Topic, tp.Partition, offset, -1, 0, "")
	}

	return c.withCoordinator(ctx, sarama.CoordinatorGroup, group, func(b *sarama.Broker) error {
		response, err := b.CommitOffset(request)
		if err != nil {
			return err
		}

		for _, partitions := range response.Errors {
			for _, code := range partitions {
				err = cmp.Or(err, asError(code))
			}
		}
		return err
	})
}

// DeleteGroup removes a group that has no member, if it exists.
func (c *Cluster) DeleteGroup(ctx context.Context, group string) error {
	return c.withCoordinator(ctx, sarama.CoordinatorGroup, group, func(b *sarama.Broker) error {
		response, err := b.DeleteGroups(&sarama.DeleteGroupsRequest{Version: 1, Groups: []string{group}})
		if err != nil || response.GroupErrorCodes[group] == sarama.ErrGroupIDNotFound {
			return err
		}
		return asError(response.GroupErrorCodes[group])
	})
}
