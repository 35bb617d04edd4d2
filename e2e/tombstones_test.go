package e2e

// Keys that the source deletes while nothing is fetched, and the offset map of a compacted copy.

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"mirrord/internal/status"
)

// cleanedTopic is one that a broker cleans within seconds.
func (s *scene) cleanedTopic(name, tombstoneRetentionMillis string) *topic {
	s.t.Helper()
	return s.topic(name, 1, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0.0001",
		"delete.retention.ms="+tombstoneRetentionMillis)
}

// liveValues gives what a consumer makes of a compacted partition.
func (c *cluster) liveValues(topic string) map[string]string {
	c.t.Helper()
	values := map[string]string{}
	for _, r := range c.read(topic, 0) {
		values[string(r.Key)] = string(r.Value)
		if r.Value == nil {
			delete(values, string(r.Key))
		}
	}
	return values
}

// awaitRecordsOf writes to a topic, since a broker cleans only behind its active segment, until a
// cluster has no more than some records with a key.
func (c *cluster) awaitRecordsOf(tp *topic, key string, most int) {
	c.t.Helper()
	await(c.t, func() error {
		tp.send(keyed("filler=1")...)
		count := 0
		for _, r := range c.read(tp.name, 0) {
			if string(r.Key) == key {
				count++
			}
		}
		return wantEqual("the cleaner has been at "+key, count <= most, true)
	})
}

// deleteWithoutTrace returns once the source has neither the key's value nor its tombstone.
func (tp *topic) deleteWithoutTrace(key string) {
	tp.t.Helper()
	tp.send(keyed(key)...)
	tp.awaitRecordsOf(tp, key, 0)
}

func (s *scene) wantSameValues(tp *topic) error {
	source, target := s.east.liveValues(tp.name), s.west.liveValues(tp.name)
	if !maps.Equal(source, target) {
		return fmt.Errorf("the source has the keys %.200q, and the copy %.200q or other values",
			slices.Sorted(maps.Keys(source)), slices.Sorted(maps.Keys(target)))
	}
	return nil
}

func TestAKeyWhoseTombstoneExpiredUnseenIsReportedAndPruned(t *testing.T) {
	needsRealKafka(t, "it is about a broker's cleaner")
	t.Parallel()

	// Each keeps the daemon from fetching, and gives what lets it go on.
	obstacles := map[string]func(*scene, *running, *topic) (remove func()){
		"the daemon is stopped": func(_ *scene, d *running, _ *topic) func() {
			d.stop(0)
			return func() {}
		},
		"the spool is lost": func(s *scene, d *running, _ *topic) func() {
			d.Kill()
			return s.deleteSpool
		},
		"the source is cut off": func(s *scene, _ *running, _ *topic) func() {
			s.east.proxy.Down()
			return s.east.proxy.Up
		},
		"the spool is full": func(s *scene, d *running, tp *topic) func() {
			s.west.proxy.Down()
			bulk := tp.padded(0, 2000, 10_000)
			for i, r := range bulk {
				r.Key = fmt.Append(nil, "bulk-", i)
			}
			tp.send(bulk...)
			d.awaitLane(tp, 0, func(l status.Lane) error { return wantEqual("full", l.SpoolFull, true) })
			d.awaitRange(0, 1, "mirrord_retention_headroom_seconds")
			return s.west.proxy.Up
		},
	}

	for name, obstruct := range obstacles {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.spool = "max_bytes: 16MiB"
			tp := s.cleanedTopic("accounts", "1000")
			tp.send(keyed("a=1", "b=1", "gone=1", "back=1", "e=1")...)
			d := s.start()
			d.awaitDelivery(tp)

			remove := obstruct(s, d, tp)
			tp.send(keyed("back", "a=2")...)
			tp.deleteWithoutTrace("gone")
			tp.send(keyed("back=2")...)
			remove()
			if d.Ended() {
				d = s.start()
			}

			d.awaitDelivery(tp)
			s.awaitStatus(1, "tombstones_expired")
			s.pruneOneKey(d, tp)
		})
	}
}

