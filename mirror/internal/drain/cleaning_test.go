package drain

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"mirrord/compaction"
	"mirrord/internal/vfs/memfs"
	"mirrord/spool"
	"mirrord/spool/batch"
)

// update is a source record. An empty key is none, and a nil value a tombstone.
type update struct {
	offset int64
	key    string
	value  []byte
}

// world is a source partition, a spool with its cleaner, and two targets that
// real lanes deliver to.
type world struct {
	t            *rapid.T
	disk         *memfs.FS
	segmentBytes int64
	retained     bool
	log          *spool.Log
	cleaner      *compaction.Cleaner
	bench        *bench
	source       []update
	batches      [][]byte
	lanes        [2]*lane
	targets      [2][]update
}

func (w *world) open() {
	s, err := spool.Open(spool.Options{Dir: "/spool", MaxBytes: 1 << 30, SegmentBytes: w.segmentBytes, FS: w.disk})
	must(w.t, err)
	if logs := s.Logs(); len(logs) > 0 {
		w.log = logs[0]
	} else {
		w.log, err = s.Create("", spool.Identity{Source: "east", Topic: "t", Generation: 1}, 0)
		must(w.t, err)
	}
	w.cleaner = compaction.New(compaction.Options{
		Threads: 1, DedupeBytes: rapid.Int64Range(72, 400).Draw(w.t, "buffer"), ExpansionLimit: 1 << 20, Logger: slog.New(slog.DiscardHandler),
		Candidates: func() []compaction.Candidate {
			return []compaction.Candidate{{Log: w.log, Delivered: w.delivered(), Retained: w.retained}}
		},
	})
	for _, l := range w.lanes {
		l.log, l.reader = w.log, w.log.NewReader()
	}
	w.ingest()
}

func (w *world) delivered() int64 { return min(w.lanes[0].read, w.lanes[1].read) }

func (w *world) ingest() {
	for _, b := range w.batches {
		if _, end := w.log.Range(); batch.Batch(b).BaseOffset() >= end {
			must(w.t, w.log.Append(end, slices.Clone(b)))
		}
	}
}

func (w *world) produce(t *rapid.T) {
	var space batch.Workspace
	for range rapid.IntRange(1, 8).Draw(t, "records") {
		u := update{offset: rapid.Int64Range(0, 2).Draw(t, "gap"), key: rapid.SampledFrom([]string{"", "a", "b", "c", "d", "e", "f"}).Draw(t, "key")}
		if n := len(w.source); n > 0 {
			u.offset += w.source[n-1].offset + 1
		}
		u.value = rapid.SampledFrom([][]byte{nil, {}, fmt.Append(nil, u.offset)}).Draw(t, "value")
		space.Add(new(batch.NewRecord(u.offset, u.offset, map[bool][]byte{true: []byte(u.key)}[u.key != ""], u.value)))
		w.source = append(w.source, u)
	}
	b, err := space.Finish(nil, batch.Compression{Codec: rapid.SampledFrom([]batch.Codec{batch.None, batch.LZ4}).Draw(t, "codec")}, nil)
	must(t, err)
	w.batches = append(w.batches, b)
	w.ingest()
}

// deliver sends one batch to a target, and reports whether there was one.
func (w *world) deliver(target int) bool {
	l := w.lanes[target]
	w.bench.batches, l.limit = w.bench.batches[:0], 200
	_, out := l.prepare(w.bench)
	if l.leaving {
		w.t.Fatalf("the lane stopped at offset %d: %v", l.read, l.trouble)
	} else if out == nil {
		return false
	}
	must(w.t, batch.NewWorkspace(1<<20).Collect(out, func(r *batch.Record) bool {
		key, value, _ := r.KeyValue()
		w.targets[target] = append(w.targets[target], update{r.Timestamp, string(key), slices.Clone(value)})
		return false
	}))
	return true
}

// clean runs a round, during one of whose calls the power fails or the disk errs.
func (w *world) clean(t *rapid.T) {
	at, crash := rapid.IntRange(0, 60).Draw(t, "call"), rapid.Bool().Draw(t, "crash")
	rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	var left *memfs.FS
	w.disk.Intercept(func(string, string) error {
		if at--; at != 0 {
			return nil
		} else if crash {
			left = w.disk.CrashInHook(rng)
			return nil
		}
		return syscall.EIO
	})
	w.cleaner.Step(context.Background())
	w.disk.Intercept(nil)
	w.cleaner.SetPaused(false, nil) // forgets a failure
	if left != nil {
		w.disk = left
		w.open()
	}
}

func finalValues(updates []update) map[string]string {
	values := map[string]string{}
	for _, u := range updates {
		key := cmp.Or(u.key, fmt.Sprint("keyless ", u.offset))
		if values[key] = string(u.value); u.value == nil && u.key != "" {
			delete(values, key)
		}
	}
	return values
}

func (w *world) check(target int) {
	got := w.targets[target]
	if !maps.Equal(finalValues(got), finalValues(w.source)) {
		w.t.Fatalf("target %d ends with %v, and the source with %v", target, finalValues(got), finalValues(w.source))
	}
	rest := w.source
	for seq, u := range got {
		at := slices.IndexFunc(rest, func(s update) bool { return reflect.DeepEqual(s, u) })
		if planned, _ := w.lanes[target].writer.Planned(int64(seq)); at < 0 || planned != u.offset {
			w.t.Fatalf("target %d has %v at %d, mapped from %d: not a subsequence, or not exact", target, u, seq, planned)
		}
		rest = rest[at+1:]
	}
}

func TestCleaningInterleavedWithDeliveryAndCrashes(t *testing.T) {
	b := newBench()
	rapid.Check(t, func(t *rapid.T) {
		w := &world{t: t, disk: memfs.New(), bench: b, segmentBytes: rapid.Int64Range(1, 600).Draw(t, "segment"), retained: rapid.Bool().Draw(t, "retained")}
		w.lanes = [2]*lane{testLane(t, memfs.New(), "/unused"), testLane(t, memfs.New(), "/unused")}
		w.open()
		t.Repeat(map[string]func(*rapid.T){
			"produce": w.produce, "produce more": w.produce, "clean": w.clean, "clean more": w.clean,
			"roll":    func(t *rapid.T) { must(t, w.log.Roll()) },
			"deliver": func(t *rapid.T) { w.deliver(rapid.IntRange(0, 1).Draw(t, "target")) },
			"release": func(t *rapid.T) {
				if !w.retained {
					must(t, w.log.Release(w.delivered(), -1))
				}
			},
		})
		for target := range w.targets {
			for w.deliver(target) {
				continue
			}
			w.check(target)
		}
		if w.retained { // what is kept can seed another target
			w.lanes[0], w.targets[0] = testLane(t, memfs.New(), "/unused"), nil
			for w.lanes[0].log, w.lanes[0].reader = w.log, w.log.NewReader(); w.deliver(0); {
				continue
			}
			w.check(0)
		}
	})
}
