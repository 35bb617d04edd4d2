package sink

import (
	"context"
	"errors"
	"maps"
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/offsetmap"
	"mirrord/mirror/internal/reader"
)

// partitioner is the sink for `partitioning: key`. It holds all of a topic's delivering
// lanes, and moves their positions only when a whole round has been acknowledged.
type partitioner struct {
	set   *Set
	topic string // on the target
	lanes *deliveries

	// The rest belongs to run.
	session   *handover.Session
	topicID   kafka.TopicID
	marks     offsetmap.Marks
	producer  *kafka.Producer // nil until a new epoch has been taken
	sequences map[int32]int64
	// failing partitions go first and alone, or each try would repeat the others' records.
	failing map[int32]bool
	buffer  reader.Buffer
}

func newPartitioner(set *Set, topic string) *partitioner {
	return &partitioner{set: set, topic: topic, lanes: newDeliveries(), failing: map[int32]bool{}}
}

func (p *partitioner) queue() *deliveries { return p.lanes }

func (p *partitioner) run(ctx context.Context) {
	saved := time.Now()
	for p.lanes.woken.Wait(ctx, p.set.Tick) {
		if p.lanes.waiting() > 0 {
			p.runRound(ctx)
		}
		if p.lanes.count() == 0 {
			p.session = nil // another daemon may have the topic before we get it back
			if p.set.endIfUnused(p) {
				return
			}
		}

		if time.Since(saved) >= p.set.Tick {
			saved = time.Now()
			for _, d := range p.lanes.all() {
				d.SaveProgress()
			}
			_ = p.mark(ctx) // the next one will do
		}
	}
	_ = p.mark(p.set.abort)
}

// runRound delivers a batch of each lane that is ready.
func (p *partitioner) runRound(ctx context.Context) {
	if err := p.prepare(ctx); err != nil {
		p.fail(ctx, err)
		return
	}
	memory, err := p.set.bulkBuffers.Borrow(ctx, reader.BufferBytes)
	if err != nil {
		return // we are stopping
	}
	p.buffer.Reset(memory.Bytes)

	r := &round{partitioner: p, buckets: make([]bucket, len(p.set.Cluster.Metadata().Partitions(p.topic)))}
	resumeAt, err := p.gather(ctx, r)
	if err == nil {
		err = r.deliver(p.set.abort)
	}
	memory.Return()
	if err != nil {
		for _, part := range r.parts {
			part.delivery.RoundFailed()
		}
		p.fail(ctx, err)
		return
	}

	for _, part := range r.parts {
		d := part.delivery
		p.set.bandwidth.spend(&d.Lane().Spec, part.Bytes, d.HasMore(), p.set.Cluster.RoundTrip())
		d.RoundDone(ctx, part.Round)
		if !p.handBackIfDone(ctx, d) {
			p.lanes.push(d)
		}
	}
	if p.lanes.waiting() > 0 {
		p.lanes.woken.Raise()
	}
	pause.For(ctx, time.Until(resumeAt))
}

// gather fills a round, and says when the lanes that had no bandwidth may go.
func (p *partitioner) gather(ctx context.Context, r *round) (resumeAt time.Time, err error) {
	if len(r.buckets) == 0 {
		return resumeAt, kafka.ErrUnknownTopicOrPartition
	}

	for n := p.lanes.waiting(); n > 0 && p.buffer.Len() < requestBytes; n-- {
		d := p.lanes.pop()
		if p.handBackIfDone(ctx, d) {
			continue
		}

		spec := &d.Lane().Spec
		if readyAt := p.set.bandwidth.readyAt(spec); !readyAt.IsZero() {
			p.lanes.push(d)
			resumeAt = readyAt
			continue
		}

		read, ok := d.NextRecords(ctx, &p.buffer, p.set.bandwidth.burst(spec))
		if ok {
			if err := r.add(d, read); err != nil {
				d.Undecodable(read, err)
				ok = false
			}
		}
		if !ok {
			p.handBackIfDone(ctx, d)
		}
	}
	return resumeAt, nil
}

func (p *partitioner) handBackIfDone(ctx context.Context, d *lane.Delivery) bool {
	reason, done := d.Done()
	if done {
		p.set.handBack(ctx, p.lanes, d, reason)
	}
	return done
}

// prepare gets a producer, and makes sure that a mark comes before the first record.
func (p *partitioner) prepare(ctx context.Context) error {
	session := p.set.Target.Session()
	d := p.lanes.all()[0]
	if p.session != session || p.topicID != d.Route().TopicID {
		p.session = session
		p.topicID = d.Route().TopicID
		p.marks = session.Store.Marks(d.Lane().Key(), p.topicID)
		p.producer = nil
	}
	if p.producer != nil {
		return nil
	}

	producer, err := session.Claimer.KeyedProducer(ctx, p.topic)
	if err != nil {
		return err
	}
	if len(p.marks) == 0 {
		if err := p.mark(ctx); err != nil {
			return err
		}
	}
	session.Store.Register(producer.ID)
	if err := session.Store.Flush(ctx); err != nil {
		return err
	}

	p.producer = &producer
	p.sequences = map[int32]int64{}
	return nil
}

// fail gives up the epoch, and has every lane make sure of its claim.
func (p *partitioner) fail(ctx context.Context, err error) {
	p.producer = nil
	for _, d := range p.lanes.all() {
		p.set.handBack(ctx, p.lanes, d, lane.SinkFailed(err))
	}
}

// mark notes where the lanes and the target stand. Nothing may be in flight.
func (p *partitioner) mark(ctx context.Context) error {
	if p.session == nil {
		return nil
	}
	store := p.session.Store

	mark := offsetmap.Mark{Time: time.Now().UTC(), TargetID: p.topicID, Source: map[int32]int64{}}
	var key claim.Lane
	for _, l := range p.set.Lanes.All() {
		if l.To.Topic != p.topic || l.Invalid != nil {
			continue
		}
		key = l.Key()
		snapshot := l.Snapshot()
		newest, claimed := store.Newest(key)
		ours := newest.Owner == p.set.Target.Owner && snapshot.Located
		if claimed && !ours && len(p.marks) > 0 {
			return errors.New("not every partition is ours yet")
		}
		if snapshot.Placed {
			mark.Source[key.Partition] = snapshot.Position.Next
			mark.Lineage += snapshot.Position.Lineage
		}
	}
	if len(p.marks) > 0 && maps.Equal(mark.Source, p.marks.Last().Source) {
		return nil
	}

	partitions := p.set.Cluster.Metadata().Partitions(p.topic)
	ends := p.set.Cluster.Offsets(ctx, partitions, kafka.End)
	for _, tp := range partitions {
		if ends[tp].Err != nil {
			return ends[tp].Err
		}
		mark.Target = append(mark.Target, ends[tp].Offset)
	}
	p.marks = store.AddMark(key, p.marks, mark)
	return nil
}
