package e2e

import (
	"errors"
	"fmt"
	"testing"

	"mirrord/e2e/internal/broker"
	"mirrord/internal/status"
)

func (c *cluster) deleteGroup(name string) {
	c.t.Helper()
	answer, err := c.admin.DeleteGroup(c.t.Context(), name)
	check(c.t, errors.Join(err, answer.Err))
}

func TestADeletedGroupStaysDeletedButADeletedTopicTakesNoSavedOffset(t *testing.T) {
	s := newScene(t).withGroups()
	kept, doomed := s.topic("kept", 1), s.topic("doomed", 1)
	gone, orphan := s.prefix+"gone", s.prefix+"orphan"
	kept.fill(10)
	doomed.fill(10)
	s.east.commit(gone, kept.name, 0, 5)
	s.east.commit(orphan, doomed.name, 0, 7)
	d := s.start()
	s.west.awaitCommit(gone, kept.name, 5)
	s.west.awaitCommit(orphan, doomed.name, 7)

	s.east.deleteTopic(doomed.name)
	d.awaitState(doomed, 0, status.Waiting, "no longer lists")
	s.east.deleteGroup(gone)
	d.awaitSync()
	s.west.deleteGroup(gone)
	d.awaitSync()

	check(t, wantEqual("the deleted group's offset", s.west.committed(gone, kept.name), -1))
	var synced []string
	for _, g := range d.status().GroupSyncs[0].Groups {
		synced = append(synced, g.Group)
	}
	check(t, wantEqual("groups", fmt.Sprint(synced), "["+orphan+"]"))
	s.command("offsets", "translate", "--group", orphan).expect(0, doomed.name)

	s.east.createTopic(doomed.name, 1)
	d.awaitLane(doomed, 0, func(l status.Lane) error { return wantEqual("losses", len(l.Losses), 1) })
	d.awaitSync()
	d.awaitSync()
	s.command("offsets", "translate", "--group", orphan).expect(0, doomed.name)
}

func TestTheCommitGroupsOffsetOfAnIdlePartitionDoesNotExpire(t *testing.T) {
	needsRealKafka(t, "embedded brokers expire no offsets")
	t.Parallel()
	east := ownCluster(t, broker.Options{Settings: []string{"offsets.retention.minutes=1", "offsets.retention.check.interval.ms=1000"}})
	s := sceneOn(t, east, newCluster(t, "west"), "commit_group: delivered")
	tp := s.topic("idle", 1)
	tp.fill(10)
	s.start()
	east.awaitCommit("delivered", tp.name, 10)

	east.commit("control", tp.name, 0, 10)
	await(t, func() error {
		check(t, wantEqual("the committed offset", east.committed("delivered", tp.name), 10))
		return wantEqual("a later one that nobody renews", east.committed("control", tp.name), -1)
	})
	check(t, wantEqual("the committed offset", east.committed("delivered", tp.name), 10))
}
