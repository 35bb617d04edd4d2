package drain

// One round of a shuffler: a batch at a time to each target partition, until all
// that was dealt is acknowledged.

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

// roundTries rides out a leader change, for about five seconds.
const roundTries = 11

type round struct {
	*shuffler
	buckets []bucket // by target partition
	shares  []*share
}

// share is one lane's part in a round: the offsets [first, next).
type share struct {
	lane           *lane
	compression    batch.Compression
	epoch          int32
	first, next    int64
	records, bytes int
	refused        error // why it ends before the record at next
	refusedFlight  flight
}

type dealing struct {
	*share
	record    batch.Record
	offset    int64
	partition int32
}

// bucket is what one target partition is still to get. A batch is repeated
// unchanged until it is answered, so that the broker knows it again.
type bucket struct {
	queue []dealing
	batch batch.Batch // of the first records in queue
	most  int
}

func (r *round) deliver(ctx context.Context) error {
	var backoff pause.Backoff
	for tries := 0; ; {
		wave, err := r.wave()
		if len(wave) == 0 && err == nil {
			return nil
		} else if err == nil {
			r.link.cluster.ProduceAll(ctx, wave)
			for _, out := range wave {
				err = cmp.Or(r.answered(out), err)
			}
		}
		if err == nil {
			continue
		}
		hopeless := notWritten(err) && !kafka.Is(err, sarama.ErrNotEnoughReplicas) || kafka.Is(err, sarama.ErrProducerFenced, sarama.ErrUnknownProducerID)
		if tries++; hopeless || tries == roundTries || !backoff.Wait(ctx) {
			return fmt.Errorf("produce to %s: %w", r.topic, err)
		}
		_, _ = r.link.cluster.Refresh(ctx) // the next try reports a cluster that is down
	}
}

func (r *round) wave() (wave []kafka.Outgoing, err error) {
	for i := range r.buckets {
		b, partition := &r.buckets[i], int32(i)
		if b.batch == nil {
			if b.queue = slices.DeleteFunc(b.queue, func(d dealing) bool { return d.offset >= d.next }); len(b.queue) == 0 {
				continue
			} else if err := r.link.Workspaces.Try(b.build); err != nil {
				return nil, err
			}
			b.batch.Stamp(r.producer.ID, r.producer.Epoch, state.WireSequence(r.sequences[partition]))
		}
		route, err := r.link.cluster.Metadata().Route(kafka.TopicPartition{Topic: r.topic, Partition: partition})
		if err != nil {
			return nil, err
		}
		wave = append(wave, kafka.Outgoing{Route: route, Batch: b.batch})
	}
	if failing := slices.DeleteFunc(slices.Clone(wave), func(out kafka.Outgoing) bool { return !r.failing[out.Partition] }); len(failing) > 0 {
		return failing, nil
	}
	return wave, nil
}

func (b *bucket) build(w *batch.Workspace) (err error) {
	first := b.queue[0]
	for i, d := range b.queue {
		if i > 0 && (i == b.most || w.Size()+d.record.Size()+recordOverhead > min(first.lane.limit, mergedBytes)) {
			break
		}
		d.record.Offset = int64(i)
		w.Add(&d.record)
	}
	b.batch, err = w.Finish(nil, first.compression, nil)
	return err
}

// answered closes in on a record that the target refuses, and ends its lane's share there.
func (r *round) answered(out kafka.Outgoing) error {
	b := &r.buckets[out.Partition]
	count, first := b.batch.Count(), b.queue[0]
	switch r.failing[out.Partition] = out.Err != nil; {
	case out.Err == nil:
		for _, d := range b.queue[:count] {
			d.records++
		}
		first.bytes += len(b.batch)
		first.lane.time(first.offset, b.batch.MaxTimestamp(), len(b.batch))
		b.queue, r.sequences[out.Partition] = b.queue[count:], r.sequences[out.Partition]+int64(count)
	case !objects(out.Err):
		return out.Err
	case count > 1:
		b.most = count / 2
	case first.offset < first.next:
		first.next, first.refused = first.offset, out.Err
		first.refusedFlight = flight{count: 1, first: first.offset, bytes: len(b.batch), maxTime: first.record.Timestamp}
	}
	b.batch = nil
	return nil
}

func (r *round) settle(ctx context.Context) {
	for _, sh := range r.shares {
		l := sh.lane
		l.spend(sh.bytes)
		l.count(int64(sh.records), sh.bytes)
		if l.passOver(sh.next, sh.epoch); sh.refused != nil {
			l.narrow(sh.refusedFlight, sh.refused)
			r.dismiss(ctx, l)
			continue
		}
		l.narrowUntil, l.doubt = 0, 0
		l.flowing()
		r.push(l)
	}
}
