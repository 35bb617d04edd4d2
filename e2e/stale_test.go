package e2e

// A broker is cut off from its controller, and goes on answering as the leader of what it led.

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mirrord/e2e/internal/broker"
	"mirrord/e2e/internal/proxy"
	"mirrord/internal/status"
)

// The brokers of a splitCluster.
const (
	currentBroker = 1
	staleBroker   = 2
)

// splitCluster has two brokers, of which the second reaches the controller through a relay.
type splitCluster struct {
	*broker.Real
	relay *proxy.Relay
}

func newSplitCluster(t *testing.T, settings ...string) *splitCluster {
	t.Helper()
	relay, err := proxy.Listen()
	check(t, err)
	t.Cleanup(relay.Close)
	settings = append(settings, "broker.session.timeout.ms=4000", "broker.heartbeat.interval.ms=500")
	alone := ownCluster(t, broker.Options{ControllerRelay: relay.Addr(), Settings: settings})
	relay.Forward(alone.real.ControllerAddr())

	// The coordinators' topics are made now, so that they lie on the first broker.
	await(t, func() error {
		return errors.Join(alone.admin.FindGroupCoordinators(t.Context(), "any").Error(), alone.admin.FindTxnCoordinators(t.Context(), "any").Error())
	})
	check(t, alone.real.Add(t.Context()))
	return &splitCluster{Real: alone.real, relay: relay}
}

// view gives the cluster with the broker that will be stale as mirrord's only bootstrap address.
func (c *splitCluster) view(t *testing.T) *cluster {
	t.Helper()
	view := connect(t, []string{c.Addrs()[staleBroker-1]})
	view.addrs = c.Addrs()[:1]
	view.real = c.Real
	view.admin = kadm.NewClient(view.client())
	return view
}

// leadOnStaleBroker gives a topic's partition both brokers, with the second as its leader.
func (c *cluster) leadOnStaleBroker(topic string) {
	c.t.Helper()
	var moves kadm.AlterPartitionAssignmentsReq
	moves.Assign(topic, 0, []int32{staleBroker, currentBroker})
	var set kadm.TopicsSet
	set.Add(topic, 0)

	await(c.t, func() error {
		_, err := c.admin.AlterPartitionAssignments(c.t.Context(), moves)
		if err == nil {
			_, err = c.admin.ElectLeaders(c.t.Context(), kadm.ElectPreferredReplica, set)
		}
		return errors.Join(err, c.seenBy(currentBroker, topic, "leader 2 of 2"), c.seenBy(staleBroker, topic, "leader 2 of 2"))
	})
}

// seenBy compares what one broker says of a topic's leader and in-sync replicas.
func (c *cluster) seenBy(node int, topic, want string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.real.Addrs()[node-1]))
	if err != nil {
		return err
	}
	defer client.Close()

	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(c.t.Context(), client.SeedBrokers()[0])
	if err != nil || len(response.Topics[0].Partitions) == 0 {
		return errors.Join(err, errors.New("the topic is not listed"))
	}
	p := response.Topics[0].Partitions[0]
	return wantEqual(fmt.Sprint(topic, " on broker ", node), fmt.Sprintf("leader %d of %d", p.Leader, len(p.ISR)), want)
}

// staleScene has mirrored 100 records, of a partition that the stale broker led on one side.
type staleScene struct {
	*scene
	split *cluster // east or west
	tp    *topic
	d     *running
}

func (c *splitCluster) scene(t *testing.T, side string) *staleScene {
	t.Helper()
	s := &staleScene{split: c.view(t)}
	if side == "source" {
		s.scene = sceneOn(t, s.split, newCluster(t, "west"))
	} else {
		s.scene = sceneOn(t, newCluster(t, "east"), s.split)
	}

	s.tp = s.topic("stale", 1)
	s.tp.fill(100)
	s.d = s.start()
	s.d.awaitDelivery(s.tp)
	s.split.leadOnStaleBroker(s.tp.name)
	if side == "target" {
		check(t, wantEqual("replicas of the state topic", s.split.replicas(stateTopic), 2))
		s.split.leadOnStaleBroker(stateTopic)
	}
	s.d.awaitDelivery(s.tp)
	return s
}

