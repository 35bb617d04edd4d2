// Package drain delivers spooled partitions to one target.
//
// A lane has one holder at a time, who alone touches its working fields. While
// it flows that is a sender, which pipelines many lanes over one connection. At
// the first surprise the sender waits for the lane's requests to be answered and
// hands it to a mender, which finds out where things stand and hands it back.
package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"mirrord/config"
	"mirrord/internal/coalesce"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/internal/metrics"
	"mirrord/internal/notice"
	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/mirror/internal/fleet"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/state"
	"mirrord/mirror/internal/topics"
	"mirrord/spool"
)

const (
	// A stop waits this long for requests in flight, and as long again to store
	// the closed claims.
	stopGrace  = 3 * time.Second
	maxStashes = 4
	// takeLinger lets lanes that appear together share an epoch and a fence.
	takeLinger = 5 * time.Millisecond
)

var errNoSource = errors.New("the source has not been reached yet")

// Options describes the link from one source to one target.
type Options struct {
	Source     *ingest.Source
	Target     kafka.Options
	Timings    *metrics.Timings
	Config     *config.Config
	Mirrors    []*config.Mirror
	Spool      *spool.Spool
	Workspaces *memory.Workspaces
	Log        *slog.Logger
	// Owner names this process in its claims.
	Owner      string
	SendMemory int64
}

// Link is every lane from one source to one target.
type Link struct {
	Options
	cluster      *kafka.Cluster
	keeper       *topics.Keeper
	notices      *notice.Logger
	buffers      *memory.Budget
	quickBuffers *memory.Budget // for lanes without a backlog, which must not wait for the others
	stashes      *semaphore.Weighted
	paces        map[*config.Mirror]*pause.Pace
	precedence   precedence
	refresh      time.Duration
	ledger       *ledger
	fleet        *fleet.Member // nil for a daemon on its own
	peers        peers
	syncedSaved  time.Time
	queue        queue
	timeDelivery func(delay time.Duration, bytes int) // nil if nobody asks
	committed    map[string]kafka.Commits             // by commit_group
	changed      pause.Signal                         // raised when a lane is done or in trouble

	unreachable atomic.Pointer[error] // how the last look at the target went

	opening coalesce.Call
	session atomic.Pointer[session]
	taking  *coalesce.Batch[*handover.Request, struct{}]

	// abort outlives the context of Run by stopGrace.
	abort   context.Context
	workers sync.WaitGroup

	mu           sync.Mutex
	groups       status.GroupSync
	history      []status.Point
	shareCounts  map[string]int32
	members      []status.Member // the fleet's others
	leaderSynced *time.Time
	lanes        []*lane
	writers      map[kafka.TopicPartition]*lane // by target partition
	senders      map[kafka.Pool][]*sender
	shufflers    map[string]*shuffler // by target topic
	spans        map[int32]*coalesce.Batch[kafka.TopicPartition, map[kafka.TopicPartition]kafka.Span]
}

// session is the link's hold on the target's state topic.
type session struct {
	store *state.Store
	taker *handover.Taker
}

// NewLink makes a link, which raises changed whenever a lane catches up with
// the start of the run or stops flowing.
func NewLink(opt Options, changed pause.Signal) *Link {
	k := &Link{
		Options: opt, notices: notice.NewLogger(opt.Log), buffers: memory.NewBudget(opt.SendMemory - opt.SendMemory/4), quickBuffers: memory.NewBudget(opt.SendMemory / 4), changed: changed,
		stashes: semaphore.NewWeighted(maxStashes), paces: map[*config.Mirror]*pause.Pace{}, refresh: opt.Mirrors[0].RefreshInterval,
		writers: map[kafka.TopicPartition]*lane{}, senders: map[kafka.Pool][]*sender{}, shufflers: map[string]*shuffler{},
		spans: map[int32]*coalesce.Batch[kafka.TopicPartition, map[kafka.TopicPartition]kafka.Span]{},
	}
	for _, m := range opt.Mirrors {
		k.paces[m], k.refresh = &pause.Pace{Rate: m.MaxBandwidth}, min(k.refresh, m.RefreshInterval)
	}
	k.ledger, k.timeDelivery = openLedger(k), opt.Timings.Deliveries(opt.Source.Kafka().Name, opt.Target.Name)
	opt.Target.ID = k.ledger.ClusterID
	k.cluster = kafka.NewCluster(opt.Target)
	k.keeper = topics.NewKeeper(k.cluster, k, opt.Log)
	if k.shareCounts = map[string]int32{}; opt.Config.Fleet != "" {
		k.fleet = k.newMember()
	}
	k.queue.ready = pause.NewSignal()
	k.restoreSynced()
	k.Spool.Recount(opt.Source.Kafka().Name, skippedPrefix)
	k.opening, k.taking = coalesce.NewCall(k.open), coalesce.NewBatch(k.takeAll)
	return k
}

// TargetID is the target's cluster id, or empty while that is not known.
func (k *Link) TargetID() string { return k.cluster.ID() }

// tick is how often progress is stored and the target is looked at.
func (k *Link) tick() time.Duration { return min(k.refresh, 5*time.Second) }

// Attach adds a partition's lanes.
func (k *Link) Attach(p *ingest.Partition) {
	for _, m := range k.Mirrors {
		if !k.Config.Sends(m, k.Target.Name, p.Topic) {
			continue
		}
		name, fault := m.Rename.Apply(m.Source, p.Topic)
		l := &lane{link: k, mirror: m, source: p, target: kafka.TopicPartition{Topic: name, Partition: p.Partition}, fault: fault, policy: p.Policy()}
		if k.enrol(l) {
			l.fetching.Store(l.assigned())
			k.ledger.restore(l)
			l.setDormant(!l.assigned())
			p.Subscribe(l)
			k.queue.push(l, 0)
		}
	}
}

