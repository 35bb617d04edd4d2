package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"mirrord/internal/kafka"
	"mirrord/internal/memory"
)

const (
	// A request takes no more lanes once it holds requestBytes. Its batches and
	// their encoding each get half of benchBytes.
	requestBytes = 900 << 10
	benchBytes   = 4 << 20

	backlogBytes = 128 << 10

	planTimeout = 10 * time.Second
	idleTimeout = time.Minute
)

// errNotSent marks the failure of a request that never left.
var errNotSent = errors.New("not sent")

// heavy reports whether the lane has a backlog, or has had one lately.
func (l *lane) heavy() bool {
	now := time.Now()
	if l.reader.Ahead(l.read) > backlogBytes {
		l.behindAt = now
	}
	return now.Sub(l.behindAt) < kafka.CalmAfter
}

// sender pipelines its lanes' batches over one connection to one broker.
type sender struct {
	*line
	link *Link
	kafka.Pool
	benches *semaphore.Weighted // shared by the pool

	// The rest belongs to run.
	pipe     *pipe
	inFlight int
	resumeAt time.Time // when a throttle or a bandwidth limit ends
	paced    []*lane
	isPaced  map[*lane]bool
	lastSent time.Time
	bench    bench
	spare    []*request
	touched  map[*lane]bool // since progress was last saved
}

// request is one produce request and what its batches mean.
type request struct {
	kafka.Produce
	flights            []flight
	sentAt, answeredAt time.Time
	err                error
}

// newSender needs k.mu.
func newSender(k *Link, at kafka.Pool) *sender {
	benches := semaphore.NewWeighted(max(2, k.budget(at).Total()/benchBytes))
	if others := k.senders[at]; len(others) > 0 {
		benches = others[0].benches
	}
	return &sender{link: k, Pool: at, line: newLine(), touched: map[*lane]bool{}, isPaced: map[*lane]bool{}, benches: benches}
}

func (s *sender) run(ctx context.Context) {
	defer s.disconnect(ctx)
	ticker := time.NewTicker(s.link.tick())
	defer ticker.Stop()
	for ctx.Err() == nil {
		var answers <-chan *request
		if s.pipe != nil {
			answers = s.pipe.answers
		}
		var resume <-chan time.Time
		woken := s.woken
		if wait := time.Until(s.resumeAt); wait > 0 {
			resume = time.After(wait)
		} else {
			s.unpace()
		}
		if s.inFlight == window || s.pipe != nil && time.Now().Before(s.pipe.throttledUntil) {
			woken = nil
		}
		select {
		case r := <-answers:
			s.answer(ctx, r)
		case <-woken:
			s.send(ctx)
		case <-resume:
		case <-ticker.C:
			s.saveProgress(ctx)
		case <-ctx.Done():
		}
	}
	s.await(ctx)
}

// await settles every request that is in flight.
func (s *sender) await(ctx context.Context) {
	for s.inFlight > 0 {
		s.answer(ctx, <-s.pipe.answers)
	}
}

func (s *sender) unpace() {
	for _, l := range s.paced {
		s.push(l)
	}
	s.paced = s.paced[:0]
	clear(s.isPaced)
}

func (s *sender) saveProgress(ctx context.Context) {
	for l := range s.touched {
		if l.sender.Load() == s.line {
			l.writer.Save()
		}
	}
	clear(s.touched)
	if s.inFlight == 0 && time.Since(s.lastSent) > idleTimeout {
		s.disconnect(ctx)
	}
}

func (k *Link) budget(at kafka.Pool) *memory.Budget {
	if at.Bulk {
		return k.buffers
	}
	return k.quickBuffers
}

// borrow waits for a request's buffer. A write to a stalled broker keeps its buffer, so one
// of several brokers may take only half of them.
func (s *sender) borrow(ctx context.Context, brokers int) (buf []byte, giveBack func(), err error) {
	weight := int64(min(max(1, brokers), 2))
	if err := s.benches.Acquire(ctx, weight); err != nil {
		return nil, nil, err
	}
	lent, err := s.link.budget(s.Pool).Borrow(ctx, benchBytes)
	if err != nil {
		s.benches.Release(weight)
		return nil, nil, err
	}
	return lent.Bytes, func() {
		lent.Return()
		s.benches.Release(weight)
	}, nil
}

