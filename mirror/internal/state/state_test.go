package state

import (
	"os"
	"runtime"
	"slices"
	"sort"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/offsetmap"
	"mirrord/spool/batch"
)

var testLane = claim.Lane{Source: "cluster/1", Topic: "orders", Partition: 3, TargetTopic: "east.orders"}

func newTestStore() *Store {
	s := &Store{}
	s.init()
	return s
}

// loopBack reads the store's pending writes, as Sync would.
func (s *Store) loopBack(t rapid.TB) {
	for key, value := range s.pending {
		if err := s.apply(key, value); err != nil {
			t.Fatal(key, err)
		}
	}
	s.pending = nil
}

func (s *Store) currentMap() offsetmap.Map { return s.History(testLane).StoredMap() }

func startStream(c claim.Claim, base int64) *claim.Stream {
	author := claim.NewAuthor(testLane, c)
	author.Start(base, &offsetmap.Table{})
	return claim.NewStream(author)
}

// batchOf makes a batch whose records are recent at the zero time, which these tests live in.
func batchOf(t rapid.TB, records int64) batch.Batch {
	var w batch.Workspace
	for offset := range records {
		w.Add(new(batch.NewRecord(offset, 1, nil, nil)))
	}
	b, err := w.Finish(nil, batch.Compression{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

type pair struct{ source, target int64 }

// land sends a batch from a source offset, and acknowledges it at a target offset.
func land(t rapid.TB, stream *claim.Stream, b batch.Batch, at pair) claim.Clearance {
	run := claim.Run{Offset: at.source, Count: int64(b.Count())}
	flight, clearance := stream.Send(claim.Outgoing{Batch: b, Runs: []claim.Run{run}, Next: run.Offset + run.Count, LeaderEpoch: -1})
	if verdict := stream.Answer(flight, at.target, kafka.OK, time.Time{}); verdict != claim.Acknowledged {
		t.Fatalf("the batch at %+v has the verdict %d", at, verdict)
	}
	return clearance
}

// deliver draws a history of several claims, with gaps on both sides.
func deliver(t *rapid.T, s *Store) (delivered []pair) {
	var prior *claim.Prior
	next := pair{source: rapid.Int64Range(0, 50).Draw(t, "from"), target: rapid.Int64Range(0, 50).Draw(t, "base")}
	gap := rapid.SampledFrom([]int64{0, 0, 0, 1, 2, 200})
	record := batchOf(t, 1)

	for epoch := range int16(rapid.IntRange(1, 4).Draw(t, "claims")) {
		stream := startStream(claim.Claim{
			ID:       claim.ID{Producer: kafka.Producer{ID: 7, Epoch: epoch}},
			From:     next.source,
			Position: claim.Position{Next: next.source},
			Prior:    prior,
			Standing: claim.Standing{Foreign: true}, // which allows gaps on the target
		}, next.target)

		for range rapid.SampledFrom([]int{0, 1, 5, 1500}).Draw(t, "records") {
			next.source += gap.Draw(t, "source gap")
			next.target += gap.Draw(t, "target gap")
			land(t, stream, record, next)
			delivered = append(delivered, next)

			next.source++
			next.target++
			if stream.Settled%97 == 0 {
				s.Save(stream.Author)
			}
		}
		s.Save(stream.Author)
		s.loopBack(t)

		late := offsetmap.Step{Seq: stream.Settled, Offset: stream.Checked}
		prior = &claim.Prior{ID: stream.ID, Settled: stream.Settled, Next: next.source, Late: late}
		next.target++ // the next claim's marker
	}
	return delivered
}

func TestTranslationEqualsALookUpInTheWholeHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newTestStore()
		delivered := deliver(t, s)
		if len(delivered) == 0 {
			return
		}

		last := delivered[len(delivered)-1]
		start := rapid.Int64Range(0, last.target).Draw(t, "the target's log start")
		s.Trim(testLane, start)
		s.loopBack(t)
		m := s.currentMap()

		for range 200 {
			offset := rapid.Int64Range(delivered[0].source, last.source+3).Draw(t, "offset")
			want := last.target + 1
			i := sort.Search(len(delivered), func(i int) bool { return delivered[i].source >= offset })
			if i < len(delivered) {
				want = delivered[i].target
			}

			got, ok := m.Translate(offset)
			right := ok && got.Offset == want
			if want < start {
				// What the target no longer holds may have any answer that is known to be void.
				right = !ok || got.Offset < start
			}
			if !right {
				t.Fatalf("offset %d gives %d (%t), want %d", offset, got.Offset, ok, want)
			}
		}
	})
}

func TestACutVoidsWhatFollowsIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newTestStore()
		delivered := deliver(t, s)
		cut := rapid.Int64Range(0, 3000).Draw(t, "cut")
		kept := slices.DeleteFunc(delivered, func(p pair) bool { return p.target >= cut })

		m := s.currentMap().Before(cut)
		if m.Count() != int64(len(kept)) {
			t.Fatalf("%d records are left, want %d", m.Count(), len(kept))
		}
		if len(kept) > 0 && m.End() != kept[len(kept)-1].target+1 {
			t.Fatalf("the map ends at %d, and its last record is %+v", m.End(), kept[len(kept)-1])
		}
	})
}

func TestAGaplessStreamWritesOnlyItsClaim(t *testing.T) {
	const records = 1 << 16
	s := newTestStore()
	stream := startStream(claim.Claim{From: 100}, 40)
	b := batchOf(t, records)[:batch.HeaderSize] // a stream reads no record

	for seq := int64(0); seq < 1<<33; seq += records {
		if land(t, stream, b, pair{source: 100 + seq, target: 40 + seq}) != claim.SendNow {
			t.Fatalf("sequence %d needed a plan", seq)
		}
	}

	s.Save(stream.Author)
	if len(s.pending) != 1 {
		t.Errorf("wrote %d records", len(s.pending))
	}
}

// The fixture was written by the first release of format 1, and must always be read.
func TestFormatOneIsRead(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format-1.txt")
	if err != nil {
		t.Fatal(err)
	}
	s := newTestStore()
	for line := range strings.Lines(string(fixture)) {
		key, quoted, _ := strings.Cut(strings.TrimSpace(line), " ")
		value, err := strconv.Unquote(quoted)
		if err != nil {
			t.Fatal(err)
		}
		if err := s.apply(key, []byte(value)); err != nil {
			t.Fatal(err)
		}
	}

	for offset, want := range map[int64]int64{10: 0, 13: 3, 20: 3, 22: 7, 23: 9, 25: 11} {
		if got, _ := s.currentMap().Translate(offset); got.Offset != want {
			t.Errorf("offset %d gives %d, want %d", offset, got.Offset, want)
		}
	}
	if incidents := s.History(testLane).Incidents; len(incidents) != 1 {
		t.Errorf("the incidents are %+v, want one", incidents)
	}

	err = s.apply("2/claim/x", []byte("{}"))
	if err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a newer format gave %v", err)
	}
}

func FuzzApply(f *testing.F) {
	f.Add(chunkKey(testLane, claim.Chunk{Table: claim.PlanTable, Chunk: offsetmap.Chunk{FirstSeq: 3}}), []byte{9, 2, 1})
	f.Add(claimKey(testLane, claim.ID{Era: 1}), []byte(`{"started":true,"settled":4,"prior":{"settled":2}}`))

	f.Fuzz(func(t *testing.T, key string, value []byte) {
		s := newTestStore()
		s.Save(startStream(claim.Claim{Settled: 10}, 0).Author)
		s.loopBack(t)

		// Whatever is taken in must be usable without a panic.
		err := s.apply(key, value)
		if err == nil && s.History(testLane).Current() != nil {
			s.currentMap().Translate(5)
			s.Trim(testLane, 3)
		}
	})
}

// The map is counted as a daemon holds it: what was read, and a snapshot in use.
func BenchmarkAMapOfTenMillionGaps(b *testing.B) {
	var before, after runtime.MemStats
	five := batchOf(b, 5)
	for b.Loop() {
		runtime.GC()
		runtime.ReadMemStats(&before)

		s := newTestStore()
		stream := startStream(claim.Claim{}, 0)
		for seq := int64(0); seq < 50e6; seq += 5 {
			land(b, stream, five, pair{source: seq + seq/5, target: seq})
			if seq%50_000 == 0 {
				s.Save(stream.Author)
				s.loopBack(b)
			}
		}
		s.Save(stream.Author)
		s.loopBack(b)
		m := s.currentMap()

		runtime.GC()
		runtime.ReadMemStats(&after)
		if got, _ := m.Translate(6e6); got.Offset != 5e6 || len(s.Lanes()) != 1 {
			b.Fatalf("offset 6,000,000 gives %d", got.Offset)
		}
	}
	b.ReportMetric(float64(after.HeapAlloc-before.HeapAlloc)/(1<<20), "MiB")
}
