package e2e

// The tools that look inside the spool, ours and Kafka's.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mirrord/e2e/internal/broker"
	"mirrord/internal/inspect"
)

func TestSpoolLsDumpAndVerify(t *testing.T) {
	s := newScene(t, "compression: zstd")
	tp := s.topic("inside", 1)
	s.spool = "segment_bytes: 256KiB"
	s.class(tp, "priority: 0")
	s.command("spool", "ls").expect(3, "holds no spool")
	s.west.proxy.Down()
	d := s.start()
	began := time.Now().Add(-time.Hour).Truncate(time.Second)
	for round := range 12 {
		records := tp.padded(0, 100, 1000)
		for i, r := range records {
			r.Timestamp = began.Add(time.Duration(round*100+i) * time.Second)
		}
		records[0].Key = []byte("\x1b[2J")
		tp.send(records...)
		d.awaitMetric(fmt.Sprint(100*round+100), "mirrord_drain_lag_records") // so that no two rounds are merged
	}
	await(t, func() error {
		return wantText(s.command("spool", "ls").expect(0).stdout, "inside", "zstd", "west=1200")
	})
	listed := decode[[]inspect.Listing](t, s.command("spool", "ls", "--json").expect(0).stdout)[0]
	if listed.EndOffset != 1200 || listed.Segments < 3 || *listed.Ratio < 1.1 || listed.Class != "inside" {
		t.Errorf("%+v", listed)
	}

	dump := func(args ...string) outcome {
		return s.command(append([]string{"spool", "dump", "--topic", tp.name}, args...)...)
	}
	dump("--offset", "1150").expect(0, "-1199 records=", "codec=zstd")
	dump("--offset", "700", "--records", "--limit", "1").expect(0, `offset=700 `, `key="\x1b[2J"`)
	line := dump("--time", began.Add(857*time.Second).Format(time.RFC3339), "--records", "--limit", "1", "--json").expect(0).stdout
	check(t, wantEqual("value", string(decode[inspect.Entry](t, line).Record.Value), string(tp.owed(0)[857].Value)))
	dump("--time", "yesterday").expect(2, "--time")
	dump("--partition", "7").expect(1, "no such partition")

	s.command("spool", "verify").expect(0, "0 damaged")
	d.stop(0)
	segments := s.segments(tp, 0)
	for _, name := range []string{segments[1], strings.Replace(segments[0], ".log", ".index", 1), segments[len(segments)-1]} {
		data, err := os.ReadFile(name)
		check(t, err)
		data[len(data)-1] ^= 1
		check(t, os.WriteFile(name, data, 0o600))
		s.command("spool", "verify").expect(1, name+": position", "offsets")
	}
}

func TestTheToolsAreSafeBesideACleanerAndADrain(t *testing.T) {
	s := newScene(t)
	topics, stop := s.traffic()
	s.spool = "segment_bytes: 4KiB"
	s.class(topics[1], "retention: forever, max_compaction_lag: 1ms")
	d := s.start()
	d.awaitProgress(topics)
	for range 8 {
		s.command("spool", "verify").expect(0)
		s.command("spool", "ls").expect(0)
		s.command("spool", "dump", "--topic", topics[1].name, "--records").expect(0)
		d.awaitProgress(topics)
	}
	stop()
	s.finish(d, topics)
}

func TestSpoolEstimate(t *testing.T) {
	s := newScene(t)
	tp := s.topic("sampled", 2)
	s.topic("empty", 1)
	for range 20 {
		tp.fill(23)
	}
	s.command("spool", "estimate").expect(0, "920 records", "no record to sample", "MERGED", "snappy")
	e := decode[[]inspect.Estimate](t, invoke(t, "spool", "estimate", "--source", s.east.addrs[0], "--topic", tp.name, "--json").expect(0).stdout)[0]
	if zstd := e.Codecs[4]; e.CompactionSaves < 0.9 || zstd.Merged.Bytes >= zstd.PerBatch.Bytes || zstd.PerBatch.Bytes >= e.Bytes || e.Codecs[0].PerBatch.Bytes != e.Bytes {
		t.Errorf("%+v", e)
	}
}

func TestKafkaDumpLogReadsOurFiles(t *testing.T) {
	s := newScene(t)
	needsRealKafka(t, "it runs Kafka's own tool")
	tp := s.topic("dumped", 1)
	s.spool = "segment_bytes: 512KiB"
	s.class(tp, "cleanup_policy: compact, max_compaction_lag: 1ms")
	s.west.proxy.Down()
	d := s.start()
	await(t, func() error { return wantText(s.command("cleaner", "pause").stdout, "paused") })
	for round := range 40 {
		records := tp.padded(0, 40, 1000)
		for _, r := range records[round%3*20:] {
			r.Key = r.Value[:16]
		}
		tp.sendWith(s.east.client(kgo.ProducerBatchCompression(codecs[round%len(codecs)].codec)), records...)
	}
	await(t, func() error { return wantText(s.command("spool", "ls", "--json").stdout, `"end_offset": 1600`) })
	// Gaps between offsets are the one thing that the tool remarks on in any compacted log.
	complaint := regexp.MustCompile(`(?i)mismatch|out of order|not found|invalid bytes|isvalid: false|exception|corrupt|error`)
	dumpLog := func(records int) {
		files, _ := filepath.Glob(filepath.Join(s.spoolDir(), "east", tp.name+"-0", "1", "0*"))
		out, err := broker.Current.Tool(t.Context(), "org.apache.kafka.tools.DumpLogSegments", "--deep-iteration", "--files", strings.Join(files, ","))
		check(t, errors.Join(err, wantEqual("complaint", complaint.FindString(out), ""), wantEqual("records", strings.Count(out, "| offset: "), records)))
		check(t, wantEqual("index entries were read", regexp.MustCompile(`(?m)^offset: \d+ position: [1-9]`).MatchString(out) && strings.Contains(out, "\ntimestamp: "), true))
	}
	dumpLog(1600)
	s.command("cleaner", "resume").expect(0)
	d.awaitCleaned(tp)
	dumpLog(14*40 + 13*20 + 23)
}
