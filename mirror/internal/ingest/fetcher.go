package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/spool"
	"mirrord/spool/batch"
)

const (
	fetchWait = 500 * time.Millisecond
	// fetchBytes leaves room for the response's own fields in a 4 MiB buffer.
	fetchBytes = 4<<20 - 64<<10
	// holdBriefly is how soon a partition that could not be fetched is tried again.
	holdBriefly = 50 * time.Millisecond
)

// slot is one connection to one broker.
type slot struct {
	broker int32
	index  int
}

// fetcher fetches some of one broker's partitions over one connection.
type fetcher struct {
	source   *Source
	broker   int32
	assigned atomic.Pointer[[]*Partition]
	woken    pause.Signal

	conn  *kafka.Conn
	busy  map[*Partition]uint64 // the round in which each last had data
	round uint64
	wants []kafka.Want
	asked []asked
	sifter
}

type asked struct {
	*Partition
	log *spool.Log
}

// assign spreads the partitions over fetchers, and starts those that are new.
func (s *Source) assign(ctx context.Context, wg *sync.WaitGroup) {
	shares := map[slot][]*Partition{}
	led := map[int32]int{}
	meta := s.cluster.Metadata()
	for _, p := range s.Partitions() {
		route, err := meta.Route(p.TopicPartition)
		if err != nil {
			if p.View().Trouble == nil {
				p.setTrouble(err, 0)
			}
			if kafka.Is(err, sarama.ErrLeaderNotAvailable) {
				s.changed.Raise()
			}
			continue
		}
		slots := s.cluster.Connections()
		if p.Policy().Recompress != nil {
			slots = max(slots, s.Workshop.Workers()) // small fetches are recompressed where they arrive
		}
		at := slot{route.Broker, led[route.Broker] % slots}
		led[route.Broker]++
		shares[at] = append(shares[at], p)
		if s.fetchers[at] == nil {
			f := &fetcher{source: s, broker: at.broker, woken: pause.NewSignal(), busy: map[*Partition]uint64{}, sifter: sifter{workshop: s.Workshop}}
			f.assigned.Store(new([]*Partition))
			s.fetchers[at] = f
			wg.Go(func() { f.run(ctx) })
		}
	}
	for at, f := range s.fetchers {
		f.assigned.Store(new(shares[at]))
		f.woken.Raise()
	}
}

func (f *fetcher) run(ctx context.Context) {
	defer f.disconnect()
	var backoff pause.Backoff
	for ctx.Err() == nil {
		wait := f.gather()
		if len(f.wants) == 0 {
			if len(*f.assigned.Load()) == 0 {
				f.disconnect()
				wait = time.Minute
			}
			f.woken.Wait(ctx, wait)
			continue
		}
		err := f.fetch(ctx, wait)
		if err == nil {
			backoff.Reset()
			continue
		}
		f.disconnect()
		for _, a := range f.asked {
			a.setTrouble(fmt.Errorf("fetch from broker %d of %s: %w", f.broker, f.source.cluster.Name, err), 0)
		}
		f.source.changed.Raise()
		backoff.Wait(ctx)
	}
}

func (f *fetcher) disconnect() {
	if f.conn != nil {
		f.conn.Close()
		f.conn = nil
	}
}

// gather lists what to ask for, and says how long the broker may wait for it.
// Partitions that had data longest ago go first: the broker fills a response in
// order, so that keeps a backlog from starving a quiet partition.
func (f *fetcher) gather() (wait time.Duration) {
	f.wants, f.asked, wait = f.wants[:0], f.asked[:0], fetchWait
	partitions := slices.Clone(*f.assigned.Load())
	slices.SortStableFunc(partitions, func(a, b *Partition) int { return cmp.Compare(f.busy[a], f.busy[b]) })
	meta, now := f.source.cluster.Metadata(), time.Now()
	for _, p := range partitions {
		route, err := meta.Route(p.TopicPartition)
		log := p.Latest()
		if err != nil || route.Broker != f.broker || log == nil || TopicID(log).Differs(route.TopicID) {
			f.source.changed.Raise()
			wait = holdBriefly
			continue
		}
		room := log.Room()
		if room == 0 {
			p.setTrouble(spool.ErrFull, 0)
			f.source.Release()
		}
		if room == 0 || p.heldAt(now) {
			wait = holdBriefly
			continue
		}
		_, end := log.Range()
		want := kafka.Want{Route: route, Offset: end, LastEpoch: log.Epochs().At(end - 1), MaxBytes: int32(min(room, fetchBytes))}
		f.wants, f.asked = append(f.wants, want), append(f.asked, asked{p, log})
	}
	// With a backlog on several, each gets a share, so that all their lanes have work.
	if lagging := f.lagging(); lagging > 1 {
		for i := range f.wants {
			f.wants[i].MaxBytes = min(f.wants[i].MaxBytes, int32(max(fetchBytes/lagging, 1<<20)))
		}
	}
	return wait
}

