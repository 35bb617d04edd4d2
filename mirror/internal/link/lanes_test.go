package link

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"mirrord/config"
	"mirrord/filter"
	"mirrord/internal/clusters"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/internal/status"
	"mirrord/internal/vfs/memfs"
	"mirrord/mirror/internal/checkpoint"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/policy"
	"mirrord/mirror/internal/retention"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for !done() {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// rig is two embedded clusters and a spool, to mirror the topic orders from east to west.
type rig struct {
	t          *testing.T
	east, west *kfake.Cluster
	spool      *spool.Spool
}

// newRig also makes the test fail if a goroutine outlives it.
func newRig(t *testing.T) *rig {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() {
		goleak.VerifyNone(t, before, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
	})

	east, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ClusterID("east"), kfake.SeedTopics(2, "orders"))
	must(t, err)
	t.Cleanup(east.Close)
	west, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ClusterID("west"))
	must(t, err)
	t.Cleanup(west.Close)

	s, err := spool.Open(spool.Options{Dir: "/spool", MaxBytes: 1 << 30, SegmentBytes: 1 << 20, FS: memfs.New()})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return &rig{t: t, east: east, west: west, spool: s}
}

// newLink wires a link as a daemon does, with no partition attached.
func (r *rig) newLink() *Link {
	whitelist, err := filter.Compile("orders")
	must(r.t, err)
	mirror := config.Mirror{
		Source:          "east",
		Targets:         []string{"west"},
		Topics:          filter.Topics{Whitelist: whitelist},
		RefreshInterval: 100 * time.Millisecond,
	}
	cfg, err := (&config.Config{
		Clusters: map[string]config.Cluster{"east": {Brokers: r.east.ListenAddrs()}, "west": {Brokers: r.west.ListenAddrs()}},
		Mirrors:  []config.Mirror{mirror},
		Spool:    config.Spool{Dir: "/spool"},
	}).Resolved()
	must(r.t, err)

	log := slog.New(slog.DiscardHandler)
	workspaces := memory.NewWorkspaces(cfg.Memory)
	source := ingest.Open(ingest.Options{
		Cluster:    clusters.Options(cfg, "east", cfg.Memory/4, nil),
		Spool:      r.spool,
		Workspaces: workspaces,
		Log:        log,
		Refresh:    mirror.RefreshInterval,
		Policy: func(topic string, configs map[string]string) *policy.Policy {
			return policy.For(cfg, "east", topic, configs)
		},
		Selects: mirror.Topics.Match,
	})
	k := New(Options{
		Pair:       PairsOf(cfg)[0],
		Config:     cfg,
		Ingest:     source,
		Spool:      r.spool,
		Workspaces: workspaces,
		Log:        log,
		Owner:      "test",
		SendMemory: cfg.Memory / 4,
		ReadMemory: cfg.Memory / 16,
		Changed:    func() {},
	})

	source.Origins = NewOrigins(cfg, source.Kafka(), func(string) string { return k.TargetID() })
	r.t.Cleanup(source.Close)
	r.t.Cleanup(k.cluster.Close)
	return k
}

// run mirrors until the test ends.
func (r *rig) run(k *Link) {
	k.Ingest.Attach(k.Attach)
	releases := retention.New(k.Ingest, time.Minute)

	var running sync.WaitGroup
	for _, service := range []func(context.Context){k.Ingest.Run, releases.Run, k.Run} {
		running.Go(func() { service(r.t.Context()) })
	}
	r.t.Cleanup(running.Wait)
}

// keepProducing writes 0, 1, 2 and so on to both partitions. stop says how many each has got.
func (r *rig) keepProducing() (stop func() int64) {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.east.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	must(r.t, err)

	var stopped atomic.Bool
	var count int64
	var running sync.WaitGroup
	running.Go(func() {
		defer client.Close()
		for ; !stopped.Load(); count++ {
			value := strconv.AppendInt(nil, count, 10)
			first := &kgo.Record{Topic: "orders", Partition: 0, Value: value}
			second := &kgo.Record{Topic: "orders", Partition: 1, Value: value}
			if err := client.ProduceSync(context.Background(), first, second).FirstErr(); err != nil {
				r.t.Error(err)
				return
			}
		}
	})

	stop = func() int64 {
		stopped.Store(true)
		running.Wait()
		return count
	}
	r.t.Cleanup(func() { stop() })
	return stop
}

