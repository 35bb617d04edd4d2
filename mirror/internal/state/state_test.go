package state

import (
	"errors"
	"math"
	"os"
	"runtime"
	"slices"
	"sort"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"mirrord/internal/kafka"
)

var testLane = Lane{"cluster/1", "orders", 3, "east.orders"}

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

func (s *Store) currentMap() Map {
	h := s.History(testLane)
	return h.Map(h.Current().Stored())
}

type pair struct{ source, target int64 }

// deliver draws a history of several claims, with gaps on both sides.
func deliver(t *rapid.T, s *Store) (delivered []pair) {
	var prior *Prior
	next := pair{rapid.Int64Range(0, 50).Draw(t, "from"), rapid.Int64Range(0, 50).Draw(t, "base")}
	gap := rapid.SampledFrom([]int64{0, 0, 0, 1, 2, 200})
	for epoch := range int16(rapid.IntRange(1, 4).Draw(t, "claims")) {
		w := s.NewWriter(testLane, Claim{ID: ClaimID{Producer: kafka.Producer{ID: 7, Epoch: epoch}}, From: next.source, Prior: prior})
		w.Start(next.target, &Table{})
		for range rapid.SampledFrom([]int{0, 1, 5, 1500}).Draw(t, "records") {
			next.source, next.target = next.source+gap.Draw(t, "source gap"), next.target+gap.Draw(t, "target gap")
			w.Plan(w.Settled, next.source)
			w.Land(w.Settled, next.target)
			delivered, next = append(delivered, next), pair{next.source + 1, next.target + 1}
			if w.Settled++; w.Settled%97 == 0 {
				w.Save()
			}
		}
		w.Position.Next, w.Checked = next.source, next.target
		w.Save()
		s.loopBack(t)
		prior = &Prior{ID: w.ID, Settled: w.Settled, Next: next.source, Late: Step{w.Settled, w.Checked}}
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
			if i := sort.Search(len(delivered), func(i int) bool { return delivered[i].source >= offset }); i < len(delivered) {
				want = delivered[i].target
			}
			// What the target no longer holds may have any answer that is known to be void.
			if got, ok := m.Translate(offset); want >= start && (!ok || got.Offset != want) || want < start && ok && got.Offset >= start {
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
		if m := s.currentMap().Before(cut); m.Count() != int64(len(kept)) || len(kept) > 0 && m.End() != kept[len(kept)-1].target+1 {
			t.Fatalf("%d records are left, want %d", m.Count(), len(kept))
		}
	})
}

func TestAGaplessStreamWritesOnlyItsClaim(t *testing.T) {
	s := newTestStore()
	w := s.NewWriter(testLane, Claim{From: 100})
	w.Start(40, &Table{})
	for seq := int64(0); seq < 1<<33; seq += 1 << 28 {
		if w.Land(seq, 40+seq); w.Plan(seq, 100+seq) {
			t.Fatalf("sequence %d needed a plan", seq)
		}
	}
	if w.Save(); len(s.pending) != 1 {
		t.Errorf("wrote %d records", len(s.pending))
	}
}

func TestSequencesSurviveTheWiresWrap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		near := rapid.Int64Range(0, 5).Draw(t, "wraps")<<31 + rapid.Int64Range(0, math.MaxInt32).Draw(t, "near")
		seq := max(0, near+rapid.Int64Range(-1e9, 1e9).Draw(t, "distance"))
		if wire := WireSequence(seq); wire < 0 || Unwrap(wire, near) != seq {
			t.Fatalf("%d became %d", seq, Unwrap(wire, near))
		}
	})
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
		if err = errors.Join(err, s.apply(key, []byte(value))); err != nil {
			t.Fatal(err)
		}
	}
	for offset, want := range map[int64]int64{10: 0, 13: 3, 20: 3, 22: 7, 23: 9, 25: 11} {
		if got, _ := s.currentMap().Translate(offset); got.Offset != want {
			t.Errorf("offset %d gives %d, want %d", offset, got.Offset, want)
		}
	}
	if err := s.apply("2/claim/x", []byte("{}")); err == nil || !strings.Contains(err.Error(), "format 2") || len(s.History(testLane).Incidents) != 1 {
		t.Errorf("a newer format gave %v", err)
	}
}

func FuzzApply(f *testing.F) {
	f.Add(claimKey(kindPlan, testLane, ClaimID{})+"/3", []byte{9, 2, 1})
	f.Add(claimKey(kindClaim, testLane, ClaimID{Era: 1}), []byte(`{"started":true,"settled":4,"prior":{"settled":2}}`))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		s := newTestStore()
		w := s.NewWriter(testLane, Claim{Settled: 10})
		w.Start(0, &Table{})
		w.Save()
		s.loopBack(t)
		if s.apply(key, value) == nil && s.History(testLane).Current() != nil {
			s.currentMap().Translate(5)
			s.Trim(testLane, 3)
		}
	})
}

// The map is counted as a daemon holds it: what was read, and a snapshot in use.
func BenchmarkAMapOfTenMillionGaps(b *testing.B) {
	var before, after runtime.MemStats
	for b.Loop() {
		runtime.GC()
		runtime.ReadMemStats(&before)
		s := newTestStore()
		w := s.NewWriter(testLane, Claim{})
		for w.Start(0, &Table{}); w.Settled < 50e6; w.Settled += 5 {
			if w.Plan(w.Settled, w.Settled+w.Settled/5); w.Settled%50_000 == 0 {
				w.Save()
				s.loopBack(b)
			}
		}
		w.Save()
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
