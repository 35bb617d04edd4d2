package drain

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math"
	"testing"

	"pgregory.net/rapid"

	"mirrord/config"
	"mirrord/internal/memory"
	"mirrord/internal/notice"
	"mirrord/internal/pause"
	"mirrord/internal/vfs"
	"mirrord/internal/vfs/memfs"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/policy"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
	"mirrord/spool/batch"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testLane is a lane on a spool of its own, as a mender would hand it over.
func testLane(t rapid.TB, disk vfs.FS, dir string) *lane {
	s, err := spool.Open(spool.Options{Dir: dir, MaxBytes: math.MaxInt64 >> 16, SegmentBytes: 128 << 20, FS: disk})
	must(t, err)
	log, err := s.Create("", spool.Identity{Source: "east", Topic: "orders"}, 0)
	must(t, err)
	mirror := &config.Mirror{}
	link := &Link{Options: Options{Workspaces: memory.NewWorkspaces(256 << 20)}, paces: map[*config.Mirror]*pause.Pace{mirror: {}}, notices: notice.NewLogger(slog.Default())}
	l := &lane{link: link, mirror: mirror, policy: &policy.Policy{}, source: &ingest.Partition{}, log: log, reader: log.NewReader(), limit: 1 << 20}
	l.writer = new(state.Store).NewWriter(state.Lane{}, state.Claim{})
	l.writer.Start(0, &state.Table{})
	return l
}

func newBench() *bench {
	return &bench{batches: make([]byte, 0, benchBytes/2), scratch: make([]byte, benchBytes/2)}
}

func encode(t rapid.TB, codec batch.Codec, size int, offsets ...int64) []byte {
	var w batch.Workspace
	for _, offset := range offsets {
		w.Add(new(batch.NewRecord(offset, offset, fmt.Append(nil, offset), make([]byte, size))))
	}
	b, err := w.Finish(nil, batch.Compression{Codec: codec}, nil)
	must(t, err)
	return b
}

// Whatever the batches, the limit and the failures, a sequence always carries the
// record that the plan names, and every batch is one that a broker accepts.
func TestASequenceAlwaysMeansTheSameRecord(t *testing.T) {
	b, w := newBench(), batch.NewWorkspace(8<<20)
	rapid.Check(t, func(t *rapid.T) {
		l := testLane(t, memfs.New(), "/spool")
		var offsets []int64
		for next := int64(0); len(offsets) < 150; {
			from := len(offsets)
			for range rapid.IntRange(1, 30).Draw(t, "records") {
				next += rapid.SampledFrom([]int64{1, 1, 1, 1, 1, 1, 1, 3}).Draw(t, "step")
				offsets = append(offsets, next)
			}
			_, end := l.log.Range()
			codec := rapid.SampledFrom([]batch.Codec{batch.None, batch.None, batch.LZ4}).Draw(t, "codec")
			must(t, l.log.Append(end, encode(t, codec, rapid.IntRange(0, 300).Draw(t, "size"), offsets[from:]...)))
		}
		for setbacks := 5; l.sent < int64(len(offsets)); {
			b.batches, b.slow, l.limit = b.batches[:0], rapid.Bool().Draw(t, "slow"), rapid.IntRange(100, 20_000).Draw(t, "limit")
			f, out := l.prepare(b)
			must(t, errors.Join(l.trouble, out.Check()))
			if len(out) > l.limit && f.count > 1 || out.Span() != f.count || int64(out.Sequence()) != f.seq {
				t.Fatalf("batch %+v of %d bytes breaks the limit of %d or is not dense", f, len(out), l.limit)
			}
			records, err := w.Decode(out)
			must(t, err)
			for r := (batch.Record{}); records.Next(&r); {
				key, _, _ := r.KeyValue()
				if planned, _ := l.writer.Planned(f.seq + r.Offset); planned != offsets[f.seq+r.Offset] || string(key) != fmt.Sprint(planned) || r.Timestamp != planned {
					t.Fatalf("sequence %d carries %s and is planned as %d", f.seq+r.Offset, key, planned)
				}
			}
			if setbacks > 0 && rapid.IntRange(0, 5).Draw(t, "setback") == 0 {
				setbacks, l.sent = setbacks-1, rapid.Int64Range(0, l.sent-1).Draw(t, "back to")
				l.read = offsets[l.sent]
			}
		}
	})
}

func TestRecordsThatChangedAfterTheyWereSentEndTheEpoch(t *testing.T) {
	l, cleaned := testLane(t, memfs.New(), "/spool"), testLane(t, memfs.New(), "/spool")
	must(t, errors.Join(l.log.Append(0, encode(t, batch.None, 1, 0, 1, 2)), cleaned.log.Append(0, encode(t, batch.None, 1, 0, 2))))
	l.prepare(newBench())
	l.reader, l.read, l.sent = cleaned.reader, 0, 0
	if _, out := l.prepare(newBench()); out != nil || !errors.Is(l.trouble, errPlanBroken) {
		t.Errorf("sent %d bytes, with trouble %v", len(out), l.trouble)
	}
}

// passThrough gives one batch's way from a fetch's buffer to a request's.
func passThrough(t testing.TB, records int) (step func(), size int) {
	l, b := testLane(t, vfs.OS{}, t.TempDir()), newBench()
	offsets := make([]int64, records)
	for i := range offsets {
		offsets[i] = int64(i)
	}
	fetched := batch.Batch(encode(t, batch.None, 260, offsets...))
	return func() {
		_, end := l.log.Range()
		binary.BigEndian.PutUint64(fetched, uint64(end))
		must(t, errors.Join(fetched.Check(), l.log.Append(end, fetched), l.log.Release(end, -1)))
		b.batches = b.batches[:0]
		if f, _ := l.prepare(b); f.count != int64(records) {
			t.Fatalf("sent %d records", f.count)
		}
	}, len(fetched)
}

func TestPassThroughAllocatesNothingPerRecord(t *testing.T) {
	step, _ := passThrough(t, 1000)
	if allocations := testing.AllocsPerRun(100, step); allocations > 1 {
		t.Errorf("%v allocations for a batch of 1,000 records", allocations)
	}
}

func BenchmarkPassThrough(b *testing.B) {
	for _, records := range []int{500, 3500} {
		b.Run(fmt.Sprint(records, " records a batch"), func(b *testing.B) {
			step, size := passThrough(b, records)
			b.ReportAllocs()
			for b.SetBytes(int64(size)); b.Loop(); {
				step()
			}
		})
	}
}

// Otherwise the lane would go back and forth between its sender and a mender.
func TestAPositionAfterABatchsLastRecordMovesOnToWhatFollows(t *testing.T) {
	l := testLane(t, memfs.New(), "/spool")
	thinned := encode(t, batch.None, 1, 0, 5)
	binary.BigEndian.PutUint32(thinned[23:], 9) // it covers 0 to 9
	binary.BigEndian.PutUint32(thinned[17:], crc32.Checksum(thinned[21:], crc32.MakeTable(crc32.Castagnoli)))
	must(t, errors.Join(l.log.Append(0, thinned), l.log.Lose(10, 20)))
	l.read, l.writer.Position.Next = 6, 6
	if l.prepare(newBench()); !l.leaving || l.writer.Position.Next != 10 {
		t.Errorf("the lane is at %d", l.writer.Position.Next)
	}
}
