package e2e

// The state topic on a target that is strict.

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"mirrord/e2e/internal/broker"
	"mirrord/internal/status"
)

const stateTopic = "__mirrord_state"

func (c *cluster) replicas(topic string) int {
	c.t.Helper()
	details, err := c.admin.ListTopicsWithInternal(c.t.Context(), topic)
	check(c.t, err)
	return len(details[topic].Partitions[0].Replicas)
}

func TestNoWriteToTheStateTopicIsStuckForGood(t *testing.T) {
	needsRealKafka(t, "embedded brokers have neither limit")
	t.Parallel()
	const maxAge = 3 * time.Second
	limits := []string{"message.max.bytes=2000", fmt.Sprint("log.message.timestamp.before.max.ms=", maxAge.Milliseconds())}
	strict := ownCluster(t, broker.Options{Settings: limits})
	const anyAge = "message.timestamp.before.max.ms=86400000"

	t.Run("by its size", func(t *testing.T) {
		s := sceneOn(t, newCluster(t, "east"), connectReal(t, strict.real))
		tp := s.topic("wide", 151, anyAge)
		tp.fill(1)
		d := s.start()
		d.awaitDelivery(tp)

		// Every lane is behind in the daemon's last report.
		s.command("lane", "pause").expect(0)
		tp.fill(1)
		d.awaitLane(tp, 150, func(l status.Lane) error {
			return wantEqual("spooled", l.DrainLagRecords != nil && *l.DrainLagRecords == 1, true)
		})
		d.awaitMetric("151", "mirrord_lag_records")
		d.stop(0)
		for _, p := range decode[status.Failover](t, s.command("failover", "--topic", tp.name, "--no-wait", "--dry-run", "--json").stdout).Partitions {
			check(t, wantEqual(fmt.Sprint("missing ranges of partition ", p.Partition), len(p.Missing), 1))
		}

		d = s.start()
		d.awaitState(tp, 150, status.Paused)
		d.awaitMetric("151", "mirrord_lanes", "paused")
		s.command("lane", "resume").expect(0)
		d.awaitDelivery(tp)
		s.command("verify").expect(0)
	})

	t.Run("by a record that can never fit", func(t *testing.T) {
		s := sceneOn(t, newCluster(t, "east"), connectReal(t, strict.real)).withGroups()
		tp := s.topic("grouped", 1, anyAge)
		tp.fill(10)
		d := s.start()
		d.awaitDelivery(tp)

		group := s.prefix + string(tp.padded(0, 1, 3000)[0].Value[40:])
		s.east.commit(group, tp.name, 0, 5)
		d.awaitLog("too large for " + stateTopic)
		tp.fill(10)
		d.stop(0)
		s.runOnce().expect(0)
		s.verify(tp)

		s.start()
		s.awaitStatus(1, "raise its max.message.bytes")
		s.west.configure(stateTopic, "max.message.bytes", "1000000")
		await(t, func() error {
			return wantEqual("the remedy is shown", strings.Contains(s.command("status").stdout, "raise its max.message.bytes"), false)
		})
	})

	t.Run("by its age", func(t *testing.T) {
		s := sceneOn(t, newCluster(t, "east"), connectReal(t, strict.real))
		tp := s.topic("aged", 1, anyAge)
		tp.fill(10)
		d := s.start()
		d.awaitDelivery(tp)

		s.west.proxy.Refuse(kmsg.Produce)
		d.awaitLog("cannot use the target")
		time.Sleep(maxAge) // for the write that has failed to grow old
		s.west.proxy.Refuse()
		tp.fill(10)
		s.command("wait", "--timeout", "60s").expect(0)
		s.verify(tp)
	})
}

func TestMoreInSyncReplicasThanThereAreHoldUpNoRestart(t *testing.T) {
	needsRealKafka(t, "embedded brokers have no replicas")
	s := newScene(t)
	tp := s.topic("lone", 1)
	s.west.createTopic(tp.name, 1, "min.insync.replicas=2")
	tp.fill(10)
	s.runOnce().expect(0)

	tp.fill(10)
	d := s.start()
	d.awaitDelivery(tp)
	d.Kill()
	tp.fill(10)
	s.runOnce().expect(0)
	s.verify(tp)
}
