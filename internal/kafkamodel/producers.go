package kafkamodel

import (
	"maps"
	"math"
	"slices"

	"mirrord/internal/kafka"
	"mirrord/spool/batch"
)

// rememberedBatches is how many of a producer's batches a broker knows again.
const rememberedBatches = 5

// producers is a partition's state of the idempotent producers, by id.
type producers map[int64]*producer

type producer struct {
	epoch  int16
	recent []batch.Batch // of this epoch
	// last is its latest batch, which may be a marker.
	last batch.Batch
}

func lastSequence(b batch.Batch) int32 {
	return int32((int64(b.Sequence()) + b.Span() - 1) & math.MaxInt32)
}

func (all producers) fenced(id int64, epoch int16) bool {
	p := all[id]
	return p != nil && epoch < p.epoch
}

// check applies a broker's rules for epochs and sequences. It never compares content.
func (all producers) check(b batch.Batch) (original int64, duplicate bool, err error) {
	p := all[b.ProducerID()]
	if p == nil {
		return 0, false, nil // an unknown producer may begin with any epoch and any sequence
	}
	if all.fenced(b.ProducerID(), b.ProducerEpoch()) {
		return -1, false, kafka.ErrInvalidProducerEpoch
	}

	expected := int32(0)
	if b.ProducerEpoch() == p.epoch {
		for _, earlier := range p.recent {
			if earlier.Sequence() == b.Sequence() && lastSequence(earlier) == lastSequence(b) {
				return earlier.BaseOffset(), true, nil
			}
			expected = (lastSequence(earlier) + 1) & math.MaxInt32
		}
	}
	if b.Sequence() != expected {
		return -1, false, kafka.ErrOutOfOrderSequenceNumber
	}
	return 0, false, nil
}

// note takes in a batch that has been stored.
func (all *producers) note(b batch.Batch) {
	if b.ProducerID() < 0 {
		return
	}
	if *all == nil {
		*all = producers{}
	}

	p := (*all)[b.ProducerID()]
	if p == nil || p.epoch != b.ProducerEpoch() {
		p = &producer{epoch: b.ProducerEpoch()}
		(*all)[b.ProducerID()] = p
	}
	p.last = b
	if !b.Control() {
		p.recent = append(p.recent[max(0, len(p.recent)+1-rememberedBatches):], b)
	}
}

// isLast reports whether a producer's state rests on a batch: the last with records of its
// epoch, or its marker if the epoch has none.
func (all producers) isLast(b batch.Batch) bool {
	p := all[b.ProducerID()]
	if p == nil {
		return false
	}

	last := p.last
	if len(p.recent) > 0 {
		last = p.recent[len(p.recent)-1]
	}
	return last.BaseOffset() == b.BaseOffset()
}

func (all producers) expire(cutoff int64) bool {
	before := len(all)
	maps.DeleteFunc(all, func(_ int64, p *producer) bool { return p.last.MaxTimestamp() <= cutoff })
	return len(all) < before
}

func (all producers) ids() []int64 { return slices.Sorted(maps.Keys(all)) }