func (s *scene) pruneOneKey(d *running, tp *topic) {
	const named = `the source has deleted key "gone"`
	found := s.command("verify").expect(1, named, "mirrord prune")
	check(s.t, wantEqual("keys named", strings.Count(found.stdout, "has deleted key"), 1))
	s.command("prune", "--topic", tp.name, "--dry-run").expect(0, named)
	check(s.t, wantEqual("the value after a dry run", s.west.liveValues(tp.name)["gone"], "1"))

	s.command("prune", "--topic", tp.name, "--json").expect(0, `"pruned": 1`)
	check(s.t, s.wantSameValues(tp))
	s.command("verify").expect(0, "nobody has acknowledged")

	// The daemon takes the lane back, and the tombstone is neither a stranger's nor in the map's way.
	tp.send(keyed("gone=2")...)
	d.awaitDelivery(tp)
	check(s.t, s.wantSameValues(tp))
	s.expectTranslations(tp, map[int64]int64{s.east.end(tp.name, 0) - 1: s.west.end(tp.name, 0) - 1})
	check(s.t, wantEqual("a foreign writer", strings.Contains(d.Output(), "foreign_writer"), false))

	s.command("lane", "acknowledge").expect(0)
	s.awaitStatus(0)
	s.command("verify").expect(0)
}

func TestAValueThatIsDeliveredAfterItsTombstoneExpiredIsNotAcknowledgedAway(t *testing.T) {
	needsRealKafka(t, "it is about a broker's cleaner")
	s := newScene(t, "on_loss: halt")
	tp := s.cleanedTopic("accounts", "1000")
	tp.send(keyed("a=1")...)
	d := s.start()
	d.awaitDelivery(tp)
	s.west.proxy.Down()
	tp.send(keyed("gone=1", "last=before the stop")...)
	s.awaitSpooled(tp)
	d.stop(0)

	tp.deleteWithoutTrace("gone")
	tp.send(keyed("last=after the stop")...)
	d = s.start()
	s.awaitSpooled(tp)
	s.west.proxy.Up()
	d.awaitState(tp, 0, status.Halted)
	s.command("prune", "--topic", tp.name).expect(1, "still to be delivered")
	s.command("lane", "acknowledge").expect(1, "still to be delivered")

	s.command("lane", "resume").expect(0)
	d.awaitDelivery(tp)
	s.pruneOneKey(d, tp)
}

func TestAKeyWhoseTombstoneWasSkippedIsNamedAndPruned(t *testing.T) {
	s := newScene(t, "on_refusal: skip")
	tp := s.topic("accounts", 1, "cleanup.policy=compact")
	long := string(tp.padded(0, 1, 50_000)[0].Value)
	tp.send(&kgo.Record{Key: []byte(long), Value: []byte("1")})
	tp.send(keyed("a=1")...)
	d := s.start()
	d.awaitDelivery(tp)

	s.west.configure(tp.name, "max.message.bytes", "20000")
	tp.send(&kgo.Record{Key: []byte(long)})
	tp.send(keyed("a=2")...)
	d.awaitDelivery(tp)
	s.west.unconfigure(tp.name, "max.message.bytes")

	s.command("verify", "--json").expect(1, `"deleted": 1`)
	s.command("prune", "--topic", tp.name, "--json").expect(0, `"pruned": 1`)
	check(t, s.wantSameValues(tp))
	s.command("verify").expect(0)
}

// A tombstone of ours could land behind a newer value from a daemon that no marker stops.
func (c *secured) prunesUnfencedOnlyWithoutADaemon() {
	s := sceneOn(c.t, c.cluster, c.cluster)
	tp := s.cleanedTopic("unfenced", "1000")
	tp.send(keyed("gone=1")...)
	c.grant("reader", literal().Topics(tp.name), false, kadm.OpRead, kadm.OpDescribeConfigs)
	c.grant("unfenced", literal().Topics("copy."+tp.name, "__mirrord_state"), false, kadm.OpRead, kadm.OpWrite, kadm.OpCreate, kadm.OpDescribeConfigs)
	config := c.loop(s, c.user("reader"), c.user("unfenced"))
	invoke(c.t, append(config, "run", "--once")...).expect(0)
	tp.deleteWithoutTrace("gone")
	d := s.startWith(append(config, "run")...)
	d.awaitDelivery(tp)

	prune := append(slices.Clone(config), "prune", "--topic", tp.name)
	invoke(c.t, prune...).expect(1, "stop the daemon")
	check(c.t, wantEqual("the value", c.liveValues("copy." + tp.name)["gone"], "1"))
	d.stop(1)
	invoke(c.t, prune...).expect(0)
	check(c.t, wantEqual("the value", c.liveValues("copy." + tp.name)["gone"], ""))
}