// checkCopy demands that a target partition holds the values below count and no other
// record. It counts the markers.
func (r *rig) checkCopy(k *Link, l *lane.Lane, count int64) (markers int64) {
	from := map[string]map[int32]kgo.Offset{l.To.Topic: {l.To.Partition: kgo.NewOffset().AtStart()}}
	client, err := kgo.NewClient(kgo.SeedBrokers(r.west.ListenAddrs()...), kgo.ConsumePartitions(from), kgo.KeepControlRecords())
	must(r.t, err)
	defer client.Close()

	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	span := k.cluster.Span(ctx, l.To)
	must(r.t, span.Err)

	var records int64
	for records+markers < span.End {
		fetches := client.PollFetches(ctx)
		must(r.t, fetches.Err())
		for _, record := range fetches.Records() {
			if record.Attrs.IsControl() {
				markers++
				continue
			}
			if string(record.Value) != strconv.FormatInt(records, 10) {
				r.t.Fatalf("%s has %s where %d belongs", l.To, record.Value, records)
			}
			records++
		}
	}

	if records != count {
		r.t.Errorf("%s has %d records, want %d", l.To, records, count)
	}
	return markers
}

// savedNeeds reads the checkpoint file.
func (r *rig) savedNeeds() map[kafka.TopicPartition][]ingest.Need {
	needs, err := checkpoint.Needs(r.spool, "east")
	must(r.t, err)
	return needs["west"]
}

func laneOf(k *Link, partition int32) *lane.Lane {
	lanes := k.lanes.All()
	return lanes[slices.IndexFunc(lanes, func(l *lane.Lane) bool { return l.From.Partition == partition })]
}

func awaitPosition(t *testing.T, l *lane.Lane, next int64) {
	t.Helper()
	await(t, fmt.Sprintf("%s is at offset %d", l.From, next), func() bool { return l.Snapshot().Position.Next >= next })
}

func TestALaneCanBeRemovedWhileItDeliversAndAddedAgain(t *testing.T) {
	r := newRig(t)
	k := r.newLink()
	r.run(k)
	stopProducing := r.keepProducing()

	await(t, "the checkpoint file has both lanes", func() bool { return len(r.savedNeeds()) == 2 })
	removed := laneOf(k, 0)
	other := laneOf(k, 1)
	awaitPosition(t, removed, 50)

	must(t, k.Detach(t.Context(), removed.From))
	if slices.ContainsFunc(k.Status(), func(s status.Lane) bool { return s.Partition == 0 }) {
		t.Error("the lane is still in the status")
	}
	await(t, "the lane has left the checkpoint file", func() bool { return r.savedNeeds()[removed.From] == nil })

	store, err := state.Open(t.Context(), k.cluster)
	must(t, err)
	closed, _ := store.Newest(removed.Key())
	if !closed.Closed || !closed.Released || closed.Position.Next != removed.Snapshot().Position.Next || removed.Phase() != lane.Removed {
		t.Fatalf("the lane is %s, and its claim is %+v", removed.Phase(), closed)
	}

	awaitPosition(t, other, other.Snapshot().Position.Next+50)
	r.checkCopy(k, removed, closed.Position.Next)

	k.Attach(k.Ingest.Partitions()[0])
	added := laneOf(k, 0)
	awaitPosition(t, added, closed.Position.Next+50)

	count := stopProducing()
	for _, l := range []*lane.Lane{added, other} {
		awaitPosition(t, l, count)
		// The other lane may get a marker: unlike Kafka, an embedded broker ends a
		// producer's epoch on every partition as soon as there is a newer one.
		if markers := r.checkCopy(k, l, count); l == added && markers > 0 {
			t.Errorf("the closed claim was fenced with %d markers", markers)
		}
		if incidents := l.Snapshot().Incidents; len(incidents) > 0 {
			t.Errorf("%s has had the incidents %v", l.From, incidents)
		}
	}
}

