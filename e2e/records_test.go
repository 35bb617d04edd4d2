package e2e

// The copy is the same record.

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mirrord/e2e/internal/broker"
	"mirrord/internal/history"
	"mirrord/internal/status"
)

// codecs is in the order of their numbers on the wire.
var codecs = []struct {
	name  string
	codec kgo.CompressionCodec
}{
	{"none", kgo.NoCompression()}, {"gzip", kgo.GzipCompression()}, {"snappy", kgo.SnappyCompression()},
	{"lz4", kgo.Lz4Compression()}, {"zstd", kgo.ZstdCompression()},
}

// awkward is records with every field in its odd forms, and enough text to compress.
func awkward(tp *topic, partition int32) []*kgo.Record {
	records := tp.records(partition, 200)
	for i, r := range records[:9] {
		forms := [][]byte{nil, {}, {0xff, 0xfe, 0}}
		r.Headers = []kgo.RecordHeader{{Key: "id", Value: r.Value}, {Key: "twice"}, {Key: "twice", Value: []byte{}}, {Key: "", Value: forms[2]}}
		r.Key, r.Value = forms[i%3], forms[i/3]
	}
	records[9].Timestamp = time.Now().Add(-72 * time.Hour)
	return records
}

func TestEveryCodecKeepsEveryField(t *testing.T) {
	s := newScene(t)
	tp := s.topic("fields", int32(len(codecs)))
	for i, c := range codecs {
		producer := s.east.client(kgo.ProducerBatchCompression(c.codec))
		for range 3 { // small batches that wait together, so they are rebuilt as one
			tp.sendWith(producer, awkward(tp, int32(i))[:40]...)
		}
	}
	invoke(t, "run", "--once", "--source", s.east.addrs[0], "--target", s.west.addrs[0], "--whitelist", tp.name,
		"--spool-dir", s.spoolDir(), "--listen", "off").expect(0)
	s.verify(tp)
	for i, c := range codecs {
		for _, b := range s.west.batches(tp.name, int32(i)) {
			check(t, wantEqual(c.name+" attributes", b.Attributes, int16(i)))
		}
	}
}

func TestWellFilledBatchesPassThroughUnchanged(t *testing.T) {
	s := newScene(t)
	tp := s.topic("bytes", int32(len(codecs)))
	for i, c := range codecs {
		producer := s.east.client(kgo.ProducerBatchCompression(c.codec), kgo.ProducerLinger(time.Second))
		tp.sendWith(producer, append(awkward(tp, int32(i)), tp.padded(int32(i), 700, 1000)...)...)
	}
	s.runOnce().expect(0)
	s.verify(tp)
	for i, c := range codecs {
		same := func(a, b kmsg.RecordBatch) bool { return bytes.Equal(a.Records, b.Records) }
		if !slices.EqualFunc(s.east.batches(tp.name, int32(i)), s.west.batches(tp.name, int32(i)), same) {
			t.Errorf("%s batches were encoded again", c.name)
		}
	}
}

func TestPartitionsAreKeptAndASmallerTargetIsGrown(t *testing.T) {
	s := newScene(t)
	tp := s.topic("wide", 6)
	s.west.createTopic(tp.name, 4)
	tp.fill(5)
	tp.send(awkward(tp, 3)...)
	s.runOnce().expect(0, "added partitions")
	s.verify(tp)
}

func TestOnlyCommittedTransactionsArriveAndTranslateExactly(t *testing.T) {
	s := newScene(t)
	tp := s.topic("txn", 1)
	x := tp.transactor()
	x.run(true, 3)
	x.run(false, 2)
	x.run(true, 2)
	s.runOnce().expect(0)
	s.verify(tp)
	s.expectTranslations(tp, map[int64]int64{3: 3, 4: 3, 7: 3, 8: 4, 9: 5, 10: 5})
	translate(s.west, tp.name, 0, []int64{210}, "--json").expect(0, `"target_offset": 5`, `"shortfall": 200`)
}

func TestAnOpenTransactionHoldsTheLaneBackAndSaysSo(t *testing.T) {
	s := newScene(t)
	tp := s.topic("open", 1)
	x := tp.transactor()
	x.run(true, 2)
	d := s.start()
	check(t, x.begin(tp.records(0, 3)))
	d.awaitState(tp, 0, status.Waiting, "open transaction")
	d.Kill() // in the middle of what will be aborted
	check(t, tp.produce(x.client, tp.records(0, 3)))
	x.finish(false)
	d = s.start()
	check(t, x.begin(tp.records(0, 4)))
	d.awaitState(tp, 0, status.Waiting, "open transaction", "from 10 on")
	s.verify(tp)
	x.finish(true)
	d.awaitDelivery(tp)
	d.awaitMetric("0", "mirrord_lag_records")
	d.awaitMetric("0", "mirrord_lag_seconds")
	s.verify(tp)
}

