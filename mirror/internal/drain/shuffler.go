package drain

// partitioning: key. One shuffler holds all of a topic's flowing lanes, and moves
// their positions only when a whole round has been acknowledged.

import (
	"context"
	"errors"
	"maps"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

type shuffler struct {
	*line
	link  *Link
	topic string // on the target

	session   *session
	producer  *kafka.Producer
	sequences map[int32]int64
	topicID   kafka.TopicID
	trail     state.Trail
	// failing partitions go first and alone, or each try would repeat the others' records.
	failing map[int32]bool
	runs    []run
}

// choosePlacing decides whether the lane places records by key. Left to us, a topic
// stays as it began.
func (l *lane) choosePlacing(store *state.Store) {
	keyed := l.mirror.Partitioning == config.ByKey
	if l.mirror.Partitioning == config.ByKeyIfNeeded {
		first := l.key()
		first.Partition = 0
		claim, claimed := store.Current(first)
		topic, source := l.link.cluster.Metadata().Topics[l.target.Topic], l.link.Source.Topic(l.source.Topic)
		keyed = claim.Keyed || !claimed && topic != nil && len(topic.Leaders) != int(source.Partitions)
	}
	if l.writer == nil {
		l.keyed.Store(keyed)
	}
}

// shuffle hands a mended lane to its topic's shuffler. It needs k.mu.
func (k *Link) shuffle(ctx context.Context, l *lane) {
	s := k.shufflers[l.target.Topic]
	if s == nil {
		s = &shuffler{line: newLine(), link: k, topic: l.target.Topic, failing: map[int32]bool{}}
		k.shufflers[s.topic] = s
		k.workers.Go(func() { s.run(ctx) })
	}
	s.adopt(l)
}

func (s *shuffler) run(ctx context.Context) {
	for saved := time.Now(); s.woken.Wait(ctx, s.link.tick()); {
		if s.waiting() > 0 {
			s.turn(ctx)
		}
		if s.load() == 0 {
			s.session = nil // another daemon may have the topic before we get it back
		}
		if time.Since(saved) >= s.link.tick() {
			saved = time.Now()
			for _, l := range s.held() {
				l.writer.Save()
			}
			_ = s.mark(ctx) // the next one will do
		}
	}
	_ = s.mark(s.link.abort)
}

// turn delivers a batch of each lane that is ready.
func (s *shuffler) turn(ctx context.Context) {
	if err := s.prepare(ctx); err != nil {
		s.fail(ctx, err)
		return
	}
	buf, err := s.link.buffers.Borrow(ctx, benchBytes)
	if err != nil {
		return
	}
	r := &round{shuffler: s, buckets: make([]bucket, len(s.link.cluster.Metadata().Partitions(s.topic)))}
	b := &bench{batches: buf.Bytes[: 0 : benchBytes/2], scratch: buf.Bytes[benchBytes/2:], runs: s.runs}
	var resumeAt time.Time
	for n := s.waiting(); n > 0 && len(b.batches) < requestBytes; n-- {
		l := s.pop()
		if l.leaving = l.leaving || l.recalled.Load() || len(r.buckets) == 0; l.leaving {
			s.dismiss(ctx, l)
		} else if at := l.readyAt(); !at.IsZero() {
			s.push(l)
			resumeAt = at
		} else if !r.collect(l, b) && l.leaving {
			s.dismiss(ctx, l)
		}
	}
	s.runs, err = b.runs, r.deliver(s.link.abort)
	buf.Return()
	if err != nil {
		for _, share := range r.shares {
			share.lane.doubt = 1
		}
		s.fail(ctx, err)
		return
	}
	r.settle(ctx)
	if s.waiting() > 0 {
		s.woken.Raise()
	}
	pause.For(ctx, time.Until(resumeAt))
}

// prepare gets a producer, and makes sure that a mark comes before the first record.
func (s *shuffler) prepare(ctx context.Context) error {
	if current, l := s.link.session.Load(), s.held()[0]; s.session != current || s.topicID != l.route.TopicID {
		s.session, s.topicID, s.producer, s.trail = current, l.route.TopicID, nil, current.store.Trail(l.key(), l.route.TopicID)
	}
	if s.producer != nil {
		return nil
	}
	p, err := s.session.taker.KeyedProducer(ctx, s.topic, false)
	if err == nil && len(s.trail) == 0 {
		err = s.mark(ctx)
	}
	if err != nil {
		return err
	}
	s.session.store.Register(p.ID)
	if err = s.session.store.Flush(ctx); err == nil {
		s.producer, s.sequences = &p, map[int32]int64{}
	}
	return err
}

// fail gives up the epoch, and has every lane make sure of its claim.
func (s *shuffler) fail(ctx context.Context, err error) {
	s.producer = nil
	for _, l := range s.held() {
		l.trouble, l.unsure = err, true
		s.dismiss(ctx, l)
	}
}

// mark notes where the lanes and the target stand, while nothing is in flight.
func (s *shuffler) mark(ctx context.Context) error {
	if s.session == nil {
		return nil
	}
	m, key := state.Mark{Time: time.Now().UTC(), TargetID: s.topicID, Source: map[int32]int64{}}, state.Lane{}
	for _, l := range s.link.allLanes() {
		if l.target.Topic != s.topic || l.fault != nil {
			continue
		}
		key = l.key()
		claim, claimed := s.session.store.Newest(key)
		if ours := claim.Owner == s.link.Owner && l.bound.Load(); claimed && !ours && len(s.trail) > 0 {
			return errors.New("not every lane is ours yet")
		} else if c := l.cursor(); c.Position != nil {
			m.Source[key.Partition], m.Lineage = c.Position.Next, m.Lineage+c.Position.Lineage
		}
	}
	if len(s.trail) > 0 && maps.Equal(m.Source, s.trail[len(s.trail)-1].Source) {
		return nil
	}
	partitions := s.link.cluster.Metadata().Partitions(s.topic)
	ends := s.link.cluster.Offsets(ctx, partitions, kafka.End)
	for _, tp := range partitions {
		if m.Target = append(m.Target, ends[tp].Offset); ends[tp].Err != nil {
			return ends[tp].Err
		}
	}
	s.trail = s.trail.Extend(s.session.store, key, m)
	return nil
}

// collect sorts a lane's next batch into the buckets, and reports whether it had one.
func (r *round) collect(l *lane, b *bench) bool {
	from, header := l.peek()
	if header == nil {
		return false
	}
	sh := &share{lane: l, epoch: header.LeaderEpoch(), compression: l.encoding(header.Codec()), first: l.read}
	b.runs = b.runs[:0]
	out, err := l.build(b, from, header)
	var dealt []dealing
	if err == nil && out != nil {
		dealt, err = deal(out, b.runs, sh, int32(len(r.buckets)))
	}
	if err != nil {
		l.cannotRead(err)
		return false
	}
	for _, d := range dealt {
		r.buckets[d.partition].queue = append(r.buckets[d.partition].queue, d)
	}
	sh.next, r.shares = l.read, append(r.shares, sh)
	return true
}

// deal places the records of an uncompressed batch. Those without a key stay together.
func deal(b batch.Batch, runs []run, sh *share, partitions int32) ([]dealing, error) {
	records, err := new(batch.Workspace).Decode(b)
	dealt := make([]dealing, 0, b.Count())
	for _, run := range runs {
		for offset := run.offset; err == nil && offset < run.offset+run.count; offset++ {
			d := dealing{share: sh, offset: offset, partition: sh.lane.source.Partition % partitions}
			if !records.Next(&d.record) {
				return nil, errors.Join(batch.ErrCorrupt, records.Err())
			}
			var key []byte
			if key, _, err = d.record.KeyValue(); key != nil {
				d.partition = partitionOf(key, partitions)
			}
			dealt = append(dealt, d)
		}
	}
	return dealt, err
}