// send makes one request from the lanes that are ready, a batch each, in turn.
func (s *sender) send(ctx context.Context) {
	unreachable := s.connect(ctx) // first, so that a dead broker holds no buffer
	buf, giveBack, err := s.borrow(ctx, len(s.link.cluster.Metadata().Brokers))
	if err != nil {
		return
	}
	defer giveBack()
	b := &s.bench
	*b = bench{batches: buf[: 0 : benchBytes/2], scratch: buf[benchBytes/2:], runs: b.runs, slow: s.pipe.slow(s.link.cluster.RoundTrip())}
	r := s.gather(ctx, b)
	if s.waiting() > 0 {
		s.woken.Raise()
	}
	if len(r.flights) == 0 {
		s.spare = append(s.spare, r)
		return
	}
	if err = unreachable; err == nil {
		err = s.storePlans(r)
	}
	if err != nil {
		r.err = fmt.Errorf("%w: %w", errNotSent, err)
		s.abandon(ctx, r)
		return
	}
	s.inFlight++
	s.lastSent = time.Now()
	s.pipe.send(r, b.scratch)
}

func (s *sender) gather(ctx context.Context, b *bench) *request {
	r := &request{}
	if n := len(s.spare); n > 0 {
		r, s.spare = s.spare[n-1], s.spare[:n-1]
		r.Batches, r.flights, r.err = r.Batches[:0], r.flights[:0], nil
	}
	// A lane that is woken meanwhile joins the line behind these, so none gets two batches.
	for n := s.waiting(); n > 0 && len(b.batches) < requestBytes; n-- {
		l := s.pop()
		s.touched[l] = true
		if l.leaving = l.leaving || l.recalled.Load(); !l.leaving && l.heavy() != s.Bulk {
			if l.flights == 0 {
				s.remove(l)
				s.link.assign(ctx, l)
			}
			continue
		}
		if !l.leaving && l.canSend() && s.mayGo(l) {
			if f, out := l.prepare(b); out != nil {
				l.depart(f)
				l.spend(len(out))
				r.flights, r.Batches = append(r.flights, f), append(r.Batches, kafka.Outgoing{Route: l.route, Batch: out})
			}
		}
		if l.leaving && l.flights == 0 {
			s.dismiss(ctx, l)
		}
	}
	for _, f := range r.flights {
		s.push(f.lane)
	}
	return r
}

// mayGo applies max_bandwidth and priority, and sets aside a lane that must wait.
func (s *sender) mayGo(l *lane) bool {
	at := l.readyAt()
	if at.IsZero() {
		return true
	}
	if len(s.paced) == 0 || at.Before(s.resumeAt) {
		s.resumeAt = at
	}
	if !s.isPaced[l] {
		s.paced, s.isPaced[l] = append(s.paced, l), true
	}
	// Each wake-up visits them all. The pace's credit makes up for a late one.
	if rested := time.Now().Add(min(time.Duration(len(s.paced))*10*time.Microsecond, 50*time.Millisecond)); s.resumeAt.Before(rested) {
		s.resumeAt = rested
	}
	return false
}

func (s *sender) storePlans(r *request) error {
	if s.bench.planned {
		ctx, cancel := context.WithTimeout(s.link.abort, planTimeout)
		defer cancel()
		for i, f := range r.flights {
			if store := f.lane.writer.Store; i == 0 || store != r.flights[i-1].lane.writer.Store {
				if err := store.Flush(ctx); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *sender) connect(ctx context.Context) error {
	if s.pipe != nil && s.pipe.conn.Stale() {
		s.await(ctx)
		s.disconnect(ctx)
	}
	if s.pipe != nil {
		return nil
	}
	conn, err := s.link.cluster.Dial(ctx, s.Broker)
	if err == nil {
		s.pipe = newPipe(s.link.abort, conn)
	}
	return err
}

// abandon fails a request that was not sent, after those that were.
func (s *sender) abandon(ctx context.Context, r *request) {
	s.await(ctx)
	s.settle(ctx, r)
}

func (s *sender) answer(ctx context.Context, r *request) {
	s.inFlight--
	if r.err != nil {
		s.settle(ctx, r)
		s.disconnect(ctx)
		return
	}
	if r.Throttle > 0 {
		s.pipe.throttledUntil = time.Now().Add(r.Throttle)
		s.resumeAt = s.pipe.throttledUntil
	}
	s.pipe.measure(r)
	s.settle(ctx, r)
}

func (s *sender) settle(ctx context.Context, r *request) {
	for i, f := range r.flights {
		l := f.lane
		s.touched[l] = true
		l.settle(f, r.Batches[i].Offset, cmp.Or(r.err, r.Batches[i].Err))
		if l.leaving && l.flights == 0 {
			s.dismiss(ctx, l)
		} else {
			s.push(l)
		}
	}
	s.spare = append(s.spare, r)
}

// disconnect closes the connection, and fails whatever is still on it.
func (s *sender) disconnect(ctx context.Context) {
	if s.pipe == nil {
		return
	}
	s.pipe.close()
	for ; s.inFlight > 0; s.inFlight-- {
		s.settle(ctx, <-s.pipe.answers)
	}
	s.pipe = nil
}
