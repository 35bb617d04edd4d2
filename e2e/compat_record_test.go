package e2e

// Records the stored data of a release: its spool, and the logs of both clusters.

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mirrord/e2e/internal/broker"
)

const (
	// recordingHost is the host name that `make pin` sets, since claims hold it.
	recordingHost = "release"
	// abortedKey is the key of every record in an aborted transaction.
	abortedKey = "aborted"
	// savedGroup commits on every topic while the release runs.
	savedGroup = "billing"
	// keyedTargetPartitions differs from the source's count.
	keyedTargetPartitions = 3
)

// recording describes a release's stored data.
type recording struct {
	Clusters map[string]broker.Metadata `json:"clusters"`
	// Commits has savedGroup's source offsets, by topic and partition.
	Commits map[string][]int64 `json:"commits"`
}

// storedTopics has a source topic for each kind of lane.
type storedTopics struct {
	plain, transactional, compacted, keyed, promoted *topic
}

// mirrorStored configures the mirror that is recorded, or that goes on from a recording.
// Groups are only saved, so that nothing but a failover commits them on the target.
func (s *scene) mirrorStored(whitelist string, withKeyed bool) {
	groups := "groups: " + savedGroup + ", move_groups: false"
	s.mirrors = []string{s.mirror("east", "west", "whitelist: '"+whitelist+"'", groups)}
	if withKeyed {
		s.mirrors = append(s.mirrors, s.mirror("east", "west", "whitelist: keyed", "partitioning: key", groups))
	}
	s.extra = "classes: [{name: compacted, topics: compacted, max_compaction_lag: 1ms}]"
}

func (s *scene) mirrorAllStored() { s.mirrorStored("plain,transactional,compacted,promoted", true) }

// recorder takes a release through the runs that leave its stored data.
type recorder struct {
	*scene
	storedTopics
	compressing  *kgo.Client
	transactions *transactor
}

func TestRecordStoredData(t *testing.T) {
	if *pinName == "" {
		t.Skip("it runs under `make pin`")
	}
	needsRealKafka(t, "a recording is a real broker's data")
	host, err := os.Hostname()
	check(t, err)
	check(t, wantEqual("the host name, which `make pin` sets", host, recordingHost))

	r := newRecorder(t)
	r.deliverAndKill()
	commits := r.deliverAllAndStop()
	r.command("failover", "--topic", r.promoted.name).expect(0)
	r.native(r.promoted).fill(3)
	r.deliverAndKill()
	r.checkUnaccounted(r.plain)
	r.checkUnaccounted(r.transactional)
	r.spoolAndKill()

	r.save(filepath.Join(releasesDir, *pinName, "stored"), commits)
}

