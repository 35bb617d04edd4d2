package e2e

// No loss, no repeat and no reordering, whatever fails.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"mirrord/e2e/internal/broker"
	"mirrord/e2e/internal/proxy"
	"mirrord/internal/pause"
	"mirrord/internal/status"
)

// traffic writes to a plain, a compacted and a transactional topic until stop is called.
func (s *scene) traffic() (topics []*topic, stop func()) {
	plain, txn := s.topic("plain", 3), s.topic("txn", 2)
	compacted := s.topic("compacted", 2, "cleanup.policy=compact", "segment.ms=1000", "min.cleanable.dirty.ratio=0.01")
	ctx, cancel := context.WithCancel(s.t.Context())
	var group errgroup.Group
	loop := func(write func(round int32) error) {
		group.Go(func() error {
			for round := int32(0); pause.For(ctx, cmp.Or(s.pace, 15*time.Millisecond)); round++ {
				if err := write(round); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for tp, codec := range map[*topic]kgo.CompressionCodec{plain: kgo.NoCompression(), compacted: kgo.Lz4Compression()} {
		producer := s.east.client(kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(0))
		loop(func(round int32) error {
			records := tp.records(round%tp.partitions, 1+int(round%29))
			defer tp.remember(records)
			return tp.produce(producer, records)
		})
	}
	x := txn.transactor(kgo.ProducerLinger(0))
	loop(func(round int32) error {
		return errors.Join(x.begin(append(txn.records(0, 1+int(round%7)), txn.records(1, 3)...)), x.end(round%4 != 3))
	})
	s.t.Cleanup(func() {
		cancel()
		_ = group.Wait() // stop reports it
	})
	return []*topic{plain, compacted, txn}, func() {
		cancel()
		check(s.t, group.Wait())
	}
}

// awaitProgress waits until the daemon has delivered more on every topic.
func (r *running) awaitProgress(topics []*topic) {
	r.t.Helper()
	for _, tp := range topics {
		before := r.awaitLane(tp, 0, func(status.Lane) error { return nil }).DeliveredRecords
		r.awaitLane(tp, 0, func(l status.Lane) error { return wantEqual("delivering", l.DeliveredRecords > before, true) })
	}
}

// finish checks that all is delivered, with no incident at all.
func (s *scene) finish(d *running, topics []*topic) {
	s.t.Helper()
	d.awaitDelivery(topics...)
	for _, l := range d.status().Lanes {
		check(s.t, wantEqual(l.Topic+" lost and repeated", [2]int64{l.LostRecords, l.RepeatedRecords}, [2]int64{}))
	}
	d.stop(0)
	s.verify(topics...)
}

func TestKillsLostRepliesAndLostSpools(t *testing.T) {
	s := sceneOn(t, newCluster(t, "east"), newCluster(t, "west"))
	kills := 10
	if *realKafka {
		kills = 50
	}
	t.Logf("seed %d", *seed)
	rng := rand.New(rand.NewPCG(*seed, 0))
	topics, stop := s.traffic()
	lost := s.west.every(23, proxy.LoseReply, 1000)
	for kill := 0; kill < kills || lost.Load() < 20; kill++ {
		d := s.start()
		// The moments are the fault: a third fall in start-up and takeover.
		if rng.IntN(3) > 0 {
			d.awaitProgress(topics[:1])
		}
		time.Sleep(time.Duration(rng.IntN(300)) * time.Millisecond)
		if kill%5 == 4 {
			d.stop(0)
			d = s.start()
			d.awaitProgress(topics[2:])
		}
		d.Kill()
		if rng.IntN(6) == 0 || kill == 3 {
			s.deleteSpool()
		}
	}
	d := s.start()
	stop()
	s.finish(d, topics)
}

func TestACleanRestartTakesNoTargetOffset(t *testing.T) {
	s := newScene(t)
	tp := s.topic("clean", 1)
	for range 20 {
		d := s.start()
		tp.fill(5000)
		d.awaitLane(tp, 0, func(l status.Lane) error { return wantEqual("state", l.State, status.Running) })
		d.stop(0)
	}
	s.runOnce().expect(0)
	s.verify(tp)
	if *realKafka { // an embedded broker shuts out lanes that nobody fenced
		check(t, wantEqual("end", s.west.end(tp.name, 0), 100_000))
	}
}

func TestAnErrorForABatchThatWasStored(t *testing.T) {
	s := newScene(t)
	topics, stop := s.traffic()
	given := s.west.every(5, proxy.NotLeader, 10)
	d := s.start()
	await(t, func() error { return wantEqual("errors", given.Load(), 10) })
	stop()
	s.finish(d, topics)
}

func TestALateRequestIsHarmless(t *testing.T) {
	for _, author := range []string{"the same daemon", "a killed daemon", "a stopped daemon"} {
		t.Run(author, func(t *testing.T) {
			s := newScene(t)
			tp := s.topic("late", 1)
			tp.fill(10)
			d := s.start()
			d.awaitDelivery(tp)
			held := s.west.every(1, proxy.Delay, 1000)
			tp.fill(10)
			await(t, func() error { return wantEqual("requests held back", held.Load() > 0, true) })
			switch author {
			case "a killed daemon":
				d.Kill()
			case "a stopped daemon":
				d.stop(0)
			}
			s.west.proxy.Judge(nil)
			if d.Ended() {
				// The successor has taken the lane and sent nothing when the request arrives.
				held = s.west.every(1, proxy.Delay, 1000)
				d = s.start()
				await(t, func() error { return wantEqual("requests held back", held.Load() > 0, true) })
			}
			_, err := s.west.proxy.Release()
			check(t, err)
			s.west.proxy.Judge(nil)
			tp.fill(10)
			d.awaitDelivery(tp)
			_, err = s.west.proxy.Release()
			check(t, err)
			s.finish(d, []*topic{tp})
		})
	}
}

func TestTwoDaemonsOnTheSameLanes(t *testing.T) {
	needsRealKafka(t, "embedded brokers fence differently")
	s := sceneOn(t, newCluster(t, "east"), newCluster(t, "west"))
	other := s.twin()
	topics, stop := s.traffic()
	awaitFenced := func(d *running) {
		for _, tp := range topics {
			for partition := range tp.partitions {
				d.awaitState(tp, partition, status.Fenced, "has taken the lane")
			}
		}
	}
	first := s.start()
	first.awaitProgress(topics)
	second := other.start()
	awaitFenced(first)
	second.awaitProgress(topics)

	second.stop(0) // a clean stop hands the lanes back at once
	first.awaitProgress(topics)

	first.Signal(syscall.SIGSTOP)
	second = other.start()
	second.awaitProgress(topics)
	first.Signal(syscall.SIGCONT)
	awaitFenced(first)
	second.awaitProgress(topics)

	second.Kill() // and a death once the owner has been silent for long enough
	first.awaitProgress(topics)

	for range 5 { // both start at the same moment
		first.Kill()
		second.Kill()
		first, second = s.start(), other.start()
		before := s.west.end(topics[0].name, 0)
		await(t, func() error { return wantEqual("delivering", s.west.end(topics[0].name, 0) > before+100, true) })
	}
	second.stop(0)
	stop()
	s.finish(first, topics)
}

// moveLeaders gives every partition of the topics another leader.
func (c *cluster) moveLeaders(topics ...string) {
	c.t.Helper()
	if c.fake != nil {
		c.fake.ShufflePartitionLeaders()
		return
	}
	ctx := c.t.Context()
	var moves kadm.AlterPartitionAssignmentsReq
	var set kadm.TopicsSet
	await(c.t, func() error {
		details, err := c.admin.ListTopics(ctx, topics...)
		details.EachPartition(func(p kadm.PartitionDetail) {
			at := slices.Index(p.Replicas, p.Leader) + 1
			moves.Assign(p.Topic, p.Partition, slices.Concat(p.Replicas[at:], p.Replicas[:at]))
			set.Add(p.Topic, p.Partition)
			err = errors.Join(err, wantEqual("replicas in sync", len(p.ISR), len(p.Replicas)))
		})
		return errors.Join(err, details.Error())
	})
	await(c.t, func() error {
		_, err := c.admin.AlterPartitionAssignments(ctx, moves)
		if err == nil {
			_, err = c.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, set)
		}
		details, listErr := c.admin.ListTopics(ctx, topics...)
		details.EachPartition(func(p kadm.PartitionDetail) {
			err = errors.Join(err, wantEqual(fmt.Sprint("leader of ", p.Topic), p.Leader, moves[p.Topic][p.Partition][0]))
		})
		return errors.Join(err, listErr)
	})
}

func TestBrokerRestartsAndLeaderMoves(t *testing.T) {
	three := embedded(t, 3)
	if *realKafka {
		three = ownCluster(t, broker.Options{Nodes: 3, Settings: []string{"broker.session.timeout.ms=4000", "broker.heartbeat.interval.ms=500",
			"replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector"}})
	}
	// The three brokers are one mirror's target and the other's source.
	into, from := sceneOn(t, newCluster(t, "east"), three), sceneOn(t, three, newCluster(t, "west"))
	intoTopics, stopInto := into.traffic()
	fromTopics, stopFrom := from.traffic()
	names := []string{"__mirrord_state"}
	for _, tp := range slices.Concat(intoTopics, fromTopics) {
		names = append(names, tp.name)
	}
	in, out := into.start(), from.start()
	progress := func() {
		in.awaitProgress(intoTopics)
		out.awaitProgress(fromTopics)
	}
	for node, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGKILL} {
		progress()
		three.moveLeaders(names...)
		progress()
		if three.real != nil {
			three.real.Stop(node+1, signal)
			if node == 2 { // a takeover while a broker is dead
				in.Kill()
				in = into.start()
			}
			progress()
			check(t, three.real.Start(t.Context(), node+1))
		}
	}
	if three.real != nil {
		three.addBroker(names...)
		progress()
		three.moveLeaders(names...)
	}
	progress()
	stopInto()
	stopFrom()
	into.finish(in, intoTopics)
	from.finish(out, fromTopics)
	if three.real != nil {
		sceneOn(t, connectReal(t, three.real), newCluster(t, "west")).fetchesFromItsRack()
	}
}

// addBroker starts a fourth broker, and has Kafka's own tool move the first one's replicas to it.
func (c *cluster) addBroker(topics ...string) {
	c.t.Helper()
	check(c.t, c.real.Add(c.t.Context()))
	details, err := c.admin.ListTopics(c.t.Context(), topics...)
	check(c.t, err)
	var moves []string
	details.EachPartition(func(p kadm.PartitionDetail) {
		moves = append(moves, fmt.Sprintf(`{"topic":%q,"partition":%d,"replicas":[4,2,3]}`, p.Topic, p.Partition))
	})
	plan := filepath.Join(c.t.TempDir(), "plan.json")
	check(c.t, os.WriteFile(plan, []byte(`{"version":1,"partitions":[`+strings.Join(moves, ",")+"]}"), 0o600))
	_, err = broker.Current.Tool(c.t.Context(), "org.apache.kafka.tools.reassign.ReassignPartitionsCommand", "--bootstrap-server", c.addrs[1], "--reassignment-json-file", plan, "--execute")
	check(c.t, err)
	await(c.t, func() error {
		details, err := c.admin.ListTopics(c.t.Context(), topics...)
		details.EachPartition(func(p kadm.PartitionDetail) {
			err = errors.Join(err, wantEqual("replicas", fmt.Sprint(p.Replicas, len(p.ISR)), "[4 2 3] 3"))
		})
		return err
	})
}

func (s *scene) fetchesFromItsRack() {
	tp := s.topic("racked", 1)
	details, err := s.east.admin.ListTopics(s.t.Context(), tp.name)
	check(s.t, err)
	p := details[tp.name].Partitions[0]
	follower := int(p.Replicas[slices.IndexFunc(p.Replicas, func(id int32) bool { return id != p.Leader })])
	text, err := os.ReadFile(s.config())
	check(s.t, err)
	d := s.startWith("run", "--config", s.write("rack.yaml", strings.Replace(string(text), "east: {", fmt.Sprintf("east: {rack: rack-%d, ", follower), 1)))
	await(s.t, func() error {
		return wantEqual("the follower is asked", s.east.proxy.Fetched(s.east.addrs[follower-1]) > 0, true)
	})
	tp.send(tp.padded(0, 200, 10_000)...)
	d.awaitDelivery(tp)
	check(s.t, wantEqual("the follower sent the records", s.east.proxy.Fetched(s.east.addrs[follower-1]) > 1e6, true))
	s.east.real.Stop(follower, syscall.SIGKILL)
	tp.fill(10)
	s.finish(d, []*topic{tp})
}

func TestAPartitionShortOfReplicasHoldsUpNoTakeover(t *testing.T) {
	needsRealKafka(t, "embedded brokers have no replicas")
	three := ownCluster(t, broker.Options{Nodes: 3, Settings: []string{"min.insync.replicas=1", "transaction.state.log.min.isr=1"}})
	s := sceneOn(t, newCluster(t, "east"), three)
	sick, well := s.topic("sick", 1), s.topic("well", 1)
	three.createTopic(sick.name, 1, "min.insync.replicas=3")
	d := s.start()
	d.awaitDelivery(sick, well)
	d.Kill()
	three.real.Stop(3, syscall.SIGTERM)
	for range 2 {
		d = s.start()
		d.awaitState(sick, 0, status.Retrying, "2 replicas in sync and needs 3")
		well.fill(10)
		d.awaitDelivery(well)
		d.Kill()
	}
	s.verify(well)
}

func TestATakeoverWaitsOutTheTargetsFetchQuota(t *testing.T) {
	needsRealKafka(t, "embedded brokers do not throttle")
	s := sceneOn(t, newCluster(t, "east"), ownCluster(t, broker.Options{Settings: []string{"quota.window.num=2"}}))
	s.mirrors = []string{strings.Replace(s.mirrors[0], "300ms", "1h", 1)}
	tp := s.topic("quota", 1)
	tp.send(tp.padded(0, 1200, 10_000)...)
	d := s.start()
	await(t, func() error { return wantEqual("end", s.west.end(tp.name, 0), 1200) })
	d.Kill() // before it has stored its progress
	_, err := s.west.admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("mirrord")}}, Ops: []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 4 << 20}},
	}})
	check(t, err)
	s.runOnce().expect(0)
	check(t, wantEqual("records and one marker", s.west.end(tp.name, 0), 1201))
}
