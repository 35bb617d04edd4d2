package reader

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
	"time"

	"pgregory.net/rapid"

	"mirrord/compaction"
	"mirrord/internal/kafka"
	"mirrord/internal/vfs/memfs"
	"mirrord/mirror/internal/claim"
	"mirrord/spool"
	"mirrord/spool/batch"
)

// update is a source record. An empty key is none, and a nil value a tombstone.
type update struct {
	offset int64
	key    string
	value  []byte
}

// target is a target partition, and the reader and the stream that deliver to it.
type target struct {
	reader  *Reader
	stream  *storedStream
	records []update
}

// world is a source partition, a spool with its cleaner, and two targets.
type world struct {
	t            *rapid.T
	disk         *memfs.FS
	segmentBytes int64
	retained     bool
	log          *spool.Log
	cleaner      *compaction.Cleaner
	buffer       *testBuffer
	source       []update
	batches      [][]byte
	targets      [2]*target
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
		Threads:        1,
		DedupeBytes:    rapid.Int64Range(72, 400).Draw(w.t, "buffer"),
		ExpansionLimit: 1 << 20,
		Logger:         slog.New(slog.DiscardHandler),
		Candidates: func() []compaction.Candidate {
			return []compaction.Candidate{{Log: w.log, Delivered: w.delivered(), Retained: w.retained}}
		},
	})

	for _, to := range w.targets {
		to.reader = readerOf(w.log)
		to.reader.MoveTo(to.stream.Position.Next)
	}
	w.ingest()
}

func (w *world) delivered() int64 {
	return min(w.targets[0].stream.Position.Next, w.targets[1].stream.Position.Next)
}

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

		var key []byte
		if u.key != "" {
			key = []byte(u.key)
		}
		space.Add(new(batch.NewRecord(u.offset, u.offset, key, u.value)))
		w.source = append(w.source, u)
	}

	b, err := space.Finish(nil, batch.Compression{Codec: rapid.SampledFrom([]batch.Codec{batch.None, batch.LZ4}).Draw(t, "codec")}, nil)
	must(t, err)
	w.batches = append(w.batches, b)
	w.ingest()
}

// deliver sends one batch to a target, and reports whether there was one.
func (w *world) deliver(to *target) bool {
	limits := roomy
	limits.BatchBytes = 200
	read := to.reader.Next(w.buffer.emptied(), limits)
	for read.Kind == NoRecords || read.Kind == CaughtUp {
		to.stream.PassOver(read.Next, read.LeaderEpoch)
		if read.Kind == CaughtUp {
			return false
		}
		read = to.reader.Next(w.buffer.emptied(), limits)
	}

	flight := to.stream.send(w.t, read)
	verdict := to.stream.Answer(flight, int64(len(to.records)), kafka.OK, time.Now())
	if verdict != claim.Acknowledged {
		w.t.Fatalf("batch %+v has the verdict %d", flight, verdict)
	}

	must(w.t, batch.NewWorkspace(1<<20).Collect(read.Batch, func(r *batch.Record) bool {
		key, value, _ := r.KeyValue()
		to.records = append(to.records, update{offset: r.Timestamp, key: string(key), value: slices.Clone(value)})
		return false
	}))
	return true
}

// clean runs a round, during one of whose calls the power fails or the disk errs.
func (w *world) clean(t *rapid.T) {
	at := rapid.IntRange(0, 60).Draw(t, "call")
	crash := rapid.Bool().Draw(t, "crash")
	rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	var left *memfs.FS
	w.disk.Intercept(func(string, string) error {
		at--
		if at != 0 {
			return nil
		}
		if crash {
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
		values[key] = string(u.value)
		if u.value == nil && u.key != "" {
			delete(values, key)
		}
	}
	return values
}

// finish delivers the rest to a target, and compares that with the source.
func (w *world) finish(to *target) {
	for w.deliver(to) {
		continue
	}
	if !maps.Equal(finalValues(to.records), finalValues(w.source)) {
		w.t.Fatalf("a target ends with %v, and the source with %v", finalValues(to.records), finalValues(w.source))
	}

	rest := w.source
	for seq, u := range to.records {
		at := slices.IndexFunc(rest, func(s update) bool { return reflect.DeepEqual(s, u) })
		planned := to.stream.plan.At(int64(seq))
		if at < 0 || planned != u.offset {
			w.t.Fatalf("a target has %v at %d, mapped from %d: not a subsequence, or not exact", u, seq, planned)
		}
		rest = rest[at+1:]
	}
}

func TestCleaningInterleavedWithDeliveryAndCrashes(t *testing.T) {
	buffer := newBuffer()
	rapid.Check(t, func(t *rapid.T) {
		w := &world{
			t:            t,
			disk:         memfs.New(),
			buffer:       buffer,
			segmentBytes: rapid.Int64Range(1, 600).Draw(t, "segment"),
			retained:     rapid.Bool().Draw(t, "retained"),
			targets:      [2]*target{{stream: newStream()}, {stream: newStream()}},
		}
		w.open()

		t.Repeat(map[string]func(*rapid.T){
			"produce":      w.produce,
			"produce more": w.produce,
			"clean":        w.clean,
			"clean more":   w.clean,
			"roll":         func(t *rapid.T) { must(t, w.log.Roll()) },
			"deliver":      func(t *rapid.T) { w.deliver(w.targets[rapid.IntRange(0, 1).Draw(t, "target")]) },
			"release": func(t *rapid.T) {
				if !w.retained {
					must(t, w.log.Release(w.delivered(), -1))
				}
			},
		})

		for _, to := range w.targets {
			w.finish(to)
		}
		if w.retained { // what is kept can seed another target
			w.finish(&target{reader: readerOf(w.log), stream: newStream()})
		}
	})
}
