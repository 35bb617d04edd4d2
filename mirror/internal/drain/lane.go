package drain

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/policy"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
)

// lane is one source partition on its way to one target partition.
type lane struct {
	link     *Link
	mirror   *config.Mirror
	source   *ingest.Partition
	policy   *policy.Policy // for what the configuration decides, which does not change
	target   kafka.TopicPartition
	fault    error // why the lane can never run
	newcomer bool  // its partition was found after the first start

	sender     atomic.Pointer[line] // nil while the lane is being mended
	bound      atomic.Bool          // its position is known to belong to the log that it names
	recalled   atomic.Bool          // someone wants it mended
	fetching   atomic.Bool          // its partition should be fetched for it
	standingIn atomic.Bool          // the same, while the fleet has given it to nobody
	resumed    atomic.Bool          // MirrorMaker had stored a position for it
	overtaken  atomic.Bool          // another writer had used its target partition when we came back
	keyed      atomic.Bool          // its records are placed by key

	// The rest, down to mu, is the holder's.
	writer *state.Writer // nil while we have no claim
	route  kafka.Route
	limit  int // the largest batch that the target topic takes
	log    *spool.Log
	reader *spool.Reader
	stash  *stash
	flow
	mending
	heeded      bool      // we have looked where MirrorMaker stopped
	giving      *giving   // nil unless the lane is moving to another daemon
	behindAt    time.Time // when it last had a backlog
	reachedGoal bool      // all that the source held at the start is delivered

	mu     sync.Mutex
	view   view
	orders []*order
}

// flow is a lane's progress within one claim.
type flow struct {
	read    int64 // the source offset to read next
	sent    int64 // the sequence to send next
	planned int64 // sequences below this may have been sent, and keep their meaning
	doubt   int64 // sequences below this may yet land without our knowing
	flights int
	// lastActive is the oldest time that the broker may hold as our last activity.
	lastActive int64
	// landedAt is the time of a last batch that landed, but not where we predicted.
	landedAt int64
	// A refused batch is halved until the record at fault goes alone.
	narrowTo    int
	narrowUntil int64
}

// mending is why a lane left its sender, and how mending it has gone.
type mending struct {
	trouble error
	// dropped is the gap that the sender met after sequence droppedAt. The spool may
	// still hold it, if max_age passed while it waited.
	dropped   *spool.Gap
	droppedAt int64
	leaving   bool // send nothing more
	unsure    bool // the target must be examined, and later answers are not trusted
	since     time.Time
	yielded   bool
	reseed    bool
	stuck     int // refusals of our sequence with no progress between
	backoff   pause.Backoff
	unusable  *obstacle // stands until an operator's order
}

// view is what other goroutines may know of a lane.
type view struct {
	status.Condition
	cursor
	verified bool // the target has confirmed the cursor in this run
	claim    state.ClaimID
	checked  int64 // the target's end, if nothing is in flight
	idle     bool
	// A dormant lane is another daemon's, which last showed it as remote.
	dormant   bool
	keepUntil spoolEnd
	remote    *status.Lane

	records, bytes int64
	incidents      map[string]int64
	age            age
	trend          trend
}

// Wake implements ingest.Subscriber.
func (l *lane) Wake() {
	if s := l.sender.Load(); s != nil {
		s.push(l)
	}
}

// Need implements ingest.Subscriber.
func (l *lane) Need() ingest.Need {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fault != nil || l.spare() {
		return ingest.Need{Next: math.MaxInt64}
	}
	n := need(l.view.Position)
	n.Sure = l.bound.Load() || !l.view.Filled
	return n
}

func need(p *state.Position) ingest.Need {
	if p == nil {
		return ingest.Need{Next: -1}
	}
	return ingest.Need{Log: p.Log, TopicID: p.TopicID, Next: p.Next, Epoch: p.Epochs.At(p.Next - 1)}
}

func (l *lane) latestTopicID() kafka.TopicID {
	if latest := l.source.Latest(); latest != nil {
		return ingest.TopicID(latest)
	}
	return ""
}

// recall asks for the lane to be mended soon. A needless recall is harmless.
func (l *lane) recall() {
	l.recalled.Store(true)
	l.Wake()
	l.link.queue.hurry(l)
}

func (l *lane) key() state.Lane {
	return state.Lane{Source: l.link.Source.Kafka().ID(), Topic: l.source.Topic, Partition: l.source.Partition, TargetTopic: l.target.Topic}
}

func (l *lane) logger() *slog.Logger {
	return l.link.Log.With("topic", l.source.Topic, "partition", l.source.Partition)
}

// publish shows a claim's progress, be it ours or another daemon's.
func (l *lane) publish(claim *state.Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := &l.view
	if v.Position == nil {
		v.Position = new(state.Position)
	}
	if *v.Position = claim.Position; claim.Then != nil {
		*v.Position = *claim.Then
	}
	v.Filled, v.Lost, v.Repeated = true, claim.Lost, claim.Repeated
	v.verified, v.claim, v.checked, v.idle = true, claim.ID, claim.Checked, l.flights == 0 && !claim.Keyed
}

// show sets the lane's state, and logs the changes that concern it alone.
// LastError that a whole target shares is summed up by Link.watch.
func (l *lane) show(ctx context.Context, now status.Condition) {
	l.mu.Lock()
	was := l.view.Condition
	if now.Since = was.Since; was.State != now.State {
		now.Since = time.Now()
	}
	l.view.Condition = now
	l.mu.Unlock()
	if was == now {
		return
	}
	l.link.changed.Raise()
	key := l.source.String() + " " + l.target.Topic
	attrs := []slog.Attr{slog.String("topic", l.source.Topic), slog.Int("partition", int(l.source.Partition))}
	switch now.State {
	case status.Running:
		l.link.notices.Clear(key, "a lane is running again", attrs...)
	case status.Blocked, status.Halted:
		if ctx.Err() == nil {
			l.link.notices.Post(key, slog.LevelError, "a lane is "+string(now.State), now.Cause, append(attrs, slog.String("remedy", now.Remedy))...)
		}
	default:
	}
}

// retire ends the claim. The next begins at then, if that is set.
func (l *lane) retire(then *state.Position) {
	w := l.writer
	w.Closed, w.Then = l.doubt <= w.Settled, then
	w.Save()
	l.publish(&w.Claim)
	l.writer = nil
}