// enrol adds a lane, unless another mirror already has the same one.
func (k *Link) enrol(l *lane) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch other := k.writers[l.target]; {
	case l.fault != nil:
	case other == nil:
		k.writers[l.target] = l
	case other.source == l.source:
		return false
	default:
		l.fault = fmt.Errorf("topic %s is already mirrored to %s", other.source.Topic, l.target.Topic)
	}
	l.view.Condition = status.Condition{State: status.Starting, Since: time.Now()}
	k.lanes, k.shareCounts[l.source.Topic] = append(k.lanes, l), max(k.shareCounts[l.source.Topic], l.share()+1)
	return true
}

func (k *Link) allLanes() []*lane {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clip(k.lanes)
}

// Run delivers until ctx ends, and then closes the claims that it can.
func (k *Link) Run(ctx context.Context) {
	abort, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	k.abort = abort
	k.workers.Go(func() { k.ledger.keep(ctx) })
	k.workers.Go(func() { k.watch(ctx) })
	k.workers.Go(func() { k.syncGroups(ctx) })
	k.workers.Go(func() { k.syncACLs(ctx) })
	k.workers.Go(func() { k.keepCommits(ctx) })
	if k.fleet != nil {
		k.workers.Go(func() { k.fleet.Run(ctx, k.cluster) })
	}
	k.dispatch(ctx)
	timer := time.AfterFunc(stopGrace, cancel)
	defer timer.Stop()
	k.workers.Wait()
	k.closeClaims(ctx)
	k.ledger.save(context.WithoutCancel(ctx))
	k.cluster.Close()
}

func (k *Link) closeClaims(ctx context.Context) {
	s := k.session.Load()
	if s == nil {
		return
	}
	k.report(s.store)
	for _, l := range k.allLanes() {
		if l.writer != nil && l.writer.Store == s.store {
			l.retire(nil)
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		if err := k.commit(ctx); err != nil {
			k.Log.Warn("could not commit the last positions on the source", "error", err)
		}
	})
	if err := s.store.Flush(ctx); err != nil {
		k.Log.Warn("could not close the claims; the next start will fence and reconcile instead", "error", err)
	}
}

// connect gives the session, opening it if need be.
func (k *Link) connect(ctx context.Context) (*session, error) {
	if s := k.session.Load(); s != nil && !s.store.Gone() {
		return s, nil
	}
	if err := k.opening.Do(ctx); err != nil {
		return nil, err
	}
	return k.session.Load(), nil
}

func (k *Link) open(ctx context.Context) error {
	old := k.session.Load()
	if old != nil && !old.store.Gone() {
		return nil
	}
	sourceID := k.Source.Kafka().ID()
	if sourceID == "" {
		return errNoSource
	}
	store, err := state.OpenOrCreate(ctx, k.cluster)
	if err != nil {
		return err
	}
	taker := &handover.Taker{Cluster: k.cluster, SourceID: sourceID, SourceName: k.Source.Kafka().Name, Owner: k.Owner, Fleet: k.Config.Fleet}
	taker.Unfenced = func(cause error) {
		k.notices.Post("unfenced", slog.LevelWarn, "the target grants no transactional id, so a killed or second daemon cannot be fenced "+
			"and may repeat records", cause.Error(), slog.String("remedy", "grant Write on transactional ids with the prefix mirrord-"))
	}
	k.ledger.join(store, sourceID)
	k.session.Store(&session{store, taker})
	for _, l := range k.allLanes() {
		if old != nil {
			l.recall() // nobody flushes the old store any more
		}
	}
	k.Log.Info("connected to the target", "cluster_id", k.cluster.ID())
	return nil
}

func (k *Link) takeAll(ctx context.Context, requests []*handover.Request) (none struct{}) {
	s := k.session.Load()
	s.taker.Take(ctx, s.store, requests)
	return none
}

// span asks for a target partition's offsets. Lanes share requests by leader, so
// that a dead broker delays only its own.
func (k *Link) span(ctx context.Context, route kafka.Route) (kafka.Span, error) {
	k.mu.Lock()
	shared := k.spans[route.Broker]
	if shared == nil {
		shared = coalesce.NewBatch(k.cluster.Spans)
		k.spans[route.Broker] = shared
	}
	k.mu.Unlock()
	spans, err := shared.Do(ctx, route.TopicPartition)
	return spans[route.TopicPartition], cmp.Or(err, spans[route.TopicPartition].Err)
}

// assign hands a mended lane to the least loaded sender of its kind and its leader.
func (k *Link) assign(ctx context.Context, l *lane) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if l.keyed.Load() {
		k.shuffle(ctx, l)
		return
	}
	at := kafka.Pool{Broker: l.route.Broker, Bulk: l.heavy()}
	var best *sender
	for _, s := range k.senders[at] {
		if best == nil || s.load() < best.load() {
			best = s
		}
	}
	if best == nil || best.load() > 0 && len(k.senders[at]) < k.cluster.Connections(at.Bulk) {
		best = newSender(k, at)
		k.senders[at] = append(k.senders[at], best)
		k.workers.Go(func() { best.run(ctx) })
	}
	best.adopt(l)
}
