// Package handover does the I/O of package claim's protocol: it claims lanes, fences their
// earlier writers, and reads the target to find out what those delivered.
package handover

import (
	"context"

	"golang.org/x/sync/errgroup"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/state"
)

// parallelReads bounds the partitions that are read at once.
const parallelReads = 16

// Cluster is what the protocol asks of a target: a *kafka.Cluster, or the simulator's.
type Cluster interface {
	state.Cluster
	ID() string
	Spans(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]kafka.Span
	EpochEnds(ctx context.Context, leader int32, epochs map[kafka.TopicPartition]int32) map[kafka.TopicPartition]kafka.Offset
	Fence(ctx context.Context, transactionalID string, p kafka.Producer, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]error, error)
	ActiveProducers(ctx context.Context, route kafka.Route) ([]kafka.Active, error)
}

// inParallel calls do with each item, a few at a time. A single one needs no goroutine.
func inParallel[T any](items []T, do func(T)) {
	if len(items) == 1 {
		do(items[0])
		return
	}

	var group errgroup.Group
	group.SetLimit(parallelReads)
	for _, item := range items {
		group.Go(func() error {
			do(item)
			return nil
		})
	}
	_ = group.Wait() // nothing returns an error
}

// reconciliation is one lane's, on its way from evidence to a result.
type reconciliation struct {
	route kafka.Route
	claim.Evidence
}

// addEpochEnds completes the evidence of the partitions that have had a new leader, with
// one request to each leader. A failure goes into the span.
func addEpochEnds(ctx context.Context, cluster Cluster, all []*reconciliation) {
	byLeader := map[int32][]*reconciliation{}
	for _, r := range all {
		r.EpochEnd = -1
		if !r.AssumeIntact && r.Span.Err == nil && r.History.Current().LeaderChanged(r.Span) {
			byLeader[r.route.Broker] = append(byLeader[r.route.Broker], r)
		}
	}

	for leader, led := range byLeader {
		epochs := map[kafka.TopicPartition]int32{}
		for _, r := range led {
			// Two sources can fill one partition. The older epoch's end serves both.
			epoch := *r.History.Current().LeaderEpoch
			if other, asked := epochs[r.route.TopicPartition]; !asked || epoch < other {
				epochs[r.route.TopicPartition] = epoch
			}
		}

		ends := cluster.EpochEnds(ctx, leader, epochs)
		for _, r := range led {
			end := ends[r.route.TopicPartition]
			r.EpochEnd = end.Offset
			r.Span.Err = end.Err
		}
	}
}

// run makes the reads that the reconciler asks for.
func (r *reconciliation) run(ctx context.Context, cluster Cluster) (*claim.Reconciled, error) {
	if r.Span.Err != nil {
		return nil, r.Span.Err
	}

	reconciler := claim.NewReconciler(r.Evidence)
	for read, more := reconciler.Next(); more; read, more = reconciler.Next() {
		if err := cluster.Scan(ctx, r.route, read.From, read.To, reconciler.Visit); err != nil {
			return nil, err
		}
	}

	// A deposed leader has a short log too, and an old leader epoch.
	found := reconciler.Result()
	stored := r.History.Current().LeaderEpoch
	epochWentBack := stored != nil && found.LeaderEpoch != nil && *found.LeaderEpoch < *stored
	if found.Cut != nil || epochWentBack {
		if err := cluster.ConfirmLeader(ctx, r.route); err != nil {
			return nil, err
		}
	}
	return found, nil
}
