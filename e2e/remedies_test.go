package e2e

// What `check` passes can run, and a remedy clears its fault.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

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
	s.start()
	s.awaitStatus(0, "`start` has no effect any more")
}

func TestCheckFailsOnWhatWouldStopARun(t *testing.T) {
	s := newScene(t)
	tp := s.topic("checked", 1)
	tp.fill(1)

	stranger := filepath.Join(s.spoolDir(), "notes.txt")
	check(t, errors.Join(os.Mkdir(s.spoolDir(), 0o750), os.WriteFile(stranger, nil, 0o600)))
	s.command("check").expect(1, "choose an empty directory")
	check(t, os.Remove(stranger))
	s.command("check").expect(0)
	s.runOnce().expect(0)

	s.west.deleteTopic(tp.name)
	await(t, func() error { return wantEqual("listed", s.west.hasTopic(tp.name), false) })
	s.command("check").expect(1, "the target topic was deleted", "reseed")
	d := s.start()
	d.awaitState(tp, 0, status.Halted)
	s.command("lane", "reseed", "--topic", tp.name).expect(0)
	s.command("check").expect(0)
}

func TestAStateTopicThatExpiresRecordsFailsTheCheckUntilItIsCompacted(t *testing.T) {
	s := sceneOn(t, newCluster(t, "east"), newCluster(t, "spare"))
	s.topic("checked", 1).fill(1)
	s.runOnce().expect(0)

	s.west.configure(stateTopic, "retention.ms", "-1") // since other tests' state must survive this
	s.west.configure(stateTopic, "cleanup.policy", "delete")
	failed := s.command("check")
	s.west.configure(stateTopic, "cleanup.policy", "compact")
	failed.expect(1, "set it to compact")
	s.command("check").expect(0)
}

func TestTwoClustersWithOneIDAreToldToChangeIt(t *testing.T) {
	needsRealKafka(t, "it formats a broker")
	s := newScene(t)
	meta, err := s.east.admin.BrokerMetadata(t.Context())
	check(t, err)
	s.clusters["west"] = ownCluster(t, broker.Options{ClusterID: meta.Cluster})
	tp := s.topic("twins", 1)
	tp.fill(5)
	s.command("check").expect(1, "a CLUSTER_ID of its own")
	s.runOnce().expect(1, "a CLUSTER_ID of its own")

	s.clusters["west"] = s.west
	s.runOnce().expect(0)
	s.verify(tp)
}

func TestADaemonThatAFailoverFencesSaysToLetItFinish(t *testing.T) {
	needsRealKafka(t, "embedded brokers let a transactional id have only one author")
	s := newScene(t).withGroups()
	tp := s.topic("moving", 1)
	tp.fill(5)
	d := s.start()
	d.awaitDelivery(tp)

	operator := s.twin()
	slow := connectReal(t, s.west.real)
	operator.clusters = map[string]*cluster{"east": s.east, "west": slow}
	held, release := context.WithCancel(t.Context())
	defer release()
	slow.proxy.Before(kmsg.AddPartitionsToTxn, func() { <-held.Done() })
	failover := operator.startWith("failover", "--topic", tp.name, "--config", operator.config())

	d.awaitState(tp, 0, status.Fenced, "let that command finish")
	release()
	check(t, wantEqual("exit code", failover.Wait(), 0))
	d.awaitState(tp, 0, status.Promoted)
}

func TestAFullSpoolGoesOnWhenItsLimitIsRaised(t *testing.T) {
	s := newScene(t)
	s.spool = "max_bytes: 16MiB"
	tp := s.topic("bulk", 1)
	file := s.config()
	s.west.proxy.Down()
	d := s.startWith("run", "--config", file)
	tp.send(tp.padded(0, 2000, 10_000)...)
	s.awaitStatus(1, "The spool is full", "raise spool.max_bytes and send SIGHUP")

	s.spool = "max_bytes: 64MiB"
	check(t, os.Rename(s.config(), file))
	d.Signal(syscall.SIGHUP)
	d.awaitLane(tp, 0, func(l status.Lane) error {
		return wantEqual("all is spooled", !l.SpoolFull && l.DrainLagRecords != nil && *l.DrainLagRecords == 2000, true)
	})
}

// followsEachGrant starts with the fewest ACLs on the topic, and grants what the status asks for.
func (c *secured) followsEachGrant() {
	s := sceneOn(c.t, c.cluster, c.cluster)
	tp := s.topic("granted", 1)
	tp.fill(5)
	copied := func() *kadm.ACLBuilder { return literal().Topics("copy." + tp.name) }
	c.grant("hider", literal().Topics(tp.name), false, kadm.OpRead)
	c.grant("hider", literal().Topics(stateTopic), false, kadm.OpRead)
	c.grant("unfenced", literal().Topics(stateTopic), false, kadm.OpRead, kadm.OpWrite, kadm.OpCreate, kadm.OpDescribeConfigs)
	c.grant("unfenced", copied(), false, kadm.OpRead, kadm.OpWrite)
	d := s.startWith(append(c.loop(s, c.user("hider"), c.user("unfenced")), "run")...)
	awaitUnread := func(want string) {
		await(c.t, func() error {
			var subjects []string
			for _, f := range d.status().Findings {
				subjects = append(subjects, f.Subject)
			}
			return wantEqual("topics whose configs are not read", strings.Join(subjects, ", "), want)
		})
	}

	d.awaitState(tp, 0, status.Blocked, "grant DescribeConfigs on the source topic")
	c.grant("hider", literal().Topics(tp.name), false, kadm.OpDescribeConfigs)
	d.awaitState(tp, 0, status.Blocked, "grant Create on the topic")
	c.grant("unfenced", copied(), false, kadm.OpCreate)
	d.awaitDelivery(tp)
	awaitUnread("copy." + tp.name + " on west")
	c.grant("unfenced", copied(), false, kadm.OpDescribeConfigs)
	awaitUnread("")
	c.grant("hider", literal().Topics(tp.name), true, kadm.OpDescribeConfigs)
	awaitUnread(tp.name + " on east")

	_, err := c.admin.UpdatePartitions(c.t.Context(), 2, tp.name)
	check(c.t, err)
	d.awaitState(tp, 1, status.Blocked, "grant Alter on the topic")
	c.grant("unfenced", copied(), false, kadm.OpAlter)
	d.awaitState(tp, 1, status.Running)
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