// writeMore waits until the two brokers disagree, and writes 200 records.
func (s *staleScene) writeMore() {
	await(s.t, func() error { return s.split.seenBy(currentBroker, s.tp.name, "leader 1 of 1") })
	check(s.t, s.split.seenBy(staleBroker, s.tp.name, "leader 2 of 2"))

	// New clients, which have never heard of the stale broker.
	s.split.admin = kadm.NewClient(s.split.client())
	s.tp.producer = s.east.client()
	s.tp.fill(200)
}

// expectExactCopy also restarts the daemon, whose first metadata is then the stale broker's.
func (s *staleScene) expectExactCopy() {
	s.d.awaitDelivery(s.tp)
	s.d.stop(0)
	s.tp.fill(10)
	s.runOnce().expect(0)
	s.command("wait").expect(0)
	s.command("verify", "--json").expect(0, `"equal": 310`)
	s.verify(s.tp)
}

func TestABrokerThatIsCutOffFromItsControllerIsNotBelieved(t *testing.T) {
	needsRealKafka(t, "embedded brokers share one view")
	t.Parallel()
	c := newSplitCluster(t)

	t.Run("a state topic with too few replicas", func(t *testing.T) { c.view(t).warnsOfTheStateTopicsReplicas() })

	// Each case waits at t.Parallel until the relay has been cut.
	for _, side := range []string{"source", "target"} {
		t.Run("by a running daemon, on the "+side, func(t *testing.T) {
			s := c.scene(t, side)
			t.Parallel()
			s.writeMore()
			s.d.awaitDelivery(s.tp)

			s.split.proxy.Isolate(c.Addrs()[currentBroker-1])
			await(t, func() error { return wantText(s.command("status").stdout, "gives older leader epochs") })
			s.split.proxy.Isolate("")
			s.expectExactCopy()
		})

		t.Run("by a daemon that starts and reaches no other, on the "+side, func(t *testing.T) {
			s := c.scene(t, side)
			t.Parallel()
			s.writeMore()
			s.d.awaitDelivery(s.tp)
			s.d.stop(0)

			s.split.proxy.Isolate(c.Addrs()[currentBroker-1])
			s.d = s.start()
			await(t, func() error {
				return wantText(s.command("status").stdout, "is down", "may be cut off from its controller")
			})
			s.d.awaitLane(s.tp, 0, func(l status.Lane) error { return wantEqual("running", l.State == status.Running, false) })
			s.split.proxy.Isolate("")
			s.expectExactCopy()
		})
	}

	t.Run("by wait", func(t *testing.T) {
		s := c.scene(t, "source")
		s.d.stop(0)
		t.Parallel()
		s.writeMore()
		s.command("wait", "--timeout", "1s").expect(1, "at offset 100 of 300")
		s.split.proxy.Isolate(c.Addrs()[currentBroker-1])
		s.command("wait", "--timeout", "1s").expect(3, "may be cut off from its controller")
	})

	t.Run("about a topic that it has never heard of", func(t *testing.T) {
		s := c.scene(t, "source")
		t.Parallel()
		s.writeMore()
		unheard := s.topic("unheard", 1)
		unheard.fill(10)
		s.d.awaitDelivery(s.tp, unheard)
		s.d.stop(0)

		s.split.proxy.Isolate(c.Addrs()[currentBroker-1])
		s.d = s.start()
		time.Sleep(15 * time.Second) // which is longer than a deleted topic lasts
		check(t, wantEqual("lanes", len(s.d.lanesOf(unheard)), 1))
		s.split.proxy.Isolate("")
		unheard.fill(10)
		s.d.awaitDelivery(unheard)
		s.d.stop(0)
		s.verify(unheard)
	})

	c.relay.Cut()
}

// warnsOfTheStateTopicsReplicas leaves no state topic behind.
func (c *cluster) warnsOfTheStateTopicsReplicas() {
	s := sceneOn(c.t, newCluster(c.t, "east"), c, "replication_factor: 2")
	tp := s.topic("replicated", 1)
	c.createTopic(stateTopic, 1, "cleanup.policy=compact")
	d := s.start()
	d.awaitDelivery(tp)
	const remedy = "add replicas to the first"
	s.awaitStatus(0, remedy)
	s.command("check").expect(0, remedy)

	c.leadOnStaleBroker(stateTopic)
	await(c.t, func() error {
		return wantEqual("a warning", strings.Contains(s.command("status").stdout, remedy), false)
	})
	d.stop(0)
	c.deleteTopic(stateTopic)
}