func TestTombstonesThatWereFetchedInTimeRaiseNothing(t *testing.T) {
	needsRealKafka(t, "it is about a broker's cleaner")
	s := newScene(t)
	patient, spooled := s.cleanedTopic("patient", "86400000"), s.topic("spooled", 1, "cleanup.policy=compact")
	s.class(spooled, "max_compaction_lag: 1ms, delete_retention: 1ms")
	patient.send(keyed("a=1", "gone=1")...)
	spooled.send(keyed("a=1", "gone=1")...)
	s.runOnce().expect(0)

	// The source cleans what no daemon has fetched, but keeps the tombstone.
	patient.send(keyed("a=2", "a=3", "gone")...)
	s.east.awaitRecordsOf(patient, "a", 1)

	// The spool's cleaner passes a tombstone again and again while the target is away.
	s.west.proxy.Down()
	spooled.send(keyed("gone")...)
	d := s.start()
	await(t, func() error {
		spooled.send(keyed("a=2")...)
		return wantEqual("three rounds", slices.ContainsFunc(d.status().Cleaner, func(c status.Cleaning) bool {
			return c.Topic == spooled.name && c.Rounds >= 3
		}), true)
	})
	s.west.proxy.Up()

	d.awaitDelivery(patient, spooled)
	check(t, s.wantSameValues(patient))
	check(t, s.wantSameValues(spooled))
	s.awaitStatus(0)
	s.command("verify").expect(0)
	s.command("prune", "--topic", patient.name, "--json").expect(0, `"pruned": 0`)
}

func TestTheOffsetMapFollowsTheTargetsCleaner(t *testing.T) {
	needsRealKafka(t, "it is about a broker's cleaner")
	const keys = 3000
	s := newScene(t)
	tp := s.cleanedTopic("table", "86400000")
	rng := rand.New(rand.NewPCG(*seed, 0))

	// The source cleans each wave before it is fetched, which leaves irregular gaps.
	wave := func(value int) {
		var records []*kgo.Record
		for key := range keys {
			records = append(records, keyed(fmt.Sprintf("key-%d=%d", key, value))...)
			records = append(records, keyed(slices.Repeat([]string{"gap=1"}, rng.IntN(4))...)...)
		}
		tp.send(records...)
		s.east.awaitRecordsOf(tp, "gap", 1)
	}
	chunks := func() int {
		return len(slices.DeleteFunc(s.west.liveKeys(tp.name), func(key string) bool { return !strings.HasPrefix(key, "1/plan/") }))
	}

	wave(0)
	tp.send(keyed("early=1")...)
	s.runOnce().expect(0)
	oneWave := chunks()
	check(t, wantEqual(fmt.Sprint(oneWave, " chunks are enough to tell"), oneWave >= 8, true))
	for value := 1; value <= 2; value++ {
		wave(value)
		s.runOnce().expect(0)
	}

	d := s.start()
	s.west.awaitRecordsOf(tp, fmt.Sprint("key-", keys-1), 1)
	d.stop(0)
	d = s.start() // which trims at once
	await(t, func() error {
		return wantEqual(fmt.Sprint(chunks(), " chunks are under two waves'"), chunks() < 2*oneWave, true)
	})

	d.awaitDelivery(tp)
	s.verify(tp)
	s.command("verify").expect(0)
	d.Kill()
	s.deleteSpool()
	tp.fill(5)
	s.runOnce().expect(0)
	s.verify(tp)
}
