package failover

// Delivering stranded records to a promoted topic. They take the way of all records: through
// a reader, which applies the topic's policy, and under a claim's sequences.

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/mirror/internal/audit"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/policy"
	"mirrord/mirror/internal/reader"
	"mirrord/mirror/internal/topics"
	"mirrord/spool/batch"
)

// maxNewerKeys bounds the keys written on one promoted partition.
const maxNewerKeys = 8 << 20

// lateDelivery sends one lane's stranded records, one batch at a time.
type lateDelivery struct {
	*failback
	stream     *claim.Stream
	resumer    *handover.Target
	reader     *reader.Reader
	route      kafka.Route
	batchBytes int
	memory     []byte
}

// deliverLate sends the source's records from the stream's position up to end.
func (f *failback) deliverLate(ctx context.Context, stream *claim.Stream, end int64) error {
	d, err := f.newLateDelivery(ctx, stream)
	if err != nil {
		return err
	}
	from := stream.Lane.From()
	route, err := f.source.Metadata().Route(from)
	if err != nil {
		return err
	}
	span := f.source.Span(ctx, from)
	if span.Err != nil {
		return span.Err
	}

	for {
		next := max(stream.Position.Next, span.Start)
		if next >= end {
			return nil
		}
		fetched, err := ingest.ReadCommitted(ctx, f.source.Cluster, f.workspaces, route, next, end, nil, f.source.origins.Echoes(ctx, from.Topic))
		if err != nil {
			return fmt.Errorf("read %s on %s at offset %d: %w", from, f.source.Name, next, err)
		}

		d.reader.MoveTo(next)
		d.reader.Load(fetched)
		if err := d.sendLoaded(ctx); err != nil {
			return err
		}
	}
}

func (f *failback) newLateDelivery(ctx context.Context, stream *claim.Stream) (*lateDelivery, error) {
	lane := stream.Lane
	route, err := f.target.Metadata().Route(lane.Target())
	if err != nil {
		return nil, err
	}
	configs := f.target.TopicSettings(ctx, []string{lane.TargetTopic})[lane.TargetTopic]
	if configs.Err != nil {
		return nil, configs.Err
	}

	options := reader.Options{Workspaces: f.workspaces, Policy: policy.For(f.cfg, f.source.Name, lane.Topic, nil), Mirror: f.mirrorOf(lane.Topic)}
	if compacts(configs) {
		options.Omit, err = f.writtenSince(ctx, stream)
		if err != nil {
			return nil, err
		}
	}
	return &lateDelivery{
		failback:   f,
		stream:     stream,
		resumer:    handover.NewTarget(handover.TargetOptions{Cluster: f.target.Cluster}),
		reader:     reader.Direct(options),
		route:      route,
		batchBytes: topics.LimitsOf(lane.TargetTopic, configs).BatchBytes,
		memory:     make([]byte, reader.BufferBytes),
	}, nil
}

// mirrorOf gives the mirror that selects a topic, or one that changes nothing.
func (f *failback) mirrorOf(topic string) *config.Mirror {
	at := slices.IndexFunc(f.source.mirrors, func(m *config.Mirror) bool { return f.cfg.Sends(m, f.target.Name, topic) })
	if at < 0 {
		return &config.Mirror{}
	}
	return f.source.mirrors[at]
}

// writtenSince gives a test for the records whose keys applications have written on the
// target since the failover. On a compacted topic, a late record would replace a newer value.
func (f *failback) writtenSince(ctx context.Context, stream *claim.Stream) (func(*batch.Record) bool, error) {
	seed := maphash.MakeSeed()
	newer := map[uint64]bool{}
	side := audit.Side{Cluster: f.target.Cluster, Echoes: leavingOut(f.target.store.Mirrored)}
	err := audit.Each(ctx, side, f.workspaces, stream.Lane.Target(), stream.Boundary, stream.Base, func(r *batch.Record) error {
		key, _, err := r.KeyValue()
		newer[maphash.Bytes(seed, key)] = true
		if len(newer) > maxNewerKeys {
			return fmt.Errorf("over %d keys were written since the failover; export the stranded records instead", maxNewerKeys)
		}
		return err
	})

	superseded := func(r *batch.Record) bool {
		key, _, _ := r.KeyValue()
		return key != nil && newer[maphash.Bytes(seed, key)]
	}
	return superseded, err
}

// sendLoaded sends what the reader has been given. It returns early if a batch did not
// land, for the caller to fetch again from the position.
func (d *lateDelivery) sendLoaded(ctx context.Context) error {
	buf := reader.Buffer{SlowLink: true} // each batch costs a round trip, so merging pays
	for {
		buf.Reset(d.memory)
		read := d.reader.Next(&buf, reader.Limits{BatchBytes: d.batchBytes, Records: d.stream.MaxRecords(), MergeBytes: math.MaxInt32})

		switch read.Kind {
		case reader.GotBatch:
			if err := d.send(ctx, read.Outgoing); err != nil {
				return err
			}
			if d.stream.Position.Next != read.Next {
				return nil
			}
		case reader.NoRecords:
			d.stream.PassOver(read.Next, read.LeaderEpoch)
		case reader.AtGap:
			d.passExpired(reader.LossOf(read.Gap))
		case reader.CaughtUp:
			return nil
		default:
			return read.Err
		}
	}
}

// passExpired records the loss of records that are past max_age, as a daemon would.
func (d *lateDelivery) passExpired(loss *reader.Loss) {
	d.stream.Record(loss.Incident, time.Now())
	d.stream.PassOver(loss.Next, -1)
	d.reader.MoveTo(loss.Next)

	lane := d.stream.Lane
	d.opt.Log.Warn("stranded records are older than max_age, and were not delivered",
		"topic", lane.Topic, "partition", lane.Partition, "from", loss.Incident.From, "to", loss.Incident.To)
}

// send returns once it is known whether the batch landed.
func (d *lateDelivery) send(ctx context.Context, out claim.Outgoing) error {
	flight, clearance := d.stream.Send(out)
	if clearance == claim.DoNotSend {
		return errors.New("the source's records changed while they were being sent; run this again")
	}
	if clearance != claim.SendNow {
		d.target.store.Save(d.stream.Author)
		if err := d.target.store.Flush(ctx); err != nil {
			return err
		}
	}

	offset, err := d.target.ProduceOne(ctx, d.route, out.Batch)
	verdict := d.stream.Answer(flight, offset, kafka.Classify(err), time.Now())
	if verdict == claim.Failed || verdict == claim.Refused {
		return err
	}
	if d.stream.NeedsReconcile() {
		return d.reconcile(ctx)
	}
	return nil
}

// reconcile follows a batch that must be split, or that landed among the applications' own.
func (d *lateDelivery) reconcile(ctx context.Context) error {
	resumed, err := d.resumer.Resume(ctx, d.target.store, d.route, d.stream)
	if err != nil {
		return err
	}
	if !resumed.GoesOn {
		return errors.New("the target's log has changed under the delivery; run this again")
	}
	return nil
}
