package e2e

// Failback, drills, and mirrors that run both ways.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"mirrord/internal/history"
	"mirrord/internal/status"
)

// holdsEachOnce checks that a partition is an interleaving of the writers' records.
func (c *cluster) holdsEachOnce(name string, partition int32, writers ...*topic) {
	c.t.Helper()
	rest := c.read(name, partition)
	for _, w := range writers {
		own := map[string]bool{}
		for _, r := range w.owed(partition) {
			own[string(r.Value)] = true
		}
		theirs := slices.DeleteFunc(slices.Clone(rest), func(r history.Record) bool { return !own[string(r.Value)] })
		judge(c.t, name, history.Partition{Source: w.owed(partition), Target: theirs, Compacted: w.compacted})
		rest = slices.DeleteFunc(rest, func(r history.Record) bool { return own[string(r.Value)] })
	}
	check(c.t, wantEqual("records of nobody's", len(rest), 0))
}

// next is the value that a group would read next on partition 0.
func (c *cluster) next(group, topic string) string {
	c.t.Helper()
	commit := c.committed(group, topic)
	for _, r := range c.read(topic, 0) {
		if r.Offset >= commit {
			return string(r.Value)
		}
	}
	return "nothing"
}

// failedOver mirrors 100 records, strands 10 more and promotes the topic.
func (s *scene) failedOver(tp *topic) (d *running, native *topic) {
	tp.fill(100)
	d = s.start()
	s.east.commit(s.prefix+"slow", tp.name, 0, 40)
	d.awaitDelivery(tp)
	d.awaitSync()
	s.east.proxy.Down()
	tp.fill(10)
	s.command("failover", "--topic", tp.name).expect(0)
	s.east.proxy.Up()
	native = s.native(tp)
	native.fill(20)
	return d, native
}

func TestFailbackLeavesEveryRecordOnceOnBothClusters(t *testing.T) {
	s := newScene(t).withGroups()
	tp := s.topic("back", 2)
	d, native := s.failedOver(tp)
	s.west.commit(s.prefix+"slow", tp.name, 0, 70)
	s.west.commit(s.prefix+"quick", tp.name, 0, native.owed(0)[15].Offset)
	failback := func(args ...string) outcome {
		return s.command(append([]string{"failback", "--topic", tp.name}, args...)...)
	}
	failback("--dry-run", "--json").expect(0, `"records": 10`)
	failback().expect(1, "never left", "--stranded")
	failback("--stranded", "deliver", "--keep-promoted").expect(0, "40 records were copied back")
	native.fill(5)
	failback().expect(0, "10 records were copied back", "restored")
	failback().expect(0, "nothing to fail back")
	check(t, wantEqual("a group before the boundary", s.east.next(s.prefix+"slow", tp.name), string(tp.owed(0)[70].Value)))
	check(t, wantEqual("a group that has yet to read the late records", s.east.next(s.prefix+"quick", tp.name), string(tp.owed(0)[100].Value)))

	tp.fill(7)
	d.awaitDelivery(tp)
	for partition := range tp.partitions {
		s.east.holdsEachOnce(tp.name, partition, tp, native)
		s.west.holdsEachOnce(tp.name, partition, tp, native)
	}
	s.command("verify").expect(0)
	s.east.commit(s.prefix+"after", tp.name, 0, tp.owed(0)[113].Offset)
	await(t, func() error {
		return wantEqual("a group after the failback", s.west.next(s.prefix+"after", tp.name), string(tp.owed(0)[113].Value))
	})
}

