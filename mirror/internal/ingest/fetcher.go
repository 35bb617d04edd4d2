package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/spool"
	"mirrord/spool/batch"
)

const (
	fetchWait  = 500 * time.Millisecond
	fetchBytes = 4 << 20
	// An answer of backlogBytes that leaves more to fetch shows a backlog, as does one of twice that.
	backlogBytes = 64 << 10
	// holdBriefly is how soon a partition that could not be fetched is tried again.
	holdBriefly = 50 * time.Millisecond
)

// fetcher fetches some of one broker's partitions over one connection.
type fetcher struct {
	kafka.Pool
	source   *Source
	assigned atomic.Pointer[[]*Partition]
	woken    pause.Signal

	conn    *kafka.Conn
	session kafka.Session
	asked   map[kafka.TopicPartition]*asked // those in the session
	// Between sweeps over all its partitions, only those in again are looked at.
	swept                *[]*Partition
	sweptAt, confirmedAt time.Time
	again                []*Partition
	lagging              int // answers in the last response that left a backlog
	sifter
}

type asked struct {
	*Partition
	log    *spool.Log
	leader bool
	fine   bool // its last answer was stored
}

func newFetcher(s *Source, at kafka.Pool) *fetcher {
	f := &fetcher{Pool: at, source: s, woken: pause.NewSignal(), asked: map[kafka.TopicPartition]*asked{}, sifter: sifter{workspaces: s.Workspaces}}
	f.assigned.Store(new([]*Partition))
	return f
}

func (f *fetcher) assign(partitions []*Partition) {
	if !slices.Equal(partitions, *f.assigned.Load()) {
		f.assigned.Store(&partitions)
		f.woken.Raise()
	}
}

