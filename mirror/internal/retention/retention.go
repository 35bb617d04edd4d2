// Package retention decides when segments leave one source's part of the spool: once they
// are delivered, when their class's retention or max_age ends, or to make room.
package retention

import (
	"cmp"
	"context"
	"slices"
	"time"

	"mirrord/internal/notice"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/ingest"
)

const (
	// releaseEvery is the time between passes when nobody asks for one.
	releaseEvery = time.Second
	// shortestRest lies between two passes, however often they are asked for.
	shortestRest = 50 * time.Millisecond
)

// Service runs retention for one source. Only Run's goroutine uses its state.
type Service struct {
	source        *ingest.Source
	checkInterval time.Duration
	notices       *notice.Logger

	partitions []*partition // in the source's order
	checkedAt  time.Time    // when the classes' retention was last applied
}

// New must come after the source's Attach and before its Run, since it takes the logs that
// exist now for those of an earlier run. checkInterval is how often a class's retention is applied.
func New(source *ingest.Source, checkInterval time.Duration) *Service {
	s := &Service{source: source, checkInterval: checkInterval, notices: notice.NewLogger(source.Log)}

	s.trackPartitions()
	for _, p := range s.partitions {
		for _, log := range p.Logs() {
			p.established[log] = true
		}
	}
	return s
}

// Run removes segments until ctx ends. A source needs it to run: a pass also starts and stops
// the fetching of each partition, which must follow that partition's release.
func (s *Service) Run(ctx context.Context) {
	var wait time.Duration
	for s.source.AwaitRelease(ctx, wait) {
		err := s.pass(time.Now())
		s.notices.Track(ctx, "release", err, "cannot remove segments from the spool", "segments are removed again")

		wait = s.interval()
		pause.For(ctx, min(wait, shortestRest+wait/32))
	}
}

// interval is the longest that the next pass may be put off.
func (s *Service) interval() time.Duration {
	wait := min(releaseEvery+2*s.source.Pace(), s.checkInterval)
	for _, p := range s.partitions {
		if policy := p.Policy(); policy.MaxAge > 0 {
			wait = min(wait, ageCheckInterval(policy))
		}
	}
	return wait
}

// pass visits every partition, whatever fails, and returns the first error.
func (s *Service) pass(now time.Time) error {
	s.trackPartitions()

	retentionDue := now.Sub(s.checkedAt) >= s.checkInterval || s.source.Spool.Short()
	if retentionDue {
		s.checkedAt = now
	}

	var first error
	for _, p := range s.partitions {
		err := p.pass(now, retentionDue)
		first = cmp.Or(first, err)
	}

	if s.source.Spool.Short() {
		err := s.makeRoom()
		first = cmp.Or(first, err)
	}
	return first
}

// trackPartitions follows the source's list, and keeps the state of the partitions that stay.
func (s *Service) trackPartitions() {
	listed := s.source.Partitions()
	same := func(ours *partition, theirs *ingest.Partition) bool { return ours.Partition == theirs }
	if slices.EqualFunc(s.partitions, listed, same) {
		return
	}

	known := make(map[*ingest.Partition]*partition, len(s.partitions))
	for _, p := range s.partitions {
		known[p.Partition] = p
	}

	s.partitions = make([]*partition, len(listed))
	for i, p := range listed {
		s.partitions[i] = known[p]
		if s.partitions[i] == nil {
			s.partitions[i] = newPartition(s, p)
		}
	}
}
