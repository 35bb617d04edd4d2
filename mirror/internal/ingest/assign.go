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
	// A replica is used for replicaLease, and none for replicasOffFor after one fails.
	replicaLease   = 5 * time.Minute
	replicasOffFor = time.Minute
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

// fetchRoute is the partition's route, with the broker that we fetch from.
func (p *Partition) fetchRoute(meta *kafka.Metadata) (route kafka.Route, leader bool, err error) {
	route, err = meta.Route(p.TopicPartition)
	r := p.replica.Load()
	if err != nil || r == nil || r.broker == route.Broker {
		return route, true, err
	}

	usable := time.Now().Before(r.until) && p.source.replicasEnabled() && meta.InSync(p.TopicPartition, r.broker)
	if !usable {
		return route, true, nil
	}
	route.Broker = r.broker
	return route, false, nil
}

func (s *Source) replicasEnabled() bool { return time.Now().UnixMilli() > s.replicasOffUntil.Load() }

// disableReplicas goes back to the leaders, which would otherwise send us to the same replica again.
func (s *Source) disableReplicas() {
	s.replicasOffUntil.Store(time.Now().Add(replicasOffFor).UnixMilli())
	s.unbalanced.Raise()
}

// hasBacklog reports whether the partition belongs on a bulk connection.
func (p *Partition) hasBacklog(now time.Time) bool {
	// Without a fetcher there is no answer to judge by, so the offsets decide.
	if latest := p.Latest(); latest != nil && p.fetcher.Load() == nil {
		_, end := latest.Range()
		if p.View().End-end > backlogOffsets {
			p.behindAt.Store(now.UnixMilli())
		}
	}
	return now.UnixMilli()-p.behindAt.Load() < kafka.CalmAfter.Milliseconds()
}

// balance keeps the partitions spread over fetchers, and owns those, until ctx ends.
func (s *Source) balance(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	start := func(f *fetcher) {
		wg.Go(func() { f.run(ctx) })
	}

	pools := map[kafka.Pool][]*fetcher{}
	for s.unbalanced.Wait(ctx, kafka.CalmAfter) {
		began := time.Now()
		s.assign(pools, start)

		// With many partitions, this holds assigning to a tenth of a core.
		pause.For(ctx, 5*time.Millisecond+10*time.Since(began))
	}
}

// assign leaves a partition where it is while that will do.
func (s *Source) assign(pools map[kafka.Pool][]*fetcher, start func(*fetcher)) {
	assigned, unassigned := s.currentAssignment()

	for at, partitions := range unassigned {
		total := len(partitions)
		for _, f := range pools[at] {
			total += len(assigned[f])
		}

		for _, p := range partitions {
			anyIdle := slices.ContainsFunc(pools[at], func(f *fetcher) bool { return len(assigned[f]) == 0 })
			if !anyIdle && len(pools[at]) < s.poolSize(at, total, p) {
				added := newFetcher(s, at)
				pools[at] = append(pools[at], added)
				start(added)
			}

			f := slices.MinFunc(pools[at], func(a, b *fetcher) int { return len(assigned[a]) - len(assigned[b]) })
			assigned[f] = append(assigned[f], p)
			p.fetcher.Store(f)
		}
	}

	var bulk int64
	for at, fetchers := range pools {
		for _, f := range fetchers {
			f.assign(assigned[f])
			if at.Bulk && len(assigned[f]) > 0 {
				bulk++
			}
		}
	}
	s.bulkFetchers.Store(bulk)
}

// currentAssignment sorts the partitions into those that can stay with their fetcher, and those
// that need one of another pool. Those that cannot or need not be fetched lose theirs.
func (s *Source) currentAssignment() (assigned map[*fetcher][]*Partition, unassigned map[kafka.Pool][]*Partition) {
	assigned = map[*fetcher][]*Partition{}
	unassigned = map[kafka.Pool][]*Partition{}
	meta := s.cluster.Metadata()
	now := time.Now()

	for _, p := range s.Partitions() {
		route, _, err := p.fetchRoute(meta)
		if err != nil && p.View().LastError == nil {
			p.setError(err, 0)
		}
		// An election ends soon. A topic that is not listed waits for the regular refresh.
		if kafka.Is(err, kafka.ErrLeaderNotAvailable) {
			s.changed.Raise()
		}

		at := kafka.Pool{Broker: route.Broker, Bulk: p.hasBacklog(now)}
		f := p.fetcher.Load()
		switch {
		case err != nil || !p.fetching.Load():
			p.fetcher.Store(nil)
			p.setCheckedOn(nil)
		case f != nil && f.Pool == at:
			assigned[f] = append(assigned[f], p)
		default:
			unassigned[at] = append(unassigned[at], p)
		}
	}
	return assigned, unassigned
}

// poolSize is how many fetchers a pool may have for so many partitions, of which p is one.
func (s *Source) poolSize(at kafka.Pool, partitions int, p *Partition) int {
	forPartitions := min(maxFetchers, (partitions-1)/partitionsPerFetcher+1)
	size := max(s.cluster.Connections(at.Bulk), forPartitions)
	if p.Policy().Recompress != nil {
		size = max(size, s.Workspaces.Workers()) // small fetches are recompressed where they arrive
	}
	return size
}