func (f *fetcher) run(ctx context.Context) {
	defer f.disconnect()
	var backoff pause.Backoff
	for ctx.Err() == nil {
		wait := f.gather()
		if f.session.Len() == 0 {
			if len(*f.swept) == 0 {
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
			if a.fine = false; !a.leader {
				f.source.shun()
			}
			a.setError(fmt.Errorf("fetch from broker %d of %s: %w", f.Broker, f.source.cluster.Name, err), 0)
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

// gather brings the session up to date, and says how long the broker may wait.
func (f *fetcher) gather() (wait time.Duration) {
	meta, now, due := f.source.cluster.Metadata(), time.Now(), f.again
	assigned := f.assigned.Load()
	pace := f.source.Pace()
	sweep := !f.session.Incremental() || assigned != f.swept || now.Sub(f.sweptAt) > fetchWait/2+3*pace
	if sweep {
		f.swept, f.sweptAt, due = assigned, now, *assigned
	}
	if sweep || now.Sub(f.confirmedAt) > fetchWait/2+pace {
		f.confirmedAt = now
		for _, a := range f.asked {
			if a.fetcher.Load() != f {
				f.drop(a.Partition)
			} else if a.fine && f.session.Vouches() {
				a.confirm(now)
			}
		}
	}
	if f.again, wait = nil, fetchWait; len(*assigned) > partitionsPerFetcher/4 {
		wait *= 2 // a wait costs the broker work for each partition
	}
	for _, p := range due {
		if p.fetcher.Load() != f {
			f.drop(p)
		} else if !f.ask(p, meta, now) {
			f.drop(p)
			f.again, wait = append(f.again, p), holdBriefly
		}
	}
	return wait
}

func (f *fetcher) drop(p *Partition) {
	f.session.Forget(p.TopicPartition)
	delete(f.asked, p.TopicPartition)
}

// ask puts a partition in the session, unless it cannot be fetched now.
func (f *fetcher) ask(p *Partition, meta *kafka.Metadata, now time.Time) bool {
	route, leader, err := p.locate(meta)
	log := p.Latest()
	if err != nil || log == nil || TopicID(log).Differs(route.TopicID) {
		f.source.changed.Raise()
		return false
	} else if route.Broker != f.Broker {
		f.source.unbalanced.Raise()
		return false
	}
	room := log.Room()
	if room == 0 {
		p.setError(spool.ErrFull, 0)
		f.source.Release()
	}
	if room == 0 || p.heldAt(now) {
		return false
	}
	// With a backlog on several, each gets a share, so that all their lanes have work.
	if f.Bulk {
		room = min(room, max(fetchBytes/int64(max(1, f.lagging)), 1<<20))
	}
	_, end := log.Range()
	f.session.Set(kafka.Want{Route: route, Offset: end, LastEpoch: log.Epochs().At(end - 1), MaxBytes: int32(min(room, f.responseBytes()))})
	if a := f.asked[p.TopicPartition]; a == nil || a.log != log || a.leader != leader {
		if a != nil {
			f.session.Restart() // or an idle partition would never be answered again
		}
		f.asked[p.TopicPartition] = &asked{Partition: p, log: log, leader: leader}
	}
	return true
}

// responseBytes leaves every fetcher room in the budget, and keeps a response that
// quiet partitions share short on a long link.
func (f *fetcher) responseBytes() int64 {
	size := int64(fetchBytes)
	if !f.Bulk && f.source.cluster.RoundTrip() > 10*time.Millisecond {
		size = 256 << 10
	}
	for f.Bulk && size > 1<<20 && size*f.source.bulkFetchers.Load() > f.source.Cluster.FetchMemory*3/4 {
		size /= 2
	}
	return size - size/64 // and for the response's own fields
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
		if f.conn, err = f.source.cluster.Dial(ctx, f.Broker); err != nil {
			return err
		}
	}
	f.lagging = 0
	opt := kafka.FetchOptions{Committed: true, Quiet: !f.Bulk, Nearest: f.source.seeksReplicas(), Wait: wait, MaxBytes: int32(f.responseBytes())}
	return f.conn.Fetch(ctx, opt, &f.session, func(want kafka.Want, got *kafka.Fetched) {
		a := f.asked[want.TopicPartition]
		a.fine, f.again = false, append(f.again, a.Partition)
		f.take(ctx, a, want.Offset, got)
	})
}

// take stores one partition's answer.
func (f *fetcher) take(ctx context.Context, a *asked, from int64, got *kafka.Fetched) {
	if _, end := a.log.Range(); end != from || a.Latest() != a.log {
		f.session.Restart()
		return // the log moved on while we waited
	}
	switch refused := got.Err != nil || got.Diverges != nil; {
	case refused && !a.leader: // only the leader's word counts on that
		a.replica.Store(nil)
		if !replicaWillCatchUp(got.Err) {
			f.source.shun()
		}
		a.setError(nil, holdBriefly)
		f.source.changed.Raise()
		return
	case refused:
		f.refused(a.Partition, from, got)
		return
	case got.Replica >= 0 && got.Replica != f.Broker:
		a.replica.Store(&replica{got.Replica, time.Now().Add(replicaLease)})
		if !f.source.cluster.Metadata().InSync(a.TopicPartition, got.Replica) {
			f.source.changed.Raise()
		}
		a.setError(nil, holdBriefly)
		return
	}
	a.observe(got.LogStart, got.Stable, got.HighWatermark)
	size := len(got.Batches)
	kept, cause := f.sift(got, from, f.source.Origins.Echoes(ctx, a.Topic))
	if kept.next < got.Stable && (size >= backlogBytes || size == 0 && f.Bulk) || size >= 2*backlogBytes {
		f.lagging++
		if a.behindAt.Store(time.Now().UnixMilli()); !f.Bulk {
			f.source.unbalanced.Raise()
		}
	}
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
		a.setError(err, holdBriefly)
		f.source.Release()
	case err != nil:
		a.setError(fmt.Errorf("write to the spool: %w", err), fetchWait)
		f.source.Release()
	case cause != nil:
		_, end := a.log.Range()
		a.setError(fmt.Errorf("the source's batch at offset %d: %w", end, cause), min(f.source.Refresh, 5*time.Second))
	default:
		a.fine = true
		a.setError(nil, 0)
	}
}

// store refines and appends batches. refused is why it stopped at one of them.
func (a *asked) store(from int64, kept sifted) (refused, err error) {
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
	case kafka.Is(err, kafka.ErrOffsetOutOfRange):
		p.suspect(from, nil)
	case kafka.Classify(err) == kafka.Denied:
		p.setError(fmt.Errorf("%w; grant Read on the source topic", err), min(f.source.Refresh, time.Second))
		return
	}
	p.setError(err, delay)
	f.source.changed.Raise()
}

// endOf is the offset after the last of whole batches.
func endOf(batches []byte) (end int64) {
	for ; len(batches) > 0; batches = batches[batch.Batch(batches).Size():] {
		end = batch.Batch(batches).EndOffset()
	}
	return end
}

// replicaWillCatchUp reports a follower's error that ends by itself once the follower, or we,
// learn of the latest leader epoch or high watermark. NOT_LEADER_OR_FOLLOWER is no such error:
// that broker has no replica.
func replicaWillCatchUp(err error) bool {
	return kafka.Classify(err) == kafka.StaleLeader && !kafka.Is(err, kafka.ErrNotLeaderOrFollower)
}