// spoolKnowing makes the spool remember partitions that were all delivered up to one offset.
func (r *rig) spoolKnowing(partitions int32, next int64) {
	type entry struct {
		Position claim.Position `json:"position"`
		Filled   bool           `json:"filled"`
	}
	entries := map[string]entry{}
	for partition := range partitions {
		name := claim.Lane{Topic: "orders", Partition: partition, TargetTopic: "orders"}.Name()
		entries[name] = entry{Position: claim.Position{Next: next}, Filled: true}
	}
	lanes, err := json.Marshal(entries)
	must(r.t, err)

	must(r.t, r.spool.SaveNote("east", "target-west", fmt.Appendf(nil, `{"began":true,"lanes":%s}`, lanes)))
	must(r.t, r.spool.SaveNote("east", "source", fmt.Appendf(nil, `{"topics":{"orders":{"partitions":%d}}}`, partitions)))
}

// interruptingFleet owns everything, and calls interrupt whenever it is asked.
type interruptingFleet struct {
	lane.Fleet
	interrupt func()
}

func (f interruptingFleet) Owns(string, int32) bool {
	f.interrupt()
	return true
}

func TestASaveWhileLanesAreAttachedLosesNoCheckpoint(t *testing.T) {
	const (
		partitions = 40
		next       = 42
	)
	r := newRig(t)
	r.spoolKnowing(partitions, next)
	k := r.newLink()

	var saving sync.Mutex
	saveAndCheck := func() {
		saving.Lock()
		defer saving.Unlock()

		k.checkpoints.Save(t.Context())
		needs, err := checkpoint.Needs(r.spool, "east")
		if err != nil || len(needs["west"]) != partitions {
			t.Errorf("the file has %d lanes: %v", len(needs["west"]), err)
		}
		for tp, need := range needs["west"] {
			if need[0].Next != next {
				t.Errorf("%s was saved at offset %d", tp, need[0].Next)
			}
		}
	}

	// Saves come while each lane is being made, after it is attached, and at random.
	k.env.Fleet = interruptingFleet{interrupt: saveAndCheck}
	var attached atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for !attached.Load() && !t.Failed() {
			saveAndCheck()
		}
	})
	k.Ingest.Attach(func(p *ingest.Partition) {
		k.Attach(p)
		saveAndCheck()
	})
	attached.Store(true)
	running.Wait()

	if got := len(k.lanes.All()); got != partitions {
		t.Errorf("%d lanes were attached", got)
	}
}

// A save writes whatever the registry shows. The moment between two steps of Attach is too
// short for one to hit, so this watches the registry while saves keep Attach waiting.
func TestTheRegistryNeverShowsALaneWithoutItsCheckpoint(t *testing.T) {
	const (
		partitions = 3000
		next       = 42
	)
	r := newRig(t)
	r.spoolKnowing(partitions, next)
	k := r.newLink()

	var attached atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for !attached.Load() {
			k.checkpoints.Save(t.Context())
			runtime.Gosched()
		}
	})
	running.Go(func() {
		for !attached.Load() && !t.Failed() {
			lanes := k.lanes.All()
			for _, l := range lanes[max(0, len(lanes)-1):] {
				if saved := l.Snapshot().Checkpoint; saved.Position.Next != next {
					t.Errorf("%s is in the registry with %+v", l.From, saved)
				}
			}
			runtime.Gosched()
		}
	})

	k.Ingest.Attach(k.Attach)
	attached.Store(true)
	running.Wait()

	if got := len(k.lanes.All()); got != partitions {
		t.Errorf("%d lanes were attached", got)
	}
}
