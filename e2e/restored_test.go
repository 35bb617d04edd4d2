package e2e

// A cluster is restored from a snapshot, and uses its leader epochs again.

import (
	"fmt"
	"testing"

	"mirrord/e2e/internal/broker"
	"mirrord/internal/history"
	"mirrord/internal/status"
)

// daemonsFate is what becomes of the daemon while the cluster is restored.
type daemonsFate string

const (
	keepsRunning daemonsFate = "runs"
	isStopped    daemonsFate = "is stopped"
	losesSpool   daemonsFate = "loses its spool"
	// The records that the source loses are in the spool alone.
	lacksTarget daemonsFate = "runs without its target"
)

// restoredScene has 100 records at the snapshot, and 200 when that is put back.
type restoredScene struct {
	*scene
	restored *cluster // east or west
	fate     daemonsFate
	tp       *topic
	d        *running
}

func (s *restoredScene) beforeSnapshot() {
	s.tp = s.topic("restored", 1)
	s.tp.fill(100)
	s.runOnce().expect(0)
}

func (s *restoredScene) beforeRestore() {
	if s.fate == lacksTarget {
		s.west.proxy.Down()
	}
	s.tp.producer = s.east.client()
	s.tp.fill(100)
	s.d = s.start()

	switch s.fate {
	case lacksTarget:
		s.awaitSpooled(s.tp)
	case keepsRunning:
		s.d.awaitDelivery(s.tp)
	case isStopped, losesSpool:
		s.d.awaitDelivery(s.tp)
		s.d.stop(0)
	}
	if s.fate == losesSpool {
		s.deleteSpool()
	}
	s.restored.proxy.Down() // so that the log has grown again when the daemon next sees it
}

// expectIncident lets the daemon go on, and waits for the loss that it must report.
func (s *restoredScene) expectIncident(kind string) {
	s.east.proxy.Up()
	if s.d.Ended() {
		s.d = s.start()
	}
	if s.fate == lacksTarget {
		s.d.awaitLog("is not the one that was fetched")
	}
	s.west.proxy.Up()

	s.d.awaitLane(s.tp, 0, func(l status.Lane) error {
		var losses []string
		for _, loss := range l.Losses {
			losses = append(losses, fmt.Sprint(loss.Kind, " ", loss.From, " ", loss.To))
		}
		return wantEqual("losses", fmt.Sprint(losses), "["+kind+" 100 200]")
	})
}

// restoreUnder takes a cluster back to where it stood between two steps of each scene.
func restoreUnder(c *cluster, scenes []*restoredScene) {
	for _, s := range scenes {
		s.beforeSnapshot()
	}
	snapshot := c.t.TempDir()
	check(c.t, c.real.Snapshot(c.t.Context(), snapshot))

	for _, s := range scenes {
		s.beforeRestore()
	}
	epoch := c.leaderEpoch(scenes[0].tp.name)
	check(c.t, c.real.Restore(c.t.Context(), snapshot))
	check(c.t, wantEqual("the leader epoch after the restore", c.leaderEpoch(scenes[0].tp.name), epoch))
}

func (c *cluster) leaderEpoch(topic string) int32 {
	c.t.Helper()
	c.end(topic, 0) // which waits for a leader
	details, err := c.admin.ListTopics(c.t.Context(), topic)
	check(c.t, err)
	return details[topic].Partitions[0].LeaderEpoch
}

func TestARestoredClusterIsFoundOutAndEveryRecordArrives(t *testing.T) {
	needsRealKafka(t, "embedded brokers cannot be restored")
	t.Parallel()
	c := ownCluster(t, broker.Options{})

	var scenes []*restoredScene
	written := map[*restoredScene]int{} // on the source after its restore
	for _, fate := range []daemonsFate{keepsRunning, isStopped, losesSpool, lacksTarget} {
		for _, records := range []int{50, 100, 150} {
			source := connectReal(t, c.real)
			s := &restoredScene{scene: sceneOn(t, source, newCluster(t, "west")), restored: source, fate: fate}
			scenes = append(scenes, s)
			written[s] = records
		}
	}
	for _, fate := range []daemonsFate{keepsRunning, isStopped} {
		target := connectReal(t, c.real)
		scenes = append(scenes, &restoredScene{scene: sceneOn(t, newCluster(t, "east"), target), restored: target, fate: fate})
	}
	restoreUnder(c, scenes)

	for _, s := range scenes {
		if s.restored == s.west {
			t.Logf("the target is restored, and the daemon %s", s.fate)
			s.expectIncident("target_truncated")
			s.d.awaitDelivery(s.tp)
			s.verify(s.tp)
			s.d.stop(1)
			continue
		}

		t.Logf("the source is restored and takes %d records, and the daemon %s", written[s], s.fate)
		s.tp.producer = s.east.client()
		s.tp.fill(written[s])
		s.expectIncident("source_truncated")
		s.d.awaitDelivery(s.tp)
		judge(t, s.tp.name, history.Partition{Source: s.tp.committed[0], Target: s.west.read(s.tp.name, 0)})
		s.command("verify", "--json").expect(0, fmt.Sprintf(`"equal": %d`, written[s]))
		s.d.stop(1)
	}
}