func (f *fetcher) lagging() (n int) {
	for i, a := range f.asked {
		if a.View().End > f.wants[i].Offset {
			n++
		}
	}
	return n
}

func (p *Partition) heldAt(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return now.Before(p.retryAt)
}

func (f *fetcher) fetch(ctx context.Context, wait time.Duration) (err error) {
	if f.conn != nil && f.conn.Stale() {
		f.disconnect()
	}
	if f.conn == nil {
		if f.conn, err = f.source.cluster.Dial(ctx, f.broker); err != nil {
			return err
		}
	}
	f.round++
	opt := kafka.FetchOptions{Committed: true, Wait: wait, MaxBytes: fetchBytes}
	return f.conn.Fetch(ctx, opt, f.wants, func(i int, got *kafka.Fetched) { f.take(ctx, f.asked[i], f.wants[i].Offset, got) })
}

// take stores one partition's answer.
func (f *fetcher) take(ctx context.Context, a asked, from int64, got *kafka.Fetched) {
	if _, end := a.log.Range(); end != from || a.Latest() != a.log {
		return // the log moved on while we waited
	}
	if got.Err != nil || got.Diverges != nil {
		f.refused(a.Partition, from, got)
		return
	}
	a.observe(got.LogStart, got.Stable, got.HighWatermark)
	if len(got.Batches) > 0 {
		f.busy[a.Partition] = f.round
	}
	kept, cause := f.sift(got, from, f.source.Origins.Echoes(ctx, a.Topic))
	if len(kept.batches) > 0 {
		a.newest.Store(batch.Batch(kept.batches).MaxTimestamp())
		f.source.count(a.Topic, func(c *Counts) { c.IngestedBytes += int64(len(kept.batches)) })
	}
	refused, err := a.store(from, kept)
	cause = cmp.Or(refused, cause)
	if kept.next > from {
		a.wake()
	}
	switch {
	case errors.Is(err, spool.ErrMoved):
	case errors.Is(err, spool.ErrFull):
		a.setTrouble(err, holdBriefly)
		f.source.Release()
	case err != nil:
		a.setTrouble(fmt.Errorf("write to the spool: %w", err), fetchWait)
		f.source.Release()
	case cause != nil:
		_, end := a.log.Range()
		a.setTrouble(fmt.Errorf("the source's batch at offset %d: %w", end, cause), min(f.source.Refresh, 5*time.Second))
	default:
		a.setTrouble(nil, 0)
	}
}

// store refines and appends batches. refused is why it stopped at one of them.
func (a asked) store(from int64, kept sifted) (refused, err error) {
	rest := kept.batches
	step := func(alone bool) {
		var out []byte
		out, rest, refused = a.refine(rest, alone)
		err, from = a.log.Append(from, out), max(from, endOf(out))
	}
	for len(rest) > 0 {
		if step(false); err == nil && errors.Is(refused, batch.ErrTooLarge) {
			a.source.bulky.Lock()
			step(true)
			a.source.bulky.Unlock()
		}
		if err != nil || refused != nil {
			return refused, err
		} else if len(rest) > 0 {
			a.wake()
		}
	}
	return nil, a.log.Advance(from, kept.next, kept.epoch)
}

func (f *fetcher) refused(p *Partition, from int64, got *kafka.Fetched) {
	delay, err := holdBriefly, got.Err
	switch {
	case got.Diverges != nil:
		err = errors.New("the source's log has parted from what was fetched")
		p.suspect(from, got.Diverges)
	case kafka.Is(err, sarama.ErrOffsetOutOfRange):
		p.suspect(from, nil)
	case kafka.Is(err, sarama.ErrTopicAuthorizationFailed):
		p.setTrouble(fmt.Errorf("%w; grant Read on the source topic", err), min(f.source.Refresh, time.Second))
		return
	}
	p.setTrouble(err, delay)
	f.source.changed.Raise()
}

// endOf is the offset after the last of whole batches.
func endOf(batches []byte) (end int64) {
	for ; len(batches) > 0; batches = batches[batch.Batch(batches).Size():] {
		end = batch.Batch(batches).EndOffset()
	}
	return end
}
