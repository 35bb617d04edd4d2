// Package failover has the bodies of the commands that work without a daemon: failover,
// failback, rehearse, verify, wait and offsets translate.
package failover

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"mirrord/config"
	"mirrord/internal/clusters"
	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/link"
	"mirrord/mirror/internal/state"
)

const (
	// fetchMemory bounds a command's fetches from one cluster.
	fetchMemory = 64 << 20
	// patience is how long a command keeps trying while leaders move, or while daemons
	// that are claiming other lanes interrupt its fence.
	patience = 30 * time.Second
)

// target is a target cluster with its state read.
type target struct {
	*kafka.Cluster
	store *state.Store
}

// source is the cluster that is mirrored to a target.
type source struct {
	*kafka.Cluster
	mirrors []*config.Mirror
	origins *ingest.Origins
}

func (s *source) Close() {
	s.Cluster.Close()
	s.origins.Cluster.Close()
}

func openTarget(ctx context.Context, cfg *config.Config, scope Scope) (*target, error) {
	var names []string
	for _, pair := range link.PairsOf(cfg) {
		names = append(names, pair.Target)
	}
	name, err := choose(cfg, names, scope.To, "target", "--to")
	if err != nil {
		return nil, err
	}

	cluster := kafka.NewCluster(clusters.Options(cfg, name, fetchMemory, nil))
	store, err := state.Open(ctx, cluster)
	if err != nil {
		cluster.Close()
		return nil, err
	}
	return &target{Cluster: cluster, store: store}, nil
}

// openSource reaches the source that is mirrored to the target.
func (t *target) openSource(ctx context.Context, cfg *config.Config, scope Scope) (*source, error) {
	pairs := link.PairsOf(cfg)
	var names []string
	for _, pair := range pairs {
		if pair.Target == t.Name {
			names = append(names, pair.Source)
		}
	}
	name, err := choose(cfg, names, scope.From, "source", "--from")
	if err != nil {
		return nil, err
	}

	cluster := kafka.NewCluster(clusters.Options(cfg, name, fetchMemory, nil))
	if _, err := cluster.Refresh(ctx); err != nil {
		cluster.Close()
		return nil, err
	}
	return &source{
		Cluster: cluster,
		mirrors: pairs.Find(name, t.Name).Mirrors,
		origins: link.NewOrigins(cfg, cluster, func(string) string { return t.ID() }),
	}, nil
}

// choose picks the cluster for a role among the candidates.
func choose(cfg *config.Config, candidates []string, wanted, role, flag string) (string, error) {
	names := slices.Compact(slices.Sorted(slices.Values(candidates)))
	if wanted == "" && len(names) == 1 {
		wanted = names[0]
	}

	if !slices.Contains(names, wanted) {
		return "", fmt.Errorf("%w %s: give %s %s", ErrAmbiguous, role, flag, strings.Join(names, " or "))
	}
	if len(cfg.Clusters[wanted].Brokers) == 0 {
		return "", fmt.Errorf("%w %s: name its brokers with --%[2]s or --config", ErrAmbiguous, role)
	}
	return wanted, nil
}

func sourcePartitions(lanes []claim.Lane) []kafka.TopicPartition {
	partitions := make([]kafka.TopicPartition, len(lanes))
	for i, lane := range lanes {
		partitions[i] = lane.From()
	}
	return partitions
}

func (t *target) newClaimer(sourceID, sourceName string) *handover.Claimer {
	identity := handover.Identity{SourceID: sourceID, SourceName: sourceName, Owner: handover.CommandPrefix + handover.NewOwner()}
	return &handover.Claimer{Identity: identity, Cluster: t.Cluster}
}

// claimAll fills in each request's span and outcome, and reads the claims back.
func (t *target) claimAll(ctx context.Context, claimer *handover.Claimer, requests []*handover.Request) {
	var backoff pause.Backoff
	began := time.Now()
	for {
		t.claimOnce(ctx, claimer, requests)

		requests = slices.DeleteFunc(slices.Clone(requests), func(r *handover.Request) bool {
			class := kafka.Classify(r.Err)
			started := r.Author != nil && r.Author.Started
			return started || class != kafka.FenceInterrupted && class != kafka.StaleLeader
		})
		if len(requests) == 0 || time.Since(began) > patience || !backoff.Wait(ctx) {
			return
		}
	}
}

func (t *target) claimOnce(ctx context.Context, claimer *handover.Claimer, requests []*handover.Request) {
	_, _ = t.Refresh(ctx) // what is out of reach fails lane by lane
	partitions := make([]kafka.TopicPartition, len(requests))
	for i, r := range requests {
		partitions[i] = r.Lane.Target()
	}
	spans := t.Spans(ctx, partitions)

	for _, r := range requests {
		r.Outcome = handover.Outcome{}
		if current, _ := t.store.Current(r.Lane); current.Keyed {
			r.Keyed = true
		} else {
			r.Span = spans[r.Lane.Target()]
			r.Err = r.Span.Err
		}
	}
	claimer.Claim(ctx, t.store, requests)

	err := t.store.Sync(ctx)
	for _, r := range requests {
		if r.Err == nil {
			r.Err = err
		}
	}
}
