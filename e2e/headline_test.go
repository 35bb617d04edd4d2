package e2e

// What keeps the headline from being green, though every lane runs.

import (
	"slices"
	"strings"
	"testing"

	"mirrord/internal/status"
)

// loseTen lets the source delete ten records while no daemon runs.
func (s *scene) loseTen(tp *topic) {
	tp.fill(10)
	s.east.deleteRecords(tp.name, 0, s.east.end(tp.name, 0))
}

func (s *scene) awaitStatus(code int, parts ...string) {
	s.t.Helper()
	await(s.t, func() error {
		got := s.command("status")
		if err := wantText(got.stdout, parts...); err != nil {
			return err
		}
		return wantEqual("exit code after "+got.stdout, got.code, code)
	})
}

func TestALossStaysInTheHeadlineUntilItIsAcknowledged(t *testing.T) {
	s := newScene(t)
	tp, other := s.topic("lossy", 1), s.topic("whole", 1)
	tp.fill(5)
	s.runOnce().expect(0)
	s.loseTen(tp)
	s.runOnce().expect(1)

	d := s.start()
	d.awaitDelivery(tp, other)
	s.command("status").expect(1, "Records were lost or repeated", "from source offset 5 up to 15")
	s.command("status", "--topic", other.name).expect(0)
	for _, command := range []string{"wait", "verify"} {
		s.command(command).expect(0, "Warning: "+tp.name, "nobody has acknowledged")
	}
	s.command("lane", "acknowledge", "--dry-run").expect(0, "would acknowledge", "source_records_removed")
	d.awaitMetric("1", "mirrord_unacknowledged_losses", tp.name)

	if *realKafka { // TestTheStatusPage does this on embedded brokers
		browse(t, d.url("/")).awaitText("#verdict", "Records were lost or repeated")
	}

	s.west.proxy.Down()
	s.command("lane", "acknowledge").expect(1, "the target must be reachable")
	s.west.proxy.Up()
	s.command("lane", "acknowledge").expect(0, "done", "10 lost")
	s.awaitStatus(0)

	// The target remembers it, and a new loss is not covered by it.
	d.Kill()
	s.deleteSpool()
	d = s.start()
	d.awaitLane(tp, 0, func(l status.Lane) error { return wantEqual("losses listed", len(l.Losses), 1) })
	s.awaitStatus(0)
	d.stop(0)
	s.loseTen(tp)
	d = s.start()
	s.awaitStatus(1, "from source offset 15 up to 25")
	d.awaitMetric("1", "mirrord_unacknowledged_losses", tp.name)
}

func TestAGroupThatIsNotSyncedIsInTheHeadline(t *testing.T) {
	s := newScene(t).withGroups("start: latest")
	tp := s.topic("late", 1)
	tp.fill(10)
	group := s.prefix + "early"
	s.east.commit(group, tp.name, 0, 3)

	s.start().awaitDelivery(tp)
	s.awaitStatus(1, "Consumer groups are not synced to west", group)
	s.east.commit(group, tp.name, 0, 10)
	s.awaitStatus(0)
}

func TestAMirrorThatSelectsNothingGetsAWarning(t *testing.T) {
	s := newScene(t).withGroups()
	s.mirrors = append(s.mirrors, s.mirror("east", "west", "whitelist: 'misspelt-"+s.prefix+".*'"))
	tp := s.topic("selected", 1)
	s.command("check").expect(0, "no topic matches the whitelist", "no consumer group matches")

	s.start().awaitDelivery(tp)
	s.awaitStatus(0, "no topic matches the whitelist", "misspelt-", "a failover would move none")
	s.east.newTopic("misspelt-"+tp.name, 1)
	await(t, func() error {
		return wantEqual("a warning", strings.Contains(s.command("status").stdout, "no topic matches"), false)
	})
}

func TestWhatIsAskedForWithoutEffectGetsAWarning(t *testing.T) {
	s := newScene(t)
	tp := s.topic("named", 1)
	s.mirrors = []string{s.mirror("east", "west", "whitelist: '"+tp.name+","+s.prefix+"paymnts'")}
	s.extra = "classes: [{name: idle, topics: nothing, retention: 1h}]"
	s.command("check").expect(0, "paymnts", "class idle")
	d := s.start()
	s.awaitStatus(0, "paymnts", "class idle")
	d.stop(0)

	s.startWith(slices.Concat([]string{"run"}, s.mm1Flags(tp.name, "fetch.min.bytes=1"), s.ownFlags())...)
	await(t, func() error {
		return wantText(invoke(t, "status", "--spool-dir", s.spoolDir()).stdout, "keys have no effect")
	})
}

func TestVerifyNeverPassesWhatItCouldNotCompare(t *testing.T) {
	s := newScene(t)
	tp := s.topic("unseen", 1)
	s.runOnce().expect(0)
	s.command("verify").expect(0, "0 equal")

	tp.fill(10)
	s.command("verify", "--until", "2100-01-01T00:00:00Z").expect(3, "10 offsets are not delivered", "mirrord wait")
	s.runOnce().expect(0)
	tp.fill(3)
	s.command("verify", "--json").expect(3, `"from": 0`, `"to": 10`, `"undelivered": 3`, "no daemon is delivering them")
	s.runOnce().expect(0)

	s.west.deleteRecords(tp.name, 0, 5)
	s.command("verify").expect(0, "Warning: 5 records that the source still has were not compared")
	s.west.deleteRecords(tp.name, 0, s.west.end(tp.name, 0))
	s.command("verify").expect(3, "removed 13 records that the source still has")
}

func TestVerifyCountsWhatLiesBeforeTheCopy(t *testing.T) {
	s := newScene(t, "start: latest")
	tp := s.topic("late", 1)
	tp.fill(10)
	s.runOnce().expect(0)
	s.command("verify").expect(3, "no record could be compared")

	tp.fill(3)
	s.runOnce().expect(0)
	s.command("verify").expect(0, "3 equal", "before the offset map begins: 10")
	s.command("verify", "--since", "2000-01-01T00:00:00Z").expect(3, "10 offsets lie before the offset map")
}
