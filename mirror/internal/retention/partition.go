package retention

import (
	"cmp"
	"time"

	"mirrord/mirror/internal/ingest"
	"mirrord/spool"
)

// partition is what retention remembers of a source partition between passes.
type partition struct {
	*ingest.Partition
	service *Service

	// established has the logs that an earlier run left, or that were delivered from.
	established map[*spool.Log]bool
	// expired is the offset below which each log is past its class's retention.
	expired map[*spool.Log]int64

	// ages spares max_age from reading a segment twice.
	ages          map[segmentVersion]ageScan
	agesCheckedAt time.Time
}

func newPartition(s *Service, p *ingest.Partition) *partition {
	return &partition{Partition: p, service: s, established: map[*spool.Log]bool{}}
}

// pass takes every step that is due, whatever fails, and returns the first error.
func (p *partition) pass(now time.Time, retentionDue bool) error {
	var ageErr, retentionErr error

	policy := p.Policy()
	if policy.MaxAge > 0 && now.Sub(p.agesCheckedAt) >= ageCheckInterval(policy) {
		p.agesCheckedAt = now
		ageErr = p.enforceMaxAge()
	}
	if retentionDue {
		retentionErr = p.applyRetention(now)
	}

	// Wanted is read first. A subscriber that begins to want the partition after this
	// must have its position released before anything is fetched for it.
	wanted := p.Wanted()
	releaseErr := p.release()
	p.SetFetching(wanted)

	return cmp.Or(ageErr, retentionErr, releaseErr)
}
