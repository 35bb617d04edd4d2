package e2e

// This build goes on from the spool and the state topic that a release left.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"mirrord/e2e/internal/broker"
	"mirrord/internal/history"
	"mirrord/internal/status"
)

// upgrade is a scene on the clusters and the spool of a recording.
type upgrade struct {
	*scene
	storedTopics
	recording recording
	// promotedRecords is all that the promoted topic holds on the target. It must not change.
	promotedRecords []history.Record
}

func TestCompatStoredData(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, dir string) {
		u := restore(t, filepath.Join(dir, "stored"))
		u.command("spool", "verify").expect(0)
		u.verifyWhatTheReleaseDelivered()

		// With the source out of reach, records can only come from the stored spool.
		u.east.proxy.Down()
		d := u.start()
		u.verifyDelivery(d)

		// Neither cluster has a committed offset yet, so only the state topic knows of the group.
		saved := u.command("offsets", "translate", "--group", savedGroup, "--json").expect(0).stdout
		u.restoreCommits()
		u.east.proxy.Up()
		u.writeMore()
		u.verifyDelivery(d)
		d.awaitSync()
		u.command("verify", "--topic", u.transactional.name).expect(0)

		// The exit code would be 1 if the run had recorded a loss or a repeat.
		d.stop(0)
		u.verifyFailover(decode[status.Group](t, saved))
	})
}

func restore(t *testing.T, dir string) *upgrade {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "recording.json"))
	check(t, err)
	u := &upgrade{recording: decode[recording](t, string(text))}

	east := restoreCluster(t, filepath.Join(dir, "east"), u.recording.Clusters["east"])
	west := restoreCluster(t, filepath.Join(dir, "west"), u.recording.Clusters["west"])
	u.scene = sceneOn(t, east, west)
	u.mirrorAllStored()
	check(t, os.CopyFS(u.spoolDir(), os.DirFS(filepath.Join(dir, "spool"))))

	u.plain = u.restoreTopic("plain")
	u.transactional = u.restoreTopic("transactional")
	u.compacted = u.restoreTopic("compacted")
	u.keyed = u.restoreTopic("keyed")
	u.promoted = u.restoreTopic("promoted")
	u.promotedRecords = west.read(u.promoted.name, 0)
	return u
}

// restoreCluster starts a broker on saved logs. No id is rewritten, there or in the spool.
func restoreCluster(t *testing.T, saved string, metadata broker.Metadata) *cluster {
	t.Helper()
	if *realKafka {
		return ownCluster(t, broker.Options{Saved: saved})
	}

	fake, err := broker.StartEmbedded(saved, metadata, t.TempDir())
	check(t, err)
	t.Cleanup(fake.Close)
	return connect(t, fake.ListenAddrs())
}

// restoreTopic reads what a source topic holds, all of which the mirror owes but the aborted records.
func (u *upgrade) restoreTopic(name string) *topic {
	u.t.Helper()
	topics := u.recording.Clusters["east"].Topics
	described := topics[slices.IndexFunc(topics, func(tp broker.Topic) bool { return tp.Name == name })]
	tp := &topic{
		cluster:    u.east,
		name:       name,
		partitions: described.Partitions,
		compacted:  described.Configs["cleanup.policy"] == "compact",
		producer:   u.east.client(),
		committed:  map[int32][]history.Record{},
	}
	tp.serial.Store(1000) // past the recorded ones

	for partition := range tp.partitions {
		all := u.east.read(name, partition)
		tp.committed[partition] = slices.DeleteFunc(all, func(r history.Record) bool { return string(r.Key) == abortedKey })
	}
	return tp
}

// mapped gives the topics that have an exact offset map and go on being mirrored.
func (u *upgrade) mapped() []*topic { return []*topic{u.plain, u.transactional, u.compacted} }

// verifyWhatTheReleaseDelivered translates every source offset from the release's state alone.
func (u *upgrade) verifyWhatTheReleaseDelivered() {
	u.t.Helper()
	for _, tp := range u.mapped() {
		for partition := range tp.partitions {
			u.verifyPartlyDelivered(tp, partition, u.west.read(tp.name, partition))
		}
	}

	native := func(r history.Record) bool { return indexOf(u.promoted.owed(0), r) < 0 }
	u.verifyPartlyDelivered(u.promoted, 0, slices.DeleteFunc(slices.Clone(u.promotedRecords), native))
}

func (u *upgrade) verifyPartlyDelivered(tp *topic, partition int32, delivered []history.Record) {
	u.t.Helper()
	name := fmt.Sprintf("%s-%d", tp.name, partition)
	owed := tp.owed(partition)
	count := indexOf(owed, delivered[len(delivered)-1]) + 1
	check(u.t, wantEqual("the recording has undelivered records of "+name, count < len(owed), true))

	judge(u.t, name, history.Partition{
		Source:       owed[:count],
		Target:       delivered,
		Compacted:    tp.compacted,
		Translations: translateAll(u.west, tp, partition, tp.name),
	})
}