func TestAppendTimeStampsAreKeptAsConsumersSawThem(t *testing.T) {
	s := newScene(t)
	needsRealKafka(t, "embedded brokers do not stamp batches")
	tp := s.topic("stamped", 1, "message.timestamp.type=LogAppendTime")
	records := tp.padded(0, 300, 1000)
	for i, r := range records {
		r.Timestamp = time.Now().Add(-time.Duration(i) * time.Minute)
	}
	tp.send(records...)
	s.runOnce().expect(0)
	check(t, wantEqual("type", s.west.setting(tp.name, "message.timestamp.type"), "CreateTime"))
	judge(t, tp.name, history.Partition{Source: s.east.read(tp.name, 0), Target: s.west.read(tp.name, 0)})
}

func TestBatchesThatTheSourceHasCleaned(t *testing.T) {
	s := newScene(t, "sync_settings: off") // or the target's cleaner would stamp them too
	needsRealKafka(t, "it takes Kafka's cleaner to thin, empty and stamp batches")
	const deleteHorizon = 0x40
	tp := s.topic("cleaned", int32(len(codecs)), "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0")
	s.west.createTopic(tp.name, tp.partitions)
	for i, c := range codecs {
		p, with := int32(i), kgo.ProducerBatchCompression(c.codec)
		tp.sendWith(s.east.client(with), tp.records(p, 10)...) // emptied, but kept for its producer
		producer := s.east.client(with)
		tp.sendWith(producer, tp.records(p, 200)...) // thinned
		dense := tp.padded(p, 200, 1000)
		for j, r := range dense {
			r.Key = fmt.Append(nil, "once-", j)
		}
		dense[5].Value = nil
		tp.sendWith(producer, dense...)
		await(t, func() error {
			roll := tp.records(p, 1)
			roll[0].Key = roll[0].Value
			tp.sendWith(producer, roll...)
			batches := s.east.batches(tp.name, p)
			return wantEqual("empty, thinned and stamped batches", [3]bool{
				slices.ContainsFunc(batches, func(b kmsg.RecordBatch) bool { return b.NumRecords == 0 }),
				slices.ContainsFunc(batches, func(b kmsg.RecordBatch) bool { return b.NumRecords > 0 && b.NumRecords <= b.LastOffsetDelta }),
				slices.ContainsFunc(batches, func(b kmsg.RecordBatch) bool { return b.Attributes&deleteHorizon != 0 }),
			}, [3]bool{true, true, true})
		})
	}
	s.runOnce().expect(0)
	s.verify(tp)
	for p := range tp.partitions {
		for _, b := range s.west.batches(tp.name, p) {
			check(t, wantEqual("delete horizon", b.Attributes&deleteHorizon, 0))
		}
	}
}

func TestABatchThatStraddlesTheLogStartIsTrimmed(t *testing.T) {
	s := newScene(t)
	tp := s.topic("trimmed", 1)
	tp.sendWith(s.east.client(kgo.ProducerBatchCompression(kgo.Lz4Compression())), tp.records(0, 100)...)
	s.east.deleteRecords(tp.name, 0, 37)
	tp.forget(0, 0, 37)
	s.runOnce().expect(0)
	s.verify(tp)
	translate(s.west, tp.name, 0, []int64{36}).expect(3, "older than the offset map")
}

func TestOversizedBatchesAreSplit(t *testing.T) {
	s := newScene(t)
	tp := s.topic("split", int32(len(codecs)))
	s.west.createTopic(tp.name, tp.partitions, "max.message.bytes=50000")
	for i, c := range codecs {
		tp.sendWith(s.east.client(kgo.ProducerBatchCompression(c.codec)), tp.padded(int32(i), 400, 2000)...)
	}
	s.runOnce().expect(0)
	s.verify(tp)
}

func TestOldMessageFormatsAndTheOldestRelease(t *testing.T) {
	needsRealKafka(t, "only Kafka 2.8 stores magic 0 and 1")
	old := ownCluster(t, broker.Options{Release: broker.Oldest})
	s := sceneOn(t, old, newCluster(t, "west"))
	var topics []*topic
	for _, format := range []string{"0.9.0", "0.10.2"} {
		tp := s.topic("v"+format, 4, "message.format.version="+format)
		for i, c := range codecs[:4] {
			records := tp.records(int32(i), 100)
			records[3].Key, records[4].Value = nil, []byte{}
			tp.sendWith(old.client(kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(c.codec)), records...)
			old.deleteRecords(tp.name, int32(i), 2)
			tp.forget(int32(i), 0, 2)
			for j := range tp.committed[int32(i)] {
				if format == "0.9.0" {
					tp.committed[int32(i)][j].Timestamp = -1
				}
			}
		}
		topics = append(topics, tp)
	}
	s.runOnce().expect(0)
	s.verify(topics...)

	back := sceneOn(t, newCluster(t, "east"), old)
	tp := back.topic("to-old", 2)
	for range 3 {
		d := back.start()
		tp.fill(50)
		d.awaitDelivery(tp)
		d.Kill()
	}
	back.verify(tp)
}

