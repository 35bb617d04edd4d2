package kafka

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"
)

// Commits is a group's committed offsets.
type Commits map[TopicPartition]int64

// GroupCommits reads all of a group's committed offsets.
func (c *Cluster) GroupCommits(ctx context.Context, group string) (Commits, error) {
	commits := Commits{}
	err := c.withCoordinator(ctx, sarama.CoordinatorGroup, group, func(b *sarama.Broker) error {
		response, err := b.FetchOffset(&sarama.OffsetFetchRequest{Version: 5, ConsumerGroup: group})
		if err != nil {
			return err
		}
		for topic, blocks := range response.Blocks {
			for partition, block := range blocks {
				if block.Err == sarama.ErrNoError && block.Offset >= 0 {
					commits[TopicPartition{topic, partition}] = block.Offset
				}
			}
		}
		if response.Err == sarama.ErrGroupIDNotFound {
			return nil
		}
		return asError(response.Err)
	})
	if err != nil {
		return nil, fmt.Errorf("read the commits of group %q on %s: %w", group, c.Name, err)
	}
	return commits, nil
}
