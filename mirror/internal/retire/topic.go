package retire

// What is left to do for a topic.

import (
	"slices"

	"mirrord/mirror/internal/ingest"
)

// topic is those of a topic's partitions that the source does not list.
type topic struct {
	name       string
	partitions []*ingest.Partition
	lanes      []progress
}

// progress is how far one lane has got.
type progress struct {
	// spooled counts the undelivered offsets in the spool. total has those of other daemons too.
	spooled, total int64
	unacknowledged int // losses
	// settled says that the target answers, and has not put the position in doubt.
	settled bool
}

func (t *topic) has(stage ingest.Stage) bool {
	return slices.ContainsFunc(t.partitions, func(p *ingest.Partition) bool { return p.Stage() == stage })
}

// isGone reports that each partition is known to be deleted, or is on its way out already.
func (t *topic) isGone() bool {
	return !slices.ContainsFunc(t.partitions, func(p *ingest.Partition) bool { return p.Stage() == ingest.Mirrored && !p.View().Deleted })
}

// finished reports that the lanes can go without a record or a warning being lost.
func (t *topic) finished() bool {
	return t.isGone() && t.has(ingest.Mirrored) && !slices.ContainsFunc(t.lanes, func(p progress) bool {
		return p.total > 0 || p.unacknowledged > 0 || !p.settled
	})
}

// undelivered counts an offset once for each target that lacks it.
func (t *topic) undelivered() (offsets int64) {
	for _, p := range t.lanes {
		offsets += p.spooled
	}
	return offsets
}

func (t *topic) unacknowledged() (losses int) {
	for _, p := range t.lanes {
		losses += p.unacknowledged
	}
	return losses
}

func (t *topic) bytes() (total int64) {
	for _, p := range t.partitions {
		for _, log := range p.Logs() {
			total += log.Bytes()
		}
	}
	return total
}

func (t *topic) retains() bool { return t.partitions[0].Policy().Retains() && t.bytes() > 0 }
