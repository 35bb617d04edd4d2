package sink

// One round of a partitioner: a batch at a time to each target partition, until all of
// its records are acknowledged.

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/reader"
	"mirrord/spool/batch"
)

// roundTries rides out a leader change, for about five seconds.
const roundTries = 11

type round struct {
	*partitioner
	buckets []bucket // by target partition
	parts   []*part
}

// part is one lane's records in a round. A refused record moves Next back to it.
type part struct {
	lane.Round
	delivery    *lane.Delivery
	compression batch.Compression
}

type keyedRecord struct {
	batch.Record
	part         *part
	sourceOffset int64
	partition    int32
}

// bucket is what one target partition is still to get. A batch is repeated
// unchanged until it is answered, so that the broker knows it again.
type bucket struct {
	queue      []keyedRecord
	batch      batch.Batch // of the first records in queue
	maxRecords int         // 0 for no limit
}

// add sorts a lane's uncompressed batch into the buckets. Records without a key stay together.
func (r *round) add(d *lane.Delivery, read reader.Result) error {
	records, err := new(batch.Workspace).Decode(read.Batch)
	if err != nil {
		return err
	}

	p := &part{Round: lane.Round{Next: read.Next, LeaderEpoch: read.LeaderEpoch}, delivery: d, compression: read.Compression}
	partitions := int32(len(r.buckets))
	all := make([]keyedRecord, 0, read.Batch.Count())
	for _, run := range read.Runs {
		for offset := run.Offset; offset < run.Offset+run.Count; offset++ {
			record := keyedRecord{part: p, sourceOffset: offset, partition: d.Lane().From.Partition % partitions}
			if !records.Next(&record.Record) {
				return errors.Join(batch.ErrCorrupt, records.Err())
			}
			key, _, err := record.KeyValue()
			if err != nil {
				return err
			}
			if key != nil {
				record.partition = partitionOf(key, partitions)
			}
			all = append(all, record)
		}
	}

	for _, record := range all {
		r.buckets[record.partition].queue = append(r.buckets[record.partition].queue, record)
	}
	r.parts = append(r.parts, p)
	return nil
}

func (r *round) deliver(ctx context.Context) error {
	var backoff pause.Backoff
	for tries := 1; ; tries++ {
		err := r.sendAll(ctx)
		if err == nil {
			return nil
		}
		if !kafka.Classify(err).Retriable() || tries == roundTries || !backoff.Wait(ctx) {
			return fmt.Errorf("produce to %s: %w", r.topic, err)
		}
		_, _ = r.set.Cluster.Refresh(ctx) // the next try reports a cluster that is down
	}
}

// sendAll sends until the buckets are empty, or a batch fails.
func (r *round) sendAll(ctx context.Context) error {
	for {
		batches, err := r.nextBatches()
		if err != nil || len(batches) == 0 {
			return err
		}

		r.set.Cluster.ProduceAll(ctx, batches)
		var failure error
		for _, out := range batches {
			if err := r.answered(out); err != nil {
				failure = err
			}
		}
		if failure != nil {
			return failure
		}
	}
}

// nextBatches gives a batch for each partition that has records left.
func (r *round) nextBatches() ([]kafka.Outgoing, error) {
	var all, failing []kafka.Outgoing
	for i := range r.buckets {
		partition := int32(i)
		b := &r.buckets[i]
		if err := r.fill(b, partition); err != nil {
			return nil, err
		}
		if b.batch == nil {
			continue
		}

		route, err := r.set.Cluster.Metadata().Route(kafka.TopicPartition{Topic: r.topic, Partition: partition})
		if err != nil {
			return nil, err
		}
		out := kafka.Outgoing{Route: route, Batch: b.batch}
		all = append(all, out)
		if r.failing[partition] {
			failing = append(failing, out)
		}
	}

	if len(failing) > 0 {
		return failing, nil
	}
	return all, nil
}

// fill makes a bucket's next batch, if it has none and has records.
func (r *round) fill(b *bucket, partition int32) error {
	if b.batch != nil {
		return nil
	}
	behindRefusal := func(record keyedRecord) bool { return record.sourceOffset >= record.part.Next }
	b.queue = slices.DeleteFunc(b.queue, behindRefusal)
	if len(b.queue) == 0 {
		return nil
	}

	if err := r.set.Workspaces.Try(b.build); err != nil {
		return err
	}
	b.batch.Stamp(r.producer.ID, r.producer.Epoch, claim.WireSequence(r.sequences[partition]))
	return nil
}

func (b *bucket) build(w *batch.Workspace) error {
	first := b.queue[0].part
	maxBytes := min(first.delivery.MaxBatchBytes(), reader.MergedBytes)
	for i, record := range b.queue {
		full := i == b.maxRecords || w.Size()+record.Size()+reader.RecordOverhead > maxBytes
		if i > 0 && full {
			break
		}
		record.Offset = int64(i)
		w.Add(&record.Record)
	}

	made, err := w.Finish(nil, first.compression, nil)
	if err != nil {
		return err
	}
	b.batch = made
	return nil
}

// answered closes in on a record that the target refuses, and ends its lane's part there.
func (r *round) answered(out kafka.Outgoing) error {
	b := &r.buckets[out.Partition]
	count := b.batch.Count()
	first := b.queue[0]
	r.failing[out.Partition] = out.Err != nil

	switch {
	case out.Err == nil:
		for _, record := range b.queue[:count] {
			record.part.Records++
		}
		first.part.Bytes += len(b.batch)
		first.part.delivery.TimeDelivery(first.sourceOffset, b.batch.MaxTimestamp(), len(b.batch))
		b.queue = b.queue[count:]
		r.sequences[out.Partition] += int64(count)
	case kafka.Classify(out.Err) != kafka.Rejected:
		return out.Err
	case count > 1:
		b.maxRecords = count / 2
	case first.sourceOffset < first.part.Next:
		first.part.Next = first.sourceOffset
		first.part.Refusal = out.Err
		first.part.Refused = claim.Flight{Count: 1, First: first.sourceOffset, Bytes: len(b.batch), MaxTime: first.Timestamp}
	}
	b.batch = nil
	return nil
}
