package reader

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"
	"pgregory.net/rapid"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/internal/vfs"
	"mirrord/internal/vfs/memfs"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/offsetmap"
	"mirrord/mirror/internal/policy"
	"mirrord/spool"
	"mirrord/spool/batch"
)

var (
	workspaces = memory.NewWorkspaces(256 << 20)
	roomy      = Limits{BatchBytes: 1 << 20, Records: math.MaxInt32, MergeBytes: math.MaxInt32}
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeSource gives the answers that a test has put in it.
type fakeSource struct {
	logs      []*spool.Log
	view      ingest.View
	listed    kafka.TopicID
	refetched ingest.Refetched
	fork      *int64 // nil if the source's log continues every position
	err       error
}

func (s *fakeSource) Logs() []*spool.Log                   { return s.logs }
func (s *fakeSource) View() ingest.View                    { return s.view }
func (s *fakeSource) ListedTopicID() (kafka.TopicID, bool) { return s.listed, s.listed != "" }

func (s *fakeSource) After(log *spool.Log) *spool.Log {
	if i := slices.Index(s.logs, log); i+1 < len(s.logs) {
		return s.logs[i+1]
	}
	return nil
}

func (s *fakeSource) Refetch(context.Context, *spool.Log, int64, int64) (ingest.Refetched, error) {
	return s.refetched, s.err
}

func (s *fakeSource) Confirm(context.Context, *spool.Log, int64, spool.Epochs) (int64, bool, error) {
	if s.fork == nil {
		return 0, true, s.err
	}
	return *s.fork, false, s.err
}

func newLog(t rapid.TB, disk vfs.FS, dir string) *spool.Log {
	s, err := spool.Open(spool.Options{Dir: dir, MaxBytes: math.MaxInt64 >> 16, SegmentBytes: 128 << 20, FS: disk})
	must(t, err)
	log, err := s.Create("", spool.Identity{Source: "east", Topic: "orders"}, 0)
	must(t, err)
	return log
}

// logOf makes a log in memory that holds the given batches.
func logOf(t rapid.TB, batches ...[]byte) *spool.Log {
	log := newLog(t, memfs.New(), "/spool")
	for _, b := range batches {
		_, end := log.Range()
		must(t, log.Append(end, b))
	}
	return log
}

func testOptions() Options {
	return Options{Workspaces: workspaces, Policy: &policy.Policy{}, Mirror: &config.Mirror{}, Refetches: semaphore.NewWeighted(1)}
}

func readerOf(log *spool.Log) *Reader {
	return New(testOptions(), &fakeSource{logs: []*spool.Log{log}}, log)
}

// testBuffer is a Buffer that keeps its memory.
type testBuffer struct {
	Buffer
	memory []byte
}

func newBuffer() *testBuffer { return &testBuffer{memory: make([]byte, BufferBytes)} }

func (b *testBuffer) emptied() *Buffer {
	b.Reset(b.memory)
	return &b.Buffer
}

// encode makes a batch in which each record has its offset as its key and its timestamp.
func encode(t rapid.TB, codec batch.Codec, size int, offsets ...int64) []byte {
	var w batch.Workspace
	for _, offset := range offsets {
		w.Add(new(batch.NewRecord(offset, offset, fmt.Append(nil, offset), make([]byte, size))))
	}
	b, err := w.Finish(nil, batch.Compression{Codec: codec}, nil)
	must(t, err)
	return b
}

// reseal corrects the checksum of a batch that a test has changed.
func reseal(b []byte) {
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
}

// storedStream is a stream with its plan as the state topic would have it.
type storedStream struct {
	*claim.Stream
	plan offsetmap.Table
}

func newStream() *storedStream {
	author := claim.NewAuthor(claim.Lane{}, claim.Claim{})
	author.Start(0, &offsetmap.Table{})
	return &storedStream{Stream: claim.NewStream(author)}
}

// send stores the plan only when the stream asks for that.
func (s *storedStream) send(t rapid.TB, read Result) claim.Flight {
	if read.Kind != GotBatch {
		t.Fatalf("the read gave no batch: %+v", read)
	}

	flight, clearance := s.Send(read.Outgoing)
	if clearance == claim.DoNotSend {
		t.Fatalf("the runs %v contradict the plan", read.Runs)
	}
	if clearance != claim.SendNow {
		for _, c := range s.PlanChanges().Chunks {
			must(t, s.plan.Put(c.Chunk))
		}
	}
	return flight
}

// rewind goes on from a sequence, as if reconciling had found only those before it.
func (s *storedStream) rewind(t rapid.TB, seq int64) {
	stored := &claim.Epoch{Claim: s.Claim, Plan: s.plan}
	found := &claim.Reconciled{Tail: stored.Stored(), End: seq}
	found.Settled = seq
	if _, ok := s.Adopt(stored, found, time.Now()); !ok {
		t.Fatalf("the stream cannot go on from sequence %d", seq)
	}
}

// drawLog gives a log of at least 150 records, with gaps, and their offsets.
func drawLog(t *rapid.T) (*spool.Log, []int64) {
	var batches [][]byte
	var offsets []int64
	for next := int64(0); len(offsets) < 150; {
		from := len(offsets)
		for range rapid.IntRange(1, 30).Draw(t, "records") {
			next += rapid.SampledFrom([]int64{1, 1, 1, 1, 1, 1, 1, 3}).Draw(t, "step")
			offsets = append(offsets, next)
		}
		codec := rapid.SampledFrom([]batch.Codec{batch.None, batch.None, batch.LZ4}).Draw(t, "codec")
		batches = append(batches, encode(t, codec, rapid.IntRange(0, 300).Draw(t, "size"), offsets[from:]...))
	}
	return logOf(t, batches...), offsets
}

// Whatever the batches, the limit and the failures, a sequence always carries the
// record that the plan names, and every batch is one that a broker accepts.
func TestASequenceAlwaysMeansTheSameRecord(t *testing.T) {
	buf := newBuffer()
	w := batch.NewWorkspace(8 << 20)

	rapid.Check(t, func(t *rapid.T) {
		log, offsets := drawLog(t)
		r := readerOf(log)
		stream := newStream()

		for setbacks := 5; stream.NextSequence() < int64(len(offsets)); {
			buf.SlowLink = rapid.Bool().Draw(t, "slow")
			limits := roomy
			limits.BatchBytes = rapid.IntRange(100, 20_000).Draw(t, "limit")
			read := r.Next(buf.emptied(), limits)
			flight := stream.send(t, read)
			stream.Answer(flight, -1, kafka.Classify(context.DeadlineExceeded), time.Now())

			out := read.Batch
			must(t, out.Check())
			if len(out) > limits.BatchBytes && flight.Count > 1 {
				t.Fatalf("batch %+v breaks the limit of %d", flight, limits.BatchBytes)
			}
			if out.Span() != flight.Count || int64(out.Sequence()) != flight.Seq {
				t.Fatalf("batch %+v spans %d offsets from sequence %d", flight, out.Span(), out.Sequence())
			}

			records, err := w.Decode(out)
			must(t, err)
			for record := (batch.Record{}); records.Next(&record); {
				seq := flight.Seq + record.Offset
				planned := stream.plan.At(seq)
				key, _, _ := record.KeyValue()
				if planned != offsets[seq] || string(key) != fmt.Sprint(planned) || record.Timestamp != planned {
					t.Fatalf("sequence %d carries %s and is planned as %d", seq, key, planned)
				}
			}

			if setbacks > 0 && rapid.IntRange(0, 5).Draw(t, "setback") == 0 {
				setbacks--
				seq := rapid.Int64Range(stream.Settled, stream.NextSequence()-1).Draw(t, "back to")
				stream.rewind(t, seq)
				r.MoveTo(offsets[seq])
			}
		}
	})
}

func TestRecordsThatChangedAfterTheyWereSentEndTheEpoch(t *testing.T) {
	whole := readerOf(logOf(t, encode(t, batch.None, 1, 0, 1, 2)))
	cleaned := readerOf(logOf(t, encode(t, batch.None, 1, 0, 2)))
	buf := newBuffer()
	stream := newStream()

	flight := stream.send(t, whole.Next(buf.emptied(), roomy))
	stream.Answer(flight, -1, kafka.Classify(context.DeadlineExceeded), time.Now())
	stream.rewind(t, 0)

	_, clearance := stream.Send(cleaned.Next(buf.emptied(), roomy).Outgoing)
	if clearance != claim.DoNotSend {
		t.Errorf("the clearance is %d", clearance)
	}
	if _, ok := stream.Adopt(&claim.Epoch{}, &claim.Reconciled{}, time.Now()); ok {
		t.Error("the epoch goes on")
	}
}

// passThrough gives one batch's way from a fetch's buffer to its acknowledgement.
func passThrough(t testing.TB, records int) (step func(), size int) {
	log := newLog(t, vfs.OS{}, t.TempDir())
	r := readerOf(log)
	buf := newBuffer()
	stream := newStream()

	offsets := make([]int64, records)
	for i := range offsets {
		offsets[i] = int64(i)
	}
	fetched := batch.Batch(encode(t, batch.None, 260, offsets...))

	step = func() {
		_, end := log.Range()
		binary.BigEndian.PutUint64(fetched, uint64(end))
		must(t, fetched.Check())
		must(t, log.Append(end, fetched))
		must(t, log.Release(end, -1))

		flight := stream.send(t, r.Next(buf.emptied(), roomy))
		verdict := stream.Answer(flight, end, kafka.OK, time.Now())
		if flight.Count != int64(records) || verdict != claim.Acknowledged {
			t.Fatalf("sent %d records, with the verdict %d", flight.Count, verdict)
		}
	}
	return step, len(fetched)
}

func TestPassingABatchThroughAllocatesNothing(t *testing.T) {
	step, _ := passThrough(t, 1000)
	if allocations := testing.AllocsPerRun(100, step); allocations > 0 {
		t.Errorf("%v allocations for a batch of 1,000 records", allocations)
	}
}

func BenchmarkPassThrough(b *testing.B) {
	for _, records := range []int{500, 3500} {
		b.Run(fmt.Sprint(records, " records a batch"), func(b *testing.B) {
			step, size := passThrough(b, records)
			b.ReportAllocs()
			b.SetBytes(int64(size))
			for b.Loop() {
				step()
			}
		})
	}
}

// Otherwise the lane would go back and forth between Delivering and Positioning.
func TestAPositionAfterABatchsLastRecordMovesOnToWhatFollows(t *testing.T) {
	thinned := encode(t, batch.None, 1, 0, 5)
	binary.BigEndian.PutUint32(thinned[23:], 9) // it covers 0 to 9
	reseal(thinned)
	log := logOf(t, thinned)
	must(t, log.Lose(10, 20))

	r := readerOf(log)
	r.MoveTo(6)
	buf := newBuffer()

	if read := r.Next(buf.emptied(), roomy); read.Kind != NoRecords || read.Next != 10 {
		t.Errorf("the rest of the batch gives %+v", read)
	}
	if read := r.Next(buf.emptied(), roomy); read.Kind != AtGap || read.Next != 10 {
		t.Errorf("what follows gives %+v", read)
	}
}
