package e2e

// Taking over from the real MirrorMaker 1 and 2.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mirrord/e2e/internal/broker"
	"mirrord/e2e/internal/daemon"
	"mirrord/internal/history"
	"mirrord/internal/pause"
	"mirrord/internal/status"
)

func (s *scene) java(release broker.Release, class string, args ...string) *daemon.Process {
	s.t.Helper()
	cmd, err := release.Java(context.WithoutCancel(s.t.Context()), broker.Quick(), class, args...)
	check(s.t, err)
	p, err := daemon.Start(cmd)
	check(s.t, err)
	s.t.Cleanup(func() {
		if p.Kill(); s.t.Failed() {
			s.t.Logf("%s: %.3000s", class, p.Output())
		}
	})
	return p
}

// trickle writes keyed records, placed as Java places them, until stop is called.
func (tp *topic) trickle() (stop func()) {
	ctx, cancel := context.WithCancel(tp.t.Context())
	producer, done := tp.client(kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil))), make(chan error, 1)
	go func() {
		var err error
		for err == nil && pause.For(ctx, 20*time.Millisecond) {
			records := tp.records(0, 10)
			err = tp.produce(producer, records)
			tp.remember(records)
		}
		done <- err
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		check(tp.t, <-done)
	})
	tp.t.Cleanup(stop)
	return stop
}

func (c *cluster) awaitGrowth(topic string) {
	c.t.Helper()
	before := c.end(topic, 0)
	await(c.t, func() error { return wantEqual(topic+" grows", c.end(topic, 0) > before+100, true) })
}

func (c *cluster) topicsWith(part string) string {
	c.t.Helper()
	all, err := c.admin.ListTopicsWithInternal(c.t.Context())
	check(c.t, err)
	return strings.Join(slices.DeleteFunc(all.Names(), func(name string) bool { return !strings.Contains(name, part) || strings.HasSuffix(name, ".internal") }), " ")
}

