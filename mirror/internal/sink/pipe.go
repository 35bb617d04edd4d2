package sink

import (
	"context"
	"sync"
	"time"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/lane"
)

const (
	// slowTurn is the time between a lane's batches from which merging them is
	// worth compressing them again.
	slowTurn = 2 * time.Millisecond
	// A connection's first requests say little about a broker that is warming up.
	warmUp = 64
	// Every probeEvery'th request goes unmerged, or large merged requests would
	// make the broker look slow for good.
	probeEvery = 32
)

// request is one produce request, and whose its batches are.
type request struct {
	kafka.Produce
	flights            []flight // in the order of the batches
	sentAt, answeredAt time.Time
	// err is the failure of the whole request. Its batches may have been stored all the same.
	err error
}

type flight struct {
	claim.Flight
	delivery *lane.Delivery
}

// pipe is a connection with a goroutine that awaits its answers in order.
type pipe struct {
	conn     *kafka.Conn
	sent     chan *request
	answers  chan *request
	receiver sync.WaitGroup
	stop     func() bool

	throttledUntil time.Time
	requests       int
	lastAnswer     time.Time
	quickest       time.Duration // the least that the broker has taken over one request
}

func newPipe(abort context.Context, conn *kafka.Conn) *pipe {
	p := &pipe{
		conn:     conn,
		sent:     make(chan *request, claim.Window),
		answers:  make(chan *request, claim.Window),
		stop:     context.AfterFunc(abort, conn.Break),
		quickest: time.Hour,
	}
	p.receiver.Go(func() { p.receive(abort) })
	return p
}

// receive answers every request that was sent. After one failure, all behind it fail too.
func (p *pipe) receive(abort context.Context) {
	var broken error
	for r := range p.sent {
		if broken == nil {
			broken = r.err
		}
		if broken == nil {
			broken = p.conn.Receive(abort, &r.Produce)
		}
		if broken != nil {
			p.conn.Break()
		}

		r.err = broken
		r.answeredAt = time.Now()
		p.answers <- r
	}
}

// send writes a request. Its outcome, even a failure to write, comes by answers.
func (p *pipe) send(r *request, scratch []byte) {
	r.sentAt = time.Now()
	r.err = p.conn.Send(&r.Produce, scratch)
	p.requests++
	p.sent <- r
}

func (p *pipe) measure(r *request) {
	// Answers that arrive in a bunch would each seem to have taken no time.
	if r.sentAt.After(p.lastAnswer) {
		p.quickest = min(p.quickest, r.answeredAt.Sub(r.sentAt))
	}
	p.lastAnswer = r.answeredAt
}

// slow reports whether the link or the broker, rather than our own work, bounds
// how many batches a lane can send. p may be nil.
func (p *pipe) slow(roundTrip time.Duration) bool {
	const slowWindow = claim.Window * slowTurn
	if roundTrip > slowWindow {
		return true
	}
	return p != nil && p.requests > warmUp && p.requests%probeEvery != 0 && p.quickest > slowWindow
}

func (p *pipe) close() {
	p.stop()
	p.conn.Break()
	close(p.sent)
	p.receiver.Wait()
	p.conn.Close()
}