func TestStrandedRecordsCanBeExportedOrDiscarded(t *testing.T) {
	for _, policy := range []string{"export", "discard"} {
		t.Run(policy, func(t *testing.T) {
			s := newScene(t).withGroups()
			tp, args := s.topic("stranded", 1), []string{"failback", "--stranded", policy}
			d, native := s.failedOver(tp)
			s.west.commit(s.prefix+"quick", tp.name, 0, native.owed(0)[15].Offset)
			file := filepath.Join(s.dir, "stranded.jsonl")
			if policy == "export" {
				args = append(args, "--export-file", file)
			}
			s.command(append(args, "--topic", tp.name)...).expect(0, "restored")
			if text, _ := os.ReadFile(file); policy == "export" {
				lines := strings.Split(strings.TrimSpace(string(text)), "\n")
				check(t, wantEqual("lines", len(lines), 10))
				check(t, wantEqual("the last", string(decode[struct{ Value []byte }](t, lines[9]).Value), string(tp.owed(0)[109].Value)))
			}
			check(t, wantEqual("next", s.east.next(s.prefix+"quick", tp.name), string(native.owed(0)[15].Value)))
			tp.fill(3)
			d.awaitDelivery(tp)
			d.awaitMetric("10", "mirrord_lost_records_total")
			s.east.holdsEachOnce(tp.name, 0, tp, native)
			tp.forget(0, 100, 110)
			s.west.holdsEachOnce(tp.name, 0, tp, native)
		})
	}
}

func TestLateDeliveryLeavesOutKeysWrittenSince(t *testing.T) {
	s := newScene(t)
	tp := s.topic("keys", 1, "cleanup.policy=compact")
	tp.send(keyed("a=1")...)
	s.runOnce().expect(0)
	x := tp.transactor()
	check(t, x.begin(keyed("a=stranded", "b=stranded")))
	x.finish(true)
	s.command("failover", "--topic", tp.name).expect(0)
	s.native(tp).send(keyed("a=newer")...)
	s.command("failback", "--topic", tp.name, "--stranded", "deliver").expect(0)
	s.runOnce().expect(0)
	s.command("verify", "--json").expect(0, `"excused": 1`)
	check(t, errors.Join(wantEqual("west", spell(s.west.read(tp.name, 0)), "a=1 a=newer b=stranded"),
		wantEqual("east", spell(s.east.read(tp.name, 0)), "a=1 a=stranded b=stranded a=newer")))
}

func TestLateDeliveryRecordsWhatIsPastMaxAgeAsLost(t *testing.T) {
	s := newScene(t)
	tp := s.topic("aged", 1)
	s.class(tp, "undelivered: drop, max_age: 1h")
	tp.send(keyed("a=mirrored")...)
	s.runOnce().expect(0)

	stranded := keyed("b=young", "c=old", "d=old", "e=young")
	stranded[1].Timestamp = time.Now().Add(-2 * time.Hour)
	stranded[2].Timestamp = stranded[1].Timestamp
	tp.send(stranded...)
	s.command("failover", "--topic", tp.name).expect(0)
	s.command("failback", "--topic", tp.name, "--stranded", "deliver").expect(0, "older than max_age")

	check(t, wantEqual("west", spell(s.west.read(tp.name, 0)), "a=mirrored b=young e=young"))
	s.start().awaitMetric("2", "mirrord_lost_records_total")
}

func TestAMeshPutsEachRecordOnceOnEachCluster(t *testing.T) {
	for _, rename := range []string{"{topic}", "{source}.{topic}"} {
		s := loneScene(t)
		s.clusters["north"], s.mirrors = newCluster(t, "spare"), nil
		names, writers := []string{"east", "west", "north"}, []*topic{}
		for i, name := range names {
			others := slices.Delete(slices.Clone(names), i, i+1)
			s.mirrors = append(s.mirrors, s.mirror(name, strings.Join(others, ", "), "rename: '"+rename+"'", fmt.Sprintf("whitelist: '.*%s.*'", s.prefix)))
			writers = append(writers, s.clusters[name].newTopic(s.prefix+"mesh", 1))
			writers[i].serial.Store(int64(i) * 1e6)
		}
		for round := range 4 {
			d := s.start()
			for _, w := range writers {
				w.fill(30)
			}
			if round < 2 {
				d.awaitLog("connected to the target")
				d.Kill()
				continue
			}
			await(t, func() error {
				behind := slices.DeleteFunc(d.status().Lanes, func(l status.Lane) bool {
					return l.State == status.Running && l.LagRecords != nil && *l.LagRecords == 0
				})
				return errors.Join(wantEqual("lanes", len(d.status().Lanes), 6), wantEqual("lanes behind", len(behind), 0))
			})
			d.stop(0)
		}
		s.runOnce().expect(0)
		s.runOnce().expect(0) // which would carry any echo
		for i, name := range names {
			if c := s.clusters[name]; rename == "{topic}" {
				c.holdsEachOnce(writers[0].name, 0, writers...)
			} else {
				verifyOn(c, writers[(i+1)%3], names[(i+1)%3]+"."+writers[0].name)
				check(t, wantEqual("a copy of a copy", c.hasTopic(names[(i+1)%3]+"."+names[(i+2)%3]+"."+writers[0].name), false))
			}
		}
		s.command("verify", "--from", "east", "--to", "west").expect(0)
	}
}

