package e2e

// What `check` passes can run, and a remedy clears its fault.

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"mirrord/e2e/internal/broker"
	"mirrord/internal/status"
)

func TestATargetThatCannotCreateItsTransactionLog(t *testing.T) {
	needsRealKafka(t, "embedded brokers need none")
	t.Parallel()
	const replicas = "transaction.state.log.replication.factor"
	s := sceneOn(t, newCluster(t, "east"), ownCluster(t, broker.Options{Settings: []string{replicas + "=3"}}))
	tp := s.topic("waiting", 1)
	tp.fill(10)
	d := s.start()
	s.command("check").expect(1, "no transaction coordinator", "lower "+replicas)
	d.awaitState(tp, 0, status.Retrying, "lower "+replicas)

	s.west.real.Stop(1, syscall.SIGKILL)
	check(t, s.west.real.Reconfigure(1, replicas+"=1"))
	check(t, s.west.real.Start(t.Context(), 1))
	d.awaitDelivery(tp)
	s.command("check").expect(0)
}

func TestATopicConfigThatTheTargetRefusesIsNotBlamedOnAnACL(t *testing.T) {
	s := newScene(t)
	needsRealKafka(t, "embedded brokers take any config")
	tp := s.topic("refused", 1)
	tp.fill(1)
	s.class(tp, "target_configs: {segment.bytes: '1'}")
	s.runOnce().expect(1, "segment.bytes", "another value in a class's target_configs")

	s.extra = ""
	s.class(tp, "target_configs: {segment.bytes: '2000000'}")
	s.runOnce().expect(0)
	s.verify(tp)
}

func TestOnceGoesOnPastRecordsThatItIsToldToSkip(t *testing.T) {
	s := newScene(t, "on_refusal: skip")
	tp := s.topic("skipping", 1)
	s.west.createTopic(tp.name, 1, "max.message.bytes=20000")
	for range 5 {
		tp.send(tp.padded(0, 1, 50_000)...)
		tp.fill(2)
	}

	s.runOnce().expect(0, "on_refusal: skip")
	check(t, wantEqual("records on the target", len(s.west.read(tp.name, 0)), 10))
}

func TestCheckWarnsOfAStartThatHasNoEffect(t *testing.T) {
	s := newScene(t)
	s.topic("started", 1).fill(1)
	s.runOnce().expect(0)

	s.mirrors = []string{s.mirror("east", "west", "start: latest")}
	s.command("check").expect(0, "`start` has no effect any more")
}

// needsToReadASourcesStateTopic has a source that is also some mirror's target.
func (c *secured) needsToReadASourcesStateTopic() {
	s := sceneOn(c.t, c.cluster, c.cluster)
	tp := s.topic("relayed", 1)
	tp.fill(1)
	c.grant("unfenced", literal().Topics(tp.name), false, kadm.OpRead, kadm.OpDescribeConfigs)
	c.grant("unfenced", literal().Topics(stateTopic), false, kadm.OpDescribe)
	c.grant("unfenced", literal().Topics(stateTopic), true, kadm.OpRead)

	config := c.loop(s, c.user("unfenced"), fmt.Sprintf("{brokers: ['%s']}", c.addrs[0]))
	invoke(c.t, append(config, "check")...).expect(1, stateTopic, "Read is not granted")
	c.grant("unfenced", literal().Topics(stateTopic), false, kadm.OpRead)
	invoke(c.t, append(config, "check")...).expect(0)
	invoke(c.t, append(config, "run", "--once")...).expect(0)
}
