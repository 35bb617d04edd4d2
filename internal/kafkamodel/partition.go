// Package kafkamodel is what the simulator believes of a broker: one partition's log with its
// producer state, and the transaction coordinator. It has no I/O, no clock and no chance.
// A scenario runs the same scripts on it and on Apache Kafka, and compares the answers.
package kafkamodel

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"time"

	"mirrord/internal/kafka"
	"mirrord/spool/batch"
)

// ProducerExpiry is a broker's default for producer.id.expiration.ms.
const ProducerExpiry = 24 * time.Hour

// Positions in a batch's header.
const (
	lengthAt      = 8
	leaderEpochAt = 12
	crcAt         = 17
	attributesAt  = 21
	countAt       = 57
	controlFlags  = 0x30 // transactional, and a control batch
	codecFlags    = 0x07
)

// Partition is a log and its leader. The zero value is empty, under leader epoch 0.
type Partition struct {
	written     []stored // all that was not truncated
	start, end  int64
	leaderEpoch int32
	// epochStarts has, for each leader epoch after the first, the end of the log that it began with.
	epochStarts []int64
	producers   producers
}

type stored struct {
	batch.Batch
	// served is what a fetch gives: the batch, or after cleaning its bare header or nil.
	served batch.Batch
}

// Clone gives a copy that goes its own way, as a snapshot or a deposed leader's replica does.
func (p *Partition) Clone() *Partition {
	clone := *p
	clone.written = slices.Clone(p.written)
	clone.epochStarts = slices.Clone(p.epochStarts)
	clone.producers = producers{}
	for id, known := range p.producers {
		clone.producers[id] = &producer{epoch: known.epoch, recent: slices.Clone(known.recent), last: known.last}
	}
	return &clone
}

// Span is what ListOffsets says.
func (p *Partition) Span() kafka.Span {
	return kafka.Span{Start: p.start, End: p.end, LeaderEpoch: p.leaderEpoch}
}

// Append stores a copy of a producer's batch, unless it is a duplicate, and gives its offset.
func (p *Partition) Append(b batch.Batch) (int64, error) {
	original, duplicate, err := p.producers.check(b)
	if duplicate || err != nil {
		return original, err
	}
	return p.store(slices.Clone(b)), nil
}

// AppendMarker stores an abort marker, which makes the partition refuse older epochs.
// A marker of such an epoch is refused too.
func (p *Partition) AppendMarker(producer kafka.Producer, now time.Time) {
	if p.producers.fenced(producer.ID, producer.Epoch) {
		return
	}

	var w batch.Workspace
	abort := []byte{0, 0, 0, 0}
	w.Add(new(batch.NewRecord(0, now.UnixMilli(), abort, make([]byte, 6))))
	marker, _ := w.Finish(nil, batch.Compression{}, nil) // only a codec can fail

	batch.Batch(marker).Stamp(producer.ID, producer.Epoch, -1)
	binary.BigEndian.PutUint16(marker[attributesAt:], controlFlags)
	setCRC(marker)
	p.store(marker)
}

func setCRC(b []byte) {
	binary.BigEndian.PutUint32(b[crcAt:], crc32.Checksum(b[attributesAt:], crc32.MakeTable(crc32.Castagnoli)))
}

func (p *Partition) store(b batch.Batch) int64 {
	binary.BigEndian.PutUint64(b, uint64(p.end))
	binary.BigEndian.PutUint32(b[leaderEpochAt:], uint32(p.leaderEpoch))
	p.written = append(p.written, stored{Batch: b, served: b})
	p.end = b.EndOffset()
	p.producers.note(b)
	return b.BaseOffset()
}

// Fetch gives the batches from the one that covers an offset on. They must not be changed.
func (p *Partition) Fetch(offset int64) ([]batch.Batch, error) {
	if offset < p.start || offset > p.end {
		return nil, kafka.ErrOffsetOutOfRange
	}

	var batches []batch.Batch
	for _, b := range p.written {
		if b.served != nil && b.EndOffset() > offset {
			batches = append(batches, b.served)
		}
	}
	return batches, nil
}

// Written gives what a consumer that never fell behind has read, and that still counts: the
// log, with all that retention and cleaning have removed.
func (p *Partition) Written() []batch.Batch {
	all := make([]batch.Batch, len(p.written))
	for i, b := range p.written {
		all[i] = b.Batch
	}
	return all
}

// ElectLeader begins the next leader epoch.
func (p *Partition) ElectLeader() {
	p.leaderEpoch++
	p.epochStarts = append(p.epochStarts, p.end)
}

// EpochEnd is what OffsetForLeaderEpoch says: where a later epoch first wrote or will write,
// or -1 for an epoch that has not been reached.
func (p *Partition) EpochEnd(epoch int32) int64 {
	switch {
	case epoch > p.leaderEpoch:
		return -1
	case epoch == p.leaderEpoch:
		return p.end
	default:
		return max(p.start, slices.Min(p.epochStarts[epoch:]))
	}
}

// LoseTail elects a leader that has only the batches which end at or below an offset. It
// rebuilds the producers' state from them.
func (p *Partition) LoseTail(offset int64) {
	p.written = slices.DeleteFunc(p.written, func(b stored) bool { return b.EndOffset() > max(offset, p.start) })
	p.end = p.start
	p.producers = producers{}
	for _, b := range p.written {
		p.end = max(p.end, b.EndOffset())
		p.producers.note(b.Batch)
	}
	p.ElectLeader()
}

// ReloadProducers is what a broker that starts again does, besides ElectLeader or LoseTail.
// It reads a snapshot, which has only each producer's last batch, and which it discards if the
// log is empty. A follower that becomes the leader does neither.
func (p *Partition) ReloadProducers() {
	if p.start == p.end {
		p.producers = producers{}
	}
	for _, known := range p.producers {
		known.recent = known.recent[max(0, len(known.recent)-1):]
	}
}

// DeleteBefore moves the log's start, as retention does. The producers' state stays.
func (p *Partition) DeleteBefore(offset int64) { p.start = max(p.start, min(offset, p.end)) }

// Clean removes the batches that the cleaner has emptied. It never touches the last one, which
// is in the active segment, and leaves the bare header of the last of a producer that has not
// expired.
func (p *Partition) Clean(emptied func(batch.Batch) bool) {
	for i := range len(p.written) - 1 {
		b := &p.written[i]
		if b.served == nil || !emptied(b.Batch) {
			continue
		}

		switch {
		case !p.producers.isLast(b.Batch):
			b.served = nil
		case !b.Control():
			b.served = bareHeader(b.Batch)
		}
	}
}

// bareHeader has a batch's offsets, producer and last timestamp, and no record.
func bareHeader(b batch.Batch) batch.Batch {
	header := slices.Clone(b[:batch.HeaderSize])
	binary.BigEndian.PutUint32(header[lengthAt:], batch.HeaderSize-leaderEpochAt)
	binary.BigEndian.PutUint32(header[countAt:], 0)
	header[attributesAt+1] &^= codecFlags
	setCRC(header)
	return header
}

// ExpireProducers forgets the producers whose last batch has records older than ProducerExpiry,
// and reports whether there was one. When a batch was written does not matter.
func (p *Partition) ExpireProducers(now time.Time) bool {
	return p.producers.expire(now.Add(-ProducerExpiry).UnixMilli())
}

// Producers lists the ids that the leader remembers, in order.
func (p *Partition) Producers() []int64 { return p.producers.ids() }
