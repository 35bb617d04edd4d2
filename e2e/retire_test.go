package e2e

// Topics that are deleted, hidden or no longer selected.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"mirrord/e2e/internal/broker"
	"mirrord/internal/status"
)

// liveKeys gives the keys in the state topic that hold a value and contain some text.
func (c *cluster) liveKeys(containing string) []string {
	c.t.Helper()
	live := map[string]bool{}
	for _, r := range c.read("__mirrord_state", 0) {
		live[string(r.Key)] = r.Value != nil
	}

	var keys []string
	for key, held := range live {
		if held && strings.Contains(key, containing) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (s *scene) awaitNoState(containing string) {
	s.t.Helper()
	await(s.t, func() error { return wantEqual("state keys", fmt.Sprint(s.west.liveKeys(containing)), "[]") })
}

func (s *scene) directoriesOf(tp *topic) []string {
	dirs, err := filepath.Glob(filepath.Join(s.spoolDir(), "east", tp.name+"-*"))
	check(s.t, err)
	return dirs
}

func (r *running) lanesOf(tp *topic) []status.Lane {
	return slices.DeleteFunc(r.status().Lanes, func(l status.Lane) bool { return l.Topic != tp.name })
}

// awaitGone waits until neither the status, the metrics nor the spool has anything of a topic.
func (s *scene) awaitGone(d *running, tp *topic) {
	s.t.Helper()
	await(s.t, func() error {
		_, report := d.get("/api/status")
		_, metrics := d.get("/metrics")
		return errors.Join(
			wantEqual("lanes", len(d.lanesOf(tp)), 0),
			wantEqual("named in the status", strings.Count(report, tp.name), 0),
			wantEqual("series", strings.Count(metrics, tp.name), 0),
			wantEqual("directories", len(s.directoriesOf(tp)), 0),
		)
	})
}

func TestADeletedTopicRetiresAndItsStateLastsAsLongAsItsCopy(t *testing.T) {
	t.Parallel()
	west := embedded(t, 1)
	if *realKafka {
		west = ownCluster(t, broker.Options{}) // since a drill and a failover take all that it has
	}
	s := sceneOn(t, newCluster(t, "east"), west).withGroups()
	kept, doomed, both, reborn := s.topic("kept", 1), s.topic("doomed", 2), s.topic("both", 1), s.topic("reborn", 1)
	group := s.prefix + "group"
	for _, tp := range []*topic{kept, doomed, both, reborn} {
		tp.fill(20)
		s.east.commit(group, tp.name, 0, 7)
	}
	d := s.start()
	d.awaitDelivery(kept, doomed, both, reborn)
	s.west.awaitCommit(group, doomed.name, 7)
	s.west.awaitCommit(group, both.name, 7)

	s.west.deleteTopic(both.name)
	d.awaitState(both, 0, status.Halted, "was deleted")
	for _, tp := range []*topic{doomed, both, reborn} {
		s.east.deleteTopic(tp.name)
	}
	d.Kill() // in the grace, and with the claims open
	d = s.start()
	for _, tp := range []*topic{doomed, both, reborn} {
		s.awaitGone(d, tp)
	}
	s.awaitStatus(0)
	check(t, wantEqual("warnings", s.command("wait").expect(0).stderr, ""))
	s.awaitNoState(both.name)
	check(t, wantEqual("the copy is back", s.west.hasTopic(both.name), false))

	s.verify(doomed)
	s.command("offsets", "translate", "--group", group).expect(0, doomed.name)
	s.command("rehearse").expect(0)

	// The copy goes on with a new topic of that name, and says that it holds two.
	fresh := s.topic("reborn", 1)
	fresh.fill(5)
	d.awaitDelivery(fresh)
	d.awaitMetric("1", "mirrord_incidents_total", "source_recreated")
	check(t, wantEqual("records of both topics", len(s.west.read(fresh.name, 0)), 25))

	s.west.deleteTopic(doomed.name)
	s.awaitNoState(doomed.name)
	await(t, func() error {
		saved := s.command("offsets", "translate", "--group", group).stdout
		return wantEqual("saved offsets on the deleted topics", strings.Contains(saved, doomed.name), false)
	})

	// Nothing of the old topics reaches new ones of the same names.
	again := s.topic("doomed", 1)
	again.fill(3)
	d.awaitDelivery(again)
	d.awaitSync()
	check(t, wantEqual("the group's offset", s.west.committed(group, again.name), -1))
	s.verify(again, kept)
	s.command("failover").expect(0)
}

func TestADeletedTopicIsKeptUntilEveryTargetHasItAndItsLossesAreSeen(t *testing.T) {
	s := newScene(t)
	late, cut := s.topic("late", 1), s.topic("cut", 1)
	s.topic("kept", 1)
	s.spool = "max_bytes: 16MiB"
	late.fill(10)
	cut.fill(10)
	d := s.start()
	d.awaitDelivery(late, cut)

	s.west.proxy.Down()
	late.fill(15)
	s.awaitSpooled(late)
	cut.send(cut.padded(0, 2000, 10_000)...)
	d.awaitLane(cut, 0, func(l status.Lane) error {
		return wantEqual("it is full, and knows the source's end", l.SpoolFull && l.LagRecords != nil && *l.LagRecords == 2000, true)
	})
	s.east.deleteTopic(late.name)
	s.east.deleteTopic(cut.name)
	s.awaitStatus(1, "the spool keeps 15 offsets")
	s.command("lane", "forget", "--topic", late.name).expect(1, "15 offsets are not delivered", "--force")

	s.west.proxy.Up()
	s.awaitGone(d, late)
	s.verify(late)

	s.awaitStatus(1, "Records were lost", "source_records_removed")
	lost := d.awaitLane(cut, 0, func(l status.Lane) error { return wantEqual("losses", len(l.Losses), 1) }).LostRecords
	check(t, wantEqual("lost and delivered", lost+int64(len(s.west.read(cut.name, 0))), 2010))
	s.command("lane", "acknowledge").expect(0)
	s.awaitGone(d, cut)
	s.awaitStatus(0)
}

func TestADeletedTopicWhoseLogIsGoneTooIsRecordedAsLost(t *testing.T) {
	s := newScene(t)
	tp := s.topic("gone", 1)
	s.topic("kept", 1)
	tp.fill(10)
	d := s.start()
	d.awaitDelivery(tp)
	s.west.proxy.Down()
	tp.fill(15)
	s.awaitSpooled(tp)
	d.stop(0)

	s.east.deleteTopic(tp.name)
	check(t, os.RemoveAll(s.directoriesOf(tp)[0]))
	s.west.proxy.Up()
	d = s.start()
	d.awaitLane(tp, 0, func(l status.Lane) error { return wantEqual("lost", l.LostRecords, 15) })
	s.awaitStatus(1, "source_records_removed")
	s.command("lane", "acknowledge").expect(0)
	s.awaitGone(d, tp)
}

func TestAFleetRecordsWhatADeadDaemonHeldOfADeletedTopic(t *testing.T) {
	s := newFleetScene(t)
	tp := s.topic("doomed", 2)
	tp.fill(10)
	a, b := s.member().up(), s.member().up()
	awaitShares(t, 2, a, b)
	s.command("wait").expect(0)

	for _, m := range []*member{a, b} {
		m.command("lane", "pause", "--topic", tp.name) // each refuses the other's lane
	}
	tp.fill(15)
	for partition := range tp.partitions {
		b.awaitLane(tp, partition, func(l status.Lane) error {
			return wantEqual("behind", l.LagRecords != nil && *l.LagRecords == 15, true)
		})
	}
	s.east.deleteTopic(tp.name)
	b.awaitStatus(1, "the topic is deleted")
	a.Kill()

	await(t, func() error {
		b.command("lane", "resume", "--topic", tp.name)
		var lost int64
		for _, l := range b.lanesOf(tp) {
			lost += l.LostRecords
		}
		return errors.Join(wantEqual("lost", lost, 15), wantEqual("delivered", len(s.west.read(tp.name, 0))+len(s.west.read(tp.name, 1)), 35))
	})
}

func TestNothingIsForgottenUnforcedWhileTheSourceIsSilent(t *testing.T) {
	s := newScene(t)
	tp := s.topic("archived", 1)
	s.class(tp, "retention: forever")
	tp.fill(10)
	s.runOnce().expect(0)

	s.east.proxy.Down()
	s.start().awaitLog("msg=started")
	s.command("lane", "forget", "--topic", tp.name, "--dry-run").expect(0, "only with --force", "class archived retains")
	s.command("lane", "forget", "--topic", tp.name).expect(1, "the source does not answer")
	check(t, wantEqual("directories", len(s.directoriesOf(tp)), 1))
}

func TestRetainedRecordsOutlastTheirTopicUntilTheyAreForgotten(t *testing.T) {
	s := newScene(t)
	precious, junk := s.topic("precious", 2), s.topic("precious-junk", 1)
	kept := s.topic("kept", 1)
	s.extra = fmt.Sprintf("classes: [{name: archive, topics: '%s.*', retention: forever}]", precious.name)
	precious.send(precious.records(0, 30)...)
	junk.fill(5)
	d := s.start()
	d.awaitDelivery(precious, junk)

	for _, tp := range []*topic{precious, junk} {
		s.east.deleteTopic(tp.name)
		s.west.deleteTopic(tp.name)
	}
	s.awaitStatus(0, "class archive retains", "lane forget")
	s.awaitNoState(precious.name)
	d.stop(0)
	d = s.start()
	s.awaitStatus(0, precious.name+" on east", junk.name+" on east")
	check(t, wantEqual("lanes", len(d.status().Lanes), len(d.lanesOf(kept))))

	s.command("lane", "forget", "--topic", junk.name, "--dry-run").expect(0, "would forget")
	check(t, wantEqual("directories", len(s.directoriesOf(junk)), 1))
	s.command("lane", "forget", "--topic", junk.name).expect(0, "done")
	s.awaitGone(d, junk)
	check(t, wantEqual("the copy is back", s.west.hasTopic(precious.name), false))

	// The deletion was a mistake. An empty topic of that name brings the retained records back.
	s.east.createTopic(precious.name, 2)
	d.awaitLane(precious, 0, func(l status.Lane) error { return wantEqual("delivered", l.DeliveredRecords, 30) })
	check(t, wantEqual("records", len(s.west.read(precious.name, 0)), 30))
	s.command("lane", "forget", "--topic", precious.name, "--force").expect(1, "the source lists the topic")
}

func TestATopicThatNoMirrorSelectsIsKeptUntilItIsForgotten(t *testing.T) {
	s := newScene(t)
	kept, dropped := s.topic("kept", 1), s.topic("dropped", 2)
	kept.fill(10)
	dropped.fill(10)
	d := s.start()
	d.awaitDelivery(kept, dropped)
	s.west.proxy.Down()
	dropped.fill(4)
	s.awaitSpooled(dropped)
	d.stop(0)
	s.west.proxy.Up()

	s.mirrors = []string{s.mirror("east", "west", "blacklist: '.*dropped'")}
	d = s.start()
	s.awaitStatus(0, "no mirror selects the topic", "lane forget")
	forget := []string{"lane", "forget", "--topic", dropped.name}
	s.command(append(forget, "--dry-run", "--json")...).expect(0, `"undelivered_offsets": 8`, `"partitions": 2`)
	s.command(forget...).expect(1, "8 offsets are not delivered")
	check(t, wantEqual("directories", len(s.directoriesOf(dropped)), 2))

	s.command(append(forget, "--force")...).expect(0, "done")
	s.awaitGone(d, dropped)
	s.expectTranslations(dropped, map[int64]int64{5: 5})
	s.command(forget...).expect(1, "nothing of such a topic")

	// The source still has the topic, so only an operator can say that its state may go.
	s.west.deleteTopic(dropped.name)
	await(t, func() error { // until the first daemon, whose claims are open, has been silent for long enough
		return wantText(s.command(forget...).expect(0).stdout, "The copy on west is deleted")
	})
	s.awaitNoState(dropped.name)
	translate(s.west, dropped.name, 0, []int64{5}).expect(3, "no record of such a partition")
}

func TestAFleetRetiresADeletedTopicOnEveryDaemon(t *testing.T) {
	s := newFleetScene(t)
	kept, doomed := s.topic("kept", 2), s.topic("doomed", 4)
	kept.fill(10)
	doomed.fill(10)
	a, b := s.member().up(), s.member().up()
	awaitShares(t, 6, a, b)
	s.command("wait").expect(0)

	s.east.deleteTopic(doomed.name)
	a.awaitGone(a.running, doomed)
	b.awaitGone(b.running, doomed)
	s.verify(doomed)

	s.west.deleteTopic(doomed.name)
	s.awaitNoState(doomed.name)
	awaitShares(t, 2, a, b)
}

// Kafka hides a topic from whoever may not describe it, and then does not say whether it exists.
func (c *secured) tellsHiddenFromDeleted() {
	s := sceneOn(c.t, c.cluster, c.cluster)
	hidden, deleted := s.topic("hidden", 1), s.topic("deleted", 1)
	for _, tp := range []*topic{hidden, deleted} {
		tp.fill(10)
		c.grant("hider", literal().Topics(tp.name), false, kadm.OpRead, kadm.OpDescribeConfigs)
	}
	c.grant("hider", literal().Clusters(), false, kadm.OpDescribe)
	c.grant("writer", prefixed().Topics("copy."+s.prefix, "__mirrord"), false, kadm.OpAll)
	c.grant("writer", literal().Clusters(), false, kadm.OpAlter)
	config := c.loop(s, c.user("hider"), c.user("writer"), "sync_acls: true")
	d := s.startWith(append(config, "run")...)
	copiedACLs := func(want int) func() error {
		return func() error {
			acls := c.bindings(literal().Topics("copy." + deleted.name).Allow("User:hider").AllowHosts().Operations(kadm.OpAny))
			return wantEqual("ACLs on the copy", len(acls), want)
		}
	}
	await(c.t, copiedACLs(2))

	c.grant("hider", literal().Topics(hidden.name), true, kadm.OpRead, kadm.OpDescribeConfigs)
	d.awaitState(hidden, 0, status.Blocked, "lane forget")
	invoke(c.t, append(config, "wait")...).expect(0, "Warning: "+hidden.name+" is left out")
	c.deleteTopic(deleted.name)
	await(c.t, func() error { return wantEqual("lanes of the deleted topic", len(d.lanesOf(deleted)), 0) })
	d.awaitState(hidden, 0, status.Blocked)
	check(c.t, copiedACLs(2)())

	c.deleteTopic("copy." + deleted.name)
	await(c.t, copiedACLs(0))
	s.awaitNoState(deleted.name)

	invoke(c.t, append(config, "lane", "forget", "--topic", hidden.name)...).expect(0, "done")
	check(c.t, wantEqual("lanes", len(d.status().Lanes), 0))
	hidden.fill(10)
	c.grant("hider", literal().Topics(hidden.name), false, kadm.OpRead, kadm.OpDescribeConfigs)
	d.awaitLane(hidden, 0, func(l status.Lane) error { return wantEqual("delivered", l.DeliveredRecords, 10) })
	verifyOn(c.cluster, hidden, "copy."+hidden.name)
}