// indexOf finds a record by its content, or gives -1.
func indexOf(records []history.Record, want history.Record) int {
	return slices.IndexFunc(records, func(r history.Record) bool {
		return r.Timestamp == want.Timestamp && slices.Equal(r.Key, want.Key) && slices.Equal(r.Value, want.Value)
	})
}

// verifyDelivery checks that the target has all that the source holds, once, but for the promoted topic.
func (u *upgrade) verifyDelivery(d *running) {
	u.t.Helper()
	for _, tp := range append(u.mapped(), u.keyed) {
		for partition := range tp.partitions {
			// awaitDelivery asks for a lag of zero, and the lag is unknown while the source is down.
			owed := tp.owed(partition)
			d.awaitLane(tp, partition, func(l status.Lane) error {
				return wantEqual("delivered", l.NextOffset != nil && *l.NextOffset > owed[len(owed)-1].Offset, true)
			})
		}
	}
	u.verify(u.mapped()...)
	check(u.t, wantEqual("repeats among the keyed records", u.verifyByKey(u.keyed, keyedTargetPartitions), 0))

	d.awaitState(u.promoted, 0, status.Promoted)
	check(u.t, wantEqual("records of the promoted topic", len(u.west.read(u.promoted.name, 0)), len(u.promotedRecords)))
}

func (u *upgrade) writeMore() {
	for _, tp := range []*topic{u.promoted, u.plain, u.compacted} {
		tp.fill(30)
	}
	u.keyed.send(u.keyed.recordsWithOwnKeys(30)...)

	transactions := u.transactional.transactor()
	transactions.run(false, 2)
	transactions.run(true, 5)
}

// restoreCommits gives the source what the recording leaves out, or the group would count as deleted.
func (u *upgrade) restoreCommits() {
	for name, offsets := range u.recording.Commits {
		for partition, offset := range offsets {
			u.east.commit(savedGroup, name, int32(partition), offset)
		}
	}
}

// verifyFailover checks that a failover puts the group where the release's state did, and that this is right.
func (u *upgrade) verifyFailover(saved status.Group) {
	u.t.Helper()
	u.east.proxy.Down()
	u.command("failover", "--no-wait").expect(0)
	moved, err := u.west.admin.FetchOffsets(u.t.Context(), savedGroup)
	check(u.t, err)

	unread := func(tp *topic, partition int32) []history.Record {
		commit, found := moved.Lookup(tp.name, partition)
		check(u.t, wantEqual(fmt.Sprintf("the group has a commit on %s-%d", tp.name, partition), found, true))
		wasSaved := slices.ContainsFunc(saved.Commits, func(c status.Commit) bool {
			return c.TargetTopic == tp.name && c.Partition == partition && c.TargetOffset != nil && *c.TargetOffset == commit.At
		})
		check(u.t, wantEqual(fmt.Sprintf("the release's state gave the commit on %s-%d", tp.name, partition), wasSaved, true))
		return recordsFrom(u.west.read(tp.name, partition), commit.At)
	}

	for _, tp := range append(u.mapped(), u.promoted) {
		for partition := range tp.partitions {
			// The next record is the first of those owed that compaction has left.
			onTarget := u.west.read(tp.name, partition)
			owed := u.owedToTheGroup(tp, partition)
			want := slices.IndexFunc(onTarget, func(r history.Record) bool { return indexOf(owed, r) >= 0 })
			got := len(onTarget) - len(unread(tp, partition))
			check(u.t, wantEqual(fmt.Sprintf("records behind the group on %s-%d", tp.name, partition), got, want))
		}
	}

	// The commits on the keyed topic lie on a mark, so even there the group reads nothing again.
	var readable []history.Record
	for partition := range int32(keyedTargetPartitions) {
		readable = append(readable, unread(u.keyed, partition)...)
	}
	owed := slices.Concat(u.owedToTheGroup(u.keyed, 0), u.owedToTheGroup(u.keyed, 1))
	for _, r := range owed {
		check(u.t, wantEqual(fmt.Sprintf("the group reads %q", r.Value), indexOf(readable, r) >= 0, true))
	}
	check(u.t, wantEqual("keyed records that the group reads", len(readable), len(owed)))
}

func (u *upgrade) owedToTheGroup(tp *topic, partition int32) []history.Record {
	return recordsFrom(tp.owed(partition), u.recording.Commits[tp.name][partition])
}

func recordsFrom(records []history.Record, offset int64) []history.Record {
	return slices.DeleteFunc(records, func(r history.Record) bool { return r.Offset < offset })
}
