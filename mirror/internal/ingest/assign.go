package ingest

// Which connection fetches which partition.

import (
	"context"
	"slices"
	"sync"
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
)

const (
	backlogOffsets = 2000
	// A replica is used for replicaLease, and none for shunReplicas after one fails.
	replicaLease = 5 * time.Minute
	shunReplicas = time.Minute
	// A broker keeps up to a thousand fetches that have waited in vain, at about 200 bytes
	// for each partition in them. Fetches of 10,000 idle partitions would fill its heap.
	partitionsPerFetcher = 1000
	maxFetchers          = 32 // a pool
)

// replica is the follower that the leader has sent us to.
type replica struct {
	broker int32
	until  time.Time
}

// locate is the partition's route, with the broker that we fetch from.
func (p *Partition) locate(meta *kafka.Metadata) (route kafka.Route, leader bool, err error) {
	route, err = meta.Route(p.TopicPartition)
	if r := p.replica.Load(); err == nil && r != nil && r.broker != route.Broker && time.Now().Before(r.until) && p.source.seeksReplicas() && meta.InSync(p.TopicPartition, r.broker) {
		route.Broker = r.broker
		return route, false, nil
	}
	return route, true, err
}

func (s *Source) seeksReplicas() bool { return time.Now().UnixMilli() > s.shunUntil.Load() }

// shun goes back to the leaders, which would otherwise send us to the same replica again.
func (s *Source) shun() {
	s.shunUntil.Store(time.Now().Add(shunReplicas).UnixMilli())
	s.unbalanced.Raise()
}

func (p *Partition) heavy(now time.Time) bool {
	if latest := p.Latest(); latest != nil && p.fetcher.Load() == nil {
		if _, end := latest.Range(); p.View().End-end > backlogOffsets {
			p.behindAt.Store(now.UnixMilli())
		}
	}
	return now.UnixMilli()-p.behindAt.Load() < kafka.CalmAfter.Milliseconds()
}

// balance keeps the partitions spread over fetchers, and owns those, until ctx ends.
func (s *Source) balance(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	pools := map[kafka.Pool][]*fetcher{}
	for s.unbalanced.Wait(ctx, kafka.CalmAfter) {
		began := time.Now()
		s.assign(pools, func(f *fetcher) { wg.Go(func() { f.run(ctx) }) })
		pause.For(ctx, 5*time.Millisecond+10*time.Since(began))
	}
}

// assign leaves a partition where it is while that will do.
func (s *Source) assign(pools map[kafka.Pool][]*fetcher, start func(*fetcher)) {
	shares, homeless := map[*fetcher][]*Partition{}, map[kafka.Pool][]*Partition{}
	meta, now := s.cluster.Metadata(), time.Now()
	for _, p := range s.Partitions() {
		route, _, err := p.locate(meta)
		if err != nil && p.View().LastError == nil {
			p.setError(err, 0)
		}
		if kafka.Is(err, kafka.ErrLeaderNotAvailable) {
			s.changed.Raise()
		}
		if at, f := (kafka.Pool{Broker: route.Broker, Bulk: p.heavy(now)}), p.fetcher.Load(); err != nil || !p.fetching.Load() {
			p.fetcher.Store(nil)
		} else if f != nil && f.Pool == at {
			shares[f] = append(shares[f], p)
		} else {
			homeless[at] = append(homeless[at], p)
		}
	}
	for at, partitions := range homeless {
		total := len(partitions)
		for _, f := range pools[at] {
			total += len(shares[f])
		}
		for _, p := range partitions {
			most := max(s.cluster.Connections(at.Bulk), min(maxFetchers, (total-1)/partitionsPerFetcher+1))
			if p.Policy().Recompress != nil {
				most = max(most, s.Workspaces.Workers()) // small fetches are recompressed where they arrive
			}
			if all := pools[at]; len(all) < most && !slices.ContainsFunc(all, func(f *fetcher) bool { return len(shares[f]) == 0 }) {
				pools[at] = append(all, newFetcher(s, at))
				start(pools[at][len(all)])
			}
			f := slices.MinFunc(pools[at], func(a, b *fetcher) int { return len(shares[a]) - len(shares[b]) })
			shares[f] = append(shares[f], p)
			p.fetcher.Store(f)
		}
	}
	bulk := 0
	for at, all := range pools {
		for _, f := range all {
			if f.assign(shares[f]); at.Bulk && len(shares[f]) > 0 {
				bulk++
			}
		}
	}
	s.bulkFetchers.Store(int64(bulk))
}