func TestTwoDaemonsBothWaysEchoNothingAndSkipNothing(t *testing.T) {
	s := newScene(t).withGroups()
	back := s.twin()
	back.mirrors = []string{s.mirror("west", "east")}
	tp, group := s.topic("both", 1), s.prefix+"app"
	s.west.createTopic(tp.name, 1)
	native := s.native(tp)
	native.fill(5) // first on west, and last on east
	tp.fill(10)
	d := s.start()
	d.awaitDelivery(tp)
	back.runOnce().expect(0)
	d.awaitDelivery(tp)
	back.runOnce().expect(0)
	s.east.holdsEachOnce(tp.name, 0, tp, native)
	s.west.holdsEachOnce(tp.name, 0, tp, native)
	s.east.commit(group, tp.name, 0, 12)
	await(t, func() error { return wantEqual("next", s.west.next(group, tp.name), string(native.owed(0)[2].Value)) })
}

func TestADrillGradesItselfAndLeavesNothingBehind(t *testing.T) {
	s := newScene(t).withGroups()
	tp, group := s.topic("drill", 1), s.prefix+"app"
	tp.fill(100)
	s.east.commit(group, tp.name, 0, 60)
	d := s.start()
	d.awaitDelivery(tp)
	d.awaitSync()
	d.stop(0)
	tp.fill(25)
	s.east.commit(group, tp.name, 0, 75)
	rehearse := func() outcome { return s.command("rehearse", "--topic", tp.name, "--report-dir", s.dir, "--json") }
	began := time.Now()
	r := decode[status.Rehearsal](t, rehearse().expect(0).stdout)
	passed := time.Now()
	if g := r.Groups[0]; r.AtRiskRecords != 25 || r.AtRiskSeconds <= 0 || [4]int64{g.Read, g.Skipped, g.Repeated, g.Wrong} != [4]int64{40, 0, 15, 0} {
		t.Errorf("%+v", r)
	}
	reports, _ := filepath.Glob(filepath.Join(s.dir, "rehearsal-west-2*"))
	left, err := s.west.admin.ListGroups(t.Context())
	check(t, errors.Join(err, wantEqual("reports", len(reports), 2), wantEqual("the real group", s.west.committed(group, tp.name), 60),
		wantEqual("the scratch group is left", slices.Contains(left.Groups(), r.Groups[0].Group.Group), false)))

	s.east.commit(group, tp.name, 0, 50) // rewound on the source, and not synced
	rehearse().expect(1, `"skipped": 10`)
	s.east.proxy.Down()
	rehearse().expect(3, `"read": 40`, "not graded")
	s.east.proxy.Up()
	d = s.start()
	d.awaitDelivery(tp)
	check(t, wantEqual("no marker was written", s.west.end(tp.name, 0), 125))
	d.awaitRange(float64(began.UnixMilli())/1000, float64(passed.UnixMilli())/1000, "mirrord_rehearsal_last_success_timestamp_seconds")
}