// planned lists the target topics that `mirrord check` announces.
func planned(t *testing.T, part string, args ...string) string {
	t.Helper()
	var names []string
	for _, choice := range decode[status.Preflight](t, invoke(t, append([]string{"check", "--json"}, args...)...).expect(0).stdout).Topics {
		if strings.Contains(choice.TargetTopic, part) {
			names = append(names, choice.TargetTopic)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (s *scene) verifyRecords(tp *topic, targetTopic string) {
	s.t.Helper()
	for partition := range tp.partitions {
		judge(s.t, targetTopic, history.Partition{Source: tp.owed(partition), Target: s.west.read(targetTopic, partition)})
	}
}

func (s *scene) mm1Flags(whitelist string, consumer ...string) []string {
	return []string{
		"--consumer.config", s.write("consumer.properties", append(consumer, "bootstrap.servers="+s.east.addrs[0], "group.id="+s.prefix+"mm")...),
		"--producer.config", s.write("producer.properties", "bootstrap.servers="+s.west.addrs[0], "linger.ms=5"),
		"--whitelist", whitelist, "--num.streams", "1", "--new.consumer",
	}
}

func (s *scene) ownFlags() []string {
	return []string{"--spool-dir", s.spoolDir(), "--listen", "127.0.0.1:0"}
}

func TestTakingOverFromMirrorMaker1AndRollingBack(t *testing.T) {
	s := newScene(t)
	needsRealKafka(t, "it runs MirrorMaker")
	tp := s.topic("orders", 3)
	var others []string
	for _, name := range []string{s.prefix + "orders-eu", s.prefix + "test-good", s.prefix + "test-bad", "__" + s.prefix + "own", s.prefix + "x.y"} {
		s.east.newTopic(name, 1).fill(1)
		s.west.createTopic(name, 1)
		others = append(others, name)
	}
	s.west.createTopic(tp.name, 3)
	flags := s.mm1Flags(strings.ReplaceAll(`'@orders, @test-(?!bad\b)\w++ | __@.*,@\Qx.y\E'`, "@", s.prefix), "auto.offset.reset=earliest")
	stop := tp.trickle()
	var d *running
	var firstOwn int64
	for round := range 2 {
		old := s.java(broker.LastWithMirrorMaker1, "kafka.tools.MirrorMaker", flags...)
		s.west.awaitGrowth(tp.name)
		if round == 0 {
			await(t, func() error {
				copied := append(slices.DeleteFunc(slices.Clone(others), func(name string) bool { return s.west.end(name, 0) == 0 }), tp.name)
				slices.Sort(copied)
				return wantEqual("topics", planned(t, s.prefix, flags...), strings.Join(copied, " "))
			})
			d = s.startWith(append(s.ownFlags(), flags...)...)
			d.awaitState(tp, 0, status.Waiting, "MirrorMaker still runs")
		} else {
			d = s.startWith(append(s.ownFlags(), flags...)...)
			d.awaitState(tp, 0, status.Waiting, "MirrorMaker still runs")
		}
		old.Signal(syscall.SIGTERM)
		old.Wait()
		s.west.awaitGrowth(tp.name)
		if firstOwn = cmp.Or(firstOwn, s.west.end(tp.name, 0)); round == 1 {
			stop()
			d.awaitDeliveryTo("target", tp)
		}
		d.stop(0)
	}
	s.verifyRecords(tp, tp.name)
	tp.forget(0, 0, firstOwn)
	for source, target := range translateAll(s.west, tp, 0, tp.name) {
		check(t, wantEqual(fmt.Sprint("offset ", source, " at ", target, " skips nothing"), target >= firstOwn && target <= source, true))
	}
	s.east.awaitCommit(s.prefix+"mm", tp.name, s.east.end(tp.name, 0))
}

func TestMirrorMaker1ModeHonoursAutoOffsetResetAndSkips(t *testing.T) {
	s := newScene(t)
	tp := s.topic("reset", 1)
	s.west.createTopic(tp.name, 1, "max.message.bytes=20000")
	tp.fill(10)
	tp.forget(0, 0, 10)
	invoke(t, slices.Concat(s.twin().ownFlags(), s.mm1Flags(tp.name, "auto.offset.reset=none"), []string{"--once"})...).expect(1, "auto.offset.reset is none")
	d := s.startWith(slices.Concat(s.ownFlags(), s.mm1Flags(tp.name), []string{"--abort.on.send.failure", "false", "--offset.commit.interval.ms", "200"})...)
	d.awaitDeliveryTo("target", tp)
	tp.send(slices.Concat(tp.records(0, 5), tp.padded(0, 1, 50_000), tp.records(0, 5))...)
	tp.forget(0, 15, 16)
	s.east.awaitCommit(s.prefix+"mm", tp.name, 21)
	d.awaitMetric("1", "mirrord_lost_records_total")
	s.verifyRecords(tp, tp.name)
}

func TestMirrorMaker1ModeSkipsNothingThatAppearedWhileItsSpoolWasLost(t *testing.T) {
	s := newScene(t)
	old := s.topic("old", 1)
	old.fill(10)
	old.forget(0, 0, 10)
	once := slices.Concat(s.ownFlags(), s.mm1Flags(s.prefix+".*"), []string{"--once"})
	invoke(t, once...).expect(0)
	s.deleteSpool()
	later, read := s.topic("later", 2), s.topic("read", 1)
	for _, tp := range []*topic{old, later, read} {
		tp.fill(10)
	}
	s.east.commit(s.prefix+"mm", read.name, 0, 4) // a stored position holds at any time
	read.forget(0, 0, 4)
	invoke(t, once...).expect(0)
	s.verify(old, later, read)
}

func TestWhatMirrorMaker1CopiedToOtherPartitionsIsNotRepeated(t *testing.T) {
	s := newScene(t)
	moved, reset := s.topic("moved", 3), s.topic("reset", 1)
	once := slices.Concat(s.ownFlags(), s.mm1Flags(s.prefix+".*", "auto.offset.reset=earliest"), []string{"--once"})
	invoke(t, once...).expect(0)
	// During a rollback, MirrorMaker puts records without a key wherever it likes.
	moved.fill(10)
	copied := s.native(moved)
	copied.send(copied.records(1, 30)...)
	for partition := range moved.partitions {
		s.east.commit(s.prefix+"mm", moved.name, partition, 10)
		moved.forget(partition, 0, 10)
	}
	reset.fill(10)
	s.east.commit(s.prefix+"mm", reset.name, 0, 10) // with nothing on the target to show for it
	moved.fill(5)
	invoke(t, once...).expect(0)
	for partition, writers := range [][]*topic{{moved}, {moved, copied}, {moved}} {
		s.west.holdsEachOnce(moved.name, int32(partition), writers...)
	}
	s.verify(reset)
}

func (s *scene) mm2File(alias string, more ...string) string {
	lines := []string{
		"clusters = @, west", "@.bootstrap.servers = " + s.east.addrs[0], "west.bootstrap.servers = " + s.west.addrs[0], "@->west.enabled = true",
		"topics = (west\\\\.)?" + s.prefix + ".*", "topics.exclude = .*-tmp, .*\\\\.replica", "groups = " + s.prefix + ".*", "offset.lag.max = 0", "tasks.max = 1",
		"emit.checkpoints.interval.seconds = 1", "refresh.groups.interval.seconds = 1", "offset.storage.partitions = 1", "status.storage.partitions = 1", "replication.factor = 1",
		"task.shutdown.graceful.timeout.ms = 60000", "offset.flush.timeout.ms = 60000", // so that its stop is clean on a busy machine
	}
	for _, topic := range strings.Fields("checkpoints.topic heartbeats.topic offset-syncs.topic offset.storage status.storage config.storage") {
		lines = append(lines, topic+".replication.factor = 1")
	}
	return s.write("mm2.properties", strings.ReplaceAll(strings.Join(append(lines, more...), "\n"), "@", alias))
}

func TestTakingOverFromMirrorMaker2(t *testing.T) {
	needsRealKafka(t, "it runs MirrorMaker")
	for _, policy := range []string{"Default", "Identity"} {
		t.Run(policy, func(t *testing.T) {
			s := loneScene(t)
			tp, alias, group := s.topic("orders", 2), "A"+policy, s.prefix+"billing"
			for _, name := range []string{s.prefix + "a-tmp", s.prefix + "b.replica", s.prefix + "app-heartbeats", "west." + s.prefix + "back", s.prefix + "c.internal"} {
				s.east.createTopic(name, 1)
			}
			name := map[string]string{"Default": alias + "." + tp.name, "Identity": tp.name}[policy]
			file := s.mm2File(alias, "replication.policy.class = org.apache.kafka.connect.mirror."+policy+"ReplicationPolicy", "west->@.emit.heartbeats.enabled = false")
			tp.fill(50)
			s.east.commit(group, tp.name, 0, 40)
			stop := tp.trickle()
			old := s.java(broker.Current, "org.apache.kafka.connect.mirror.MirrorMaker", file)
			s.west.awaitGrowth(name)
			s.east.commit(group, tp.name, 0, s.west.end(name, 0))
			await(t, func() error { return wantEqual("checkpoints", s.west.end(alias+".checkpoints.internal", 0) > 0, true) })
			s.west.awaitGrowth(name)
			old.Signal(syscall.SIGTERM)
			old.Wait()
			want := strings.Join(slices.DeleteFunc(strings.Fields(planned(t, s.prefix, "--config", file)), func(n string) bool { return strings.HasSuffix(n, ".internal") }), " ")
			check(t, wantEqual("topics", want, s.west.topicsWith(s.prefix)))

			s.mm2File(alias, "replication.policy.class = org.apache.kafka.connect.mirror."+policy+"ReplicationPolicy", "sync.group.offsets.enabled = true")
			d := s.startWith(append([]string{"run", "--config", file}, s.ownFlags()...)...)
			s.west.awaitGrowth(name)
			stop()
			d.awaitDelivery(tp)
			s.verifyRecords(tp, name)
			// The group is older than our map, so it gets MirrorMaker's last checkpoint.
			await(t, func() error {
				at := s.west.committed(group, name)
				return wantEqual(fmt.Sprint("commit ", at, " is in place"), at > 0 && at <= s.east.committed(group, tp.name), true)
			})
			end := s.east.end(tp.name, 0)
			s.east.commit(group, tp.name, 0, end-3)
			s.west.awaitCommit(group, name, end-3)
			d.awaitSync()
			await(t, func() error { return wantEqual("heartbeats", s.west.end(alias+".heartbeats", 0) > 0, true) })
			out, err := broker.Current.Tool(t.Context(), "testdata/Checkpoints.java", s.west.addrs[0], alias, group)
			check(t, errors.Join(err, wantText(out, fmt.Sprintf("%s-0=%d;", name, end-3), "hops=1")))
			check(t, wantEqual("a foreign writer", strings.Contains(d.Output(), "foreign_writer"), false))
			if policy == "Identity" {
				s.ignoresOffsetsOfAnEarlierTopic(d, tp, append([]string{"run", "--config", file}, s.ownFlags()...))
			} else {
				d.stop(0)
			}
		})
	}
}

// MirrorMaker 2's offsets outlive their topic.
func (s *scene) ignoresOffsetsOfAnEarlierTopic(d *running, old *topic, run []string) {
	records := int(s.east.end(old.name, 0) + s.east.end(old.name, 1))
	s.east.deleteTopic(old.name)
	s.west.deleteTopic(old.name)
	await(s.t, func() error { return wantEqual("lanes", len(d.lanesOf(old)), 0) })
	s.awaitNoState(old.name)
	d.stop(0)

	fresh := s.east.newTopic(old.name, 2)
	fresh.fill(records)
	s.startWith(run...).awaitDelivery(fresh)
	s.verifyRecords(fresh, fresh.name)
}

func TestMirrorMakersCopiesAreNoForeignWritersButLaterOnesAre(t *testing.T) {
	s := newScene(t)
	group := s.prefix + "mirrormaker"
	s.mirrors = []string{s.mirror("east", "west", "start: 'group:"+group+"'", "commit_group: "+group)}
	tp := s.topic("taken", 1)
	tp.fill(20)
	s.west.createTopic(tp.name, 1)
	other := s.native(tp)
	other.fill(10)
	s.east.commit(group, tp.name, 0, 10)

	for range 2 {
		d := s.start()
		tp.fill(5)
		d.awaitDelivery(tp)
		d.Kill()
		check(t, wantEqual("a foreign writer", strings.Contains(d.Output(), "foreign_writer"), false))
	}

	d := s.start()
	d.awaitDelivery(tp)
	other.fill(1)
	tp.fill(5)
	d.awaitMetric("1", "mirrord_incidents_total", "foreign_writer")
}