func TestARefusedRecordBlocksOnlyItsLaneUntilTheLimitIsRaised(t *testing.T) {
	s := newScene(t)
	tp := s.topic("big", 2, "max.message.bytes=4000000")
	s.west.createTopic(tp.name, 2, "max.message.bytes=1000000")
	producer := s.east.client(kgo.ProducerBatchMaxBytes(4_000_000))
	tp.sendWith(producer, slices.Concat(tp.records(0, 10), tp.padded(0, 1, 2_000_000), tp.records(0, 10))...)
	d := s.start()
	d.awaitState(tp, 0, status.Blocked, "source offset 10", "(2000", "max.message.bytes", "from 1000000")
	d.awaitLog("max.message.bytes is 4000000 on the source and 1000000 on the target")
	tp.send(tp.records(1, 5)...)
	await(t, func() error { return wantEqual("the other partition", s.west.end(tp.name, 1), 5) })
	check(t, wantEqual("records before the refused one", s.west.end(tp.name, 0), 10))
	s.west.configure(tp.name, "max.message.bytes", "4000000")
	d.awaitDelivery(tp)
	s.verify(tp)
	check(t, wantEqual("lines about the blocked lane", strings.Count(d.Output(), "a lane is blocked"), 1))
}

func TestASkippedRecordIsKeptAndRecorded(t *testing.T) {
	s := newScene(t)
	tp := s.topic("skip", 1)
	s.west.createTopic(tp.name, 1, "max.message.bytes=10000")
	tp.send(slices.Concat(tp.records(0, 10), tp.padded(0, 1, 20_000), tp.records(0, 10))...)
	s.runOnce().expect(1, "blocked", "source offset 10")
	d := s.start()
	d.awaitState(tp, 0, status.Blocked)
	skip := []string{"lane", "skip", "--topic", tp.name, "--partition", "0", "--offset"}
	s.command(append(skip, "10", "--dry-run")...).expect(0, "would skip")
	s.command(append(skip, "9")...).expect(1, "offset 10, not 9")
	check(t, wantEqual("records before the skip", len(s.west.read(tp.name, 0)), 10))
	s.command(append(skip, "10")...).expect(0, "done")
	d.awaitDelivery(tp)
	s.command(append(skip, "10")...).expect(0, "nothing to skip")
	d.awaitMetric("1", "mirrord_lost_records_total")
	files, err := filepath.Glob(filepath.Join(s.spoolDir(), "east", "skipped-*"))
	check(t, errors.Join(err, wantEqual("files of skipped records", len(files), 1)))
	text, err := os.ReadFile(files[0])
	check(t, err)
	kept := decode[struct{ Data struct{ Batch []byte } }](t, string(text))
	check(t, wantEqual("the file holds the record", bytes.Contains(kept.Data.Batch, tp.owed(0)[10].Value), true))
	tp.forget(0, 10, 11)
	s.verify(tp)
}

func TestRecordsThatAreSkippedUnaskedCannotFillTheSpool(t *testing.T) {
	const limit = 16 << 20
	s := newScene(t, "on_refusal: skip")
	s.spool = fmt.Sprint("max_bytes: ", limit)
	tp := s.topic("refused", 1)
	s.west.createTopic(tp.name, 1, "max.message.bytes=10000")
	kept := func() []string {
		files, _ := filepath.Glob(filepath.Join(s.spoolDir(), "east", "skipped-*"))
		return files
	}
	refuse := func() {
		from := tp.end(tp.name, 0)
		tp.send(append(tp.padded(0, 5, 100_000), tp.records(0, 1)...)...)
		tp.forget(0, from, from+5)
	}
	d := s.start()
	for round := range 3 {
		refuse()
		d.awaitDelivery(tp)
		check(t, wantEqual("files of 133 kB in a 32nd of the spool", len(kept()), 3))
		d.awaitLog("no longer kept")
		if round == 0 { // they still count after a restart, and no longer once they are gone
			d.Kill()
			d = s.start()
			continue
		}
		for _, file := range kept() {
			check(t, os.Remove(file))
		}
	}
	d.awaitMetric("15", "mirrord_lost_records_total")
	s.verify(tp)
}

func TestATimestampThatTheTargetRefusesIsNeverRewritten(t *testing.T) {
	s := newScene(t)
	needsRealKafka(t, "embedded brokers accept any timestamp")
	tp := s.topic("old", 1, "retention.ms=-1")
	s.west.createTopic(tp.name, 1, "message.timestamp.before.max.ms=3600000", "retention.ms=-1")
	records := tp.records(0, 40)
	records[25].Timestamp = time.Now().Add(-30 * 24 * time.Hour)
	tp.send(records...)
	d := s.start()
	d.awaitState(tp, 0, status.Blocked, "source offset 25", "message.timestamp.before.max.ms")
	s.west.configure(tp.name, "message.timestamp.before.max.ms", "9999999999")
	d.awaitDelivery(tp)
	s.verify(tp)

	s.west.configure(tp.name, "message.timestamp.type", "LogAppendTime")
	d.awaitState(tp, 0, status.Blocked, "message.timestamp.type=CreateTime")
}