func newRecorder(t *testing.T) *recorder {
	t.Helper()
	// An idle controller would add to its log twice a second.
	quiet := broker.Options{Settings: []string{"metadata.max.idle.interval.ms=0"}}
	r := &recorder{scene: sceneOn(t, ownCluster(t, quiet), ownCluster(t, quiet))}

	// No broker may remove a record, however old the recording gets.
	const century = "3153600000000"
	lasting := []string{"retention.ms=-1", "segment.ms=" + century, "delete.retention.ms=" + century}
	r.plain = r.east.newTopic("plain", 2, lasting...)
	r.transactional = r.east.newTopic("transactional", 1, lasting...)
	r.compacted = r.east.newTopic("compacted", 1, append(lasting, "cleanup.policy=compact")...)
	r.keyed = r.east.newTopic("keyed", 2, lasting...)
	r.promoted = r.east.newTopic("promoted", 1, lasting...)
	r.west.createTopic(r.keyed.name, keyedTargetPartitions, lasting...)

	r.compressing = r.east.client(kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	r.transactions = r.transactional.transactor()
	return r
}

// aged dates records a year back, so that a new recording behaves as an old one will.
func aged(records []*kgo.Record) []*kgo.Record {
	for _, record := range records {
		record.Timestamp = time.Now().AddDate(-1, 0, 0)
	}
	return records
}

// recordsWithOwnKeys makes n records for each partition. No key is in two of them, since
// the order of a key's records is only defined within a partition.
func (tp *topic) recordsWithOwnKeys(n int) []*kgo.Record {
	var all []*kgo.Record
	for partition := range tp.partitions {
		for i, record := range tp.records(partition, n) {
			record.Key = fmt.Appendf(nil, "key-%d-%d", partition, i%7)
			all = append(all, record)
		}
	}
	return all
}

// writeTransactions commits, aborts and commits, which leaves gaps in a lane's plan.
func (r *recorder) writeTransactions() {
	for _, commit := range []bool{true, false, true} {
		records := aged(r.transactional.records(0, 3))
		if !commit {
			for _, record := range records {
				record.Key = []byte(abortedKey)
			}
		}
		check(r.t, r.transactions.begin(records))
		r.transactions.finish(commit)
	}
}

func (r *recorder) writePlain() {
	r.plain.send(aged(r.plain.records(0, 10))...)
	r.plain.sendWith(r.compressing, aged(r.plain.records(1, 10))...)
}

func (r *recorder) writeAll() {
	r.writePlain()
	r.writeTransactions()
	r.keyed.send(aged(r.keyed.recordsWithOwnKeys(10))...)
	r.promoted.send(aged(r.promoted.records(0, 10))...)

	// Compaction leaves gaps inside the batch, and a tombstone.
	changes := r.compacted.records(0, 12)
	for i, key := range "abcbbdeefdgh" {
		changes[i].Key = fmt.Appendf(nil, "%c", key)
	}
	changes[9].Value = nil
	r.compacted.send(aged(changes)...)
}

// deliverAndKill leaves open claims on the plain and transactional lanes. It kills the daemon
// as soon as the last records land, so that the claims do not account for them yet.
func (r *recorder) deliverAndKill() {
	r.mirrorStored("plain,transactional", false)
	d := r.start()
	r.writePlain()
	r.writeTransactions()
	d.awaitDelivery(r.plain, r.transactional)

	r.writeTransactions()
	r.writePlain()
	d.awaitDelivery(r.plain, r.transactional)
	d.Kill()
}

// checkUnaccounted refuses a recording in which the kill came too late, since its successor
// would have nothing to find on the target.
func (r *recorder) checkUnaccounted(tp *topic) {
	type claim struct {
		Checked int64 `json:"checked"`
	}
	var newest claim
	for _, record := range r.west.read("__mirrord_state", 0) {
		if bytes.HasPrefix(record.Key, []byte("1/claim/")) && bytes.Contains(record.Key, []byte("/"+tp.name+"/0/")) {
			newest = decode[claim](r.t, string(record.Value))
		}
	}

	if newest.Checked >= r.west.end(tp.name, 0) {
		r.t.Fatalf("the daemon stored its progress on %s just before the kill; record again", tp.name)
	}
}

// deliverAllAndStop leaves a closed claim on every lane, and gives the commits that were saved.
func (r *recorder) deliverAllAndStop() map[string][]int64 {
	r.mirrorAllStored()
	r.writeAll()

	// The spool is compacted before the target gets it.
	r.west.proxy.Down()
	d := r.start()
	d.awaitCleaned(r.compacted)
	r.west.proxy.Up()
	d.awaitDelivery(r.plain, r.transactional, r.compacted, r.keyed, r.promoted)

	commits := map[string][]int64{
		r.plain.name:         {4, 25}, // before and after a fence's marker
		r.transactional.name: {17},    // an aborted record
		r.compacted.name:     {3},     // a record that compaction removed
		r.keyed.name:         {10, 10},
		r.promoted.name:      {7},
	}
	for name, offsets := range commits {
		for partition, offset := range offsets {
			r.east.commit(savedGroup, name, int32(partition), offset)
		}
	}
	d.awaitSync()
	d.stop(0)
	return commits
}

// spoolAndKill leaves undelivered records in the spool for every lane.
func (r *recorder) spoolAndKill() {
	r.mirrorAllStored()
	r.writeAll()

	r.west.proxy.Down()
	d := r.start()
	d.awaitCleaned(r.compacted)
	for _, tp := range []*topic{r.plain, r.transactional, r.keyed} {
		for partition := range tp.partitions {
			r.awaitSpoolEnd(tp, partition)
		}
	}
	d.Kill()
}

func (r *recorder) awaitSpoolEnd(tp *topic, partition int32) {
	owed := tp.owed(partition)
	last := fmt.Sprint(owed[len(owed)-1].Offset)
	await(r.t, func() error {
		dump := r.command("spool", "dump", "--topic", tp.name, "--partition", fmt.Sprint(partition), "--offset", last, "--records", "--json")
		return wantText(dump.stdout, `"offset":`+last)
	})
}

func (r *recorder) save(dir string, commits map[string][]int64) {
	check(r.t, os.RemoveAll(dir))
	check(r.t, os.Remove(filepath.Join(r.spoolDir(), "control.sock")))
	check(r.t, os.CopyFS(filepath.Join(dir, "spool"), os.DirFS(r.spoolDir())))

	described := recording{Clusters: map[string]broker.Metadata{}, Commits: commits}
	for name, c := range r.clusters {
		described.Clusters[name] = c.metadata()
		check(r.t, c.real.Save(filepath.Join(dir, name)))
	}

	text, err := json.Marshal(described)
	check(r.t, err)
	check(r.t, os.WriteFile(filepath.Join(dir, "recording.json"), append(text, '\n'), 0o600))
	check(r.t, wantNoFileWith(dir, os.TempDir()+"/"))
}

// metadata describes the topics that are not the broker's own.
func (c *cluster) metadata() broker.Metadata {
	c.t.Helper()
	listed, err := c.admin.Metadata(c.t.Context())
	check(c.t, err)
	listed.Topics.FilterInternal()

	metadata := broker.Metadata{ClusterID: listed.Cluster}
	for _, detail := range listed.Topics.Sorted() {
		described, err := c.admin.DescribeTopicConfigs(c.t.Context(), detail.Topic)
		check(c.t, err)

		configs := map[string]string{}
		for _, config := range described[0].Configs {
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
				configs[config.Key] = config.MaybeValue()
			}
		}
		metadata.Topics = append(metadata.Topics, broker.Topic{
			Name:       detail.Topic,
			ID:         detail.ID[:],
			Partitions: int32(len(detail.Partitions)),
			Replicas:   1,
			Configs:    configs,
		})
	}
	return metadata
}

func wantNoFileWith(dir, text string) error {
	return filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}

		content, err := os.ReadFile(name)
		if bytes.Contains(content, []byte(text)) {
			return fmt.Errorf("%s holds %q, which belongs to this machine", name, text)
		}
		return err
	})
}
