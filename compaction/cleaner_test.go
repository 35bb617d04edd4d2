package compaction

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"mirrord/internal/status"
	"mirrord/internal/vfs"
	"mirrord/internal/vfs/memfs"
	"mirrord/spool"
	"mirrord/spool/batch"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is a cleaner over logs that nobody has delivered.
type fixture struct {
	t          testing.TB
	spool      *spool.Spool
	candidates []Candidate
	*Cleaner
}

func newFixture(t testing.TB, disk vfs.FS, dir string, segmentBytes int64) *fixture {
	s, err := spool.Open(spool.Options{Dir: dir, MaxBytes: 1 << 40, SegmentBytes: segmentBytes, FS: disk})
	must(t, err)
	f := &fixture{t: t, spool: s}
	f.Cleaner = New(Options{
		Threads: 1, DedupeBytes: 128 << 20, ExpansionLimit: 1 << 20, Logger: slog.New(slog.DiscardHandler),
		Candidates: func() []Candidate { return f.candidates },
	})
	return f
}

func (f *fixture) newLog(policy Policy) *spool.Log {
	log, err := f.spool.Create("", spool.Identity{Source: "east", Topic: "t", Partition: int32(len(f.candidates)), Generation: 1}, 0)
	must(f.t, err)
	f.candidates = append(f.candidates, Candidate{Log: log, Policy: policy})
	return log
}

// write appends one batch. A record is key=value, a bare key for a tombstone, or
// =value for a record without a key.
func (f *fixture) write(log *spool.Log, age time.Duration, records string) {
	var w batch.Workspace
	_, end := log.Range()
	for i, record := range strings.Fields(records) {
		k, v, hasValue := strings.Cut(record, "=")
		var key, value []byte
		if k != "" {
			key = []byte(k)
		}
		if hasValue {
			value = []byte(v)
		}
		w.Add(new(batch.NewRecord(end+int64(i), time.Now().Add(-age).UnixMilli(), key, value)))
	}
	b, err := w.Finish(nil, batch.Compression{Codec: batch.LZ4}, nil)
	must(f.t, errors.Join(err, log.Append(end, b)))
}

func (f *fixture) seal(log *spool.Log, records string) {
	f.write(log, 0, records)
	must(f.t, log.Roll())
}

func (f *fixture) settle() {
	for f.Step(context.Background()) {
		continue
	}
}

func (f *fixture) expect(log *spool.Log, want string) {
	f.t.Helper()
	var got []string
	w := batch.NewWorkspace(1 << 20)
	for _, seg := range log.Segments() {
		must(f.t, new(spool.Scanner).Scan(log, seg, 0, func(b batch.Batch) error {
			if b.Count() == 0 {
				got = append(got, fmt.Sprint(b.BaseOffset(), "..", b.EndOffset()))
			}
			return w.Collect(b, func(r *batch.Record) bool {
				key, value, _ := r.KeyValue()
				if got = append(got, fmt.Sprintf("%d:%s", r.Offset, key)); value != nil {
					got[len(got)-1] += "=" + string(value)
				}
				return false
			})
		}))
	}
	if strings.Join(got, " ") != want {
		f.t.Errorf("the log holds %q, want %q", strings.Join(got, " "), want)
	}
}

func TestWhatSurvives(t *testing.T) {
	f := newFixture(t, memfs.New(), "/spool", 1<<20)
	log := f.newLog(Policy{})
	f.seal(log, "a=1 b=1 =x =x c=1")
	f.seal(log, "a=2 b c=")
	f.write(log, 0, "a=3 a=4")
	f.settle()
	f.expect(log, "2:=x 3:=x 5:a=2 6:b 7:c= 8:a=3 9:a=4")
	if segments := log.Segments(); len(segments) != 2 || cleanedTo(log) != 8 {
		t.Errorf("%d segments, cleaned to %d", len(segments), cleanedTo(log))
	}
}

func TestATombstoneNeedsEveryTargetAndItsRetention(t *testing.T) {
	for _, c := range []struct {
		delivered int64
		retention time.Duration
		want      string
	}{{1, 0, "1:k 2:e= 3:z=1"}, {3, time.Hour, "1:k 2:e= 3:z=1"}, {3, 0, "2:e= 3:z=1"}} {
		f := newFixture(t, memfs.New(), "/spool", 1<<20)
		log := f.newLog(Policy{DeleteRetention: c.retention})
		f.candidates[0].Delivered, f.candidates[0].Retained = c.delivered, true
		f.seal(log, "k=1 k e=")
		f.settle()
		f.seal(log, "z=1")
		f.settle()
		f.expect(log, c.want)
	}
}

func TestLagsAndTheDirtyRatio(t *testing.T) {
	f := newFixture(t, memfs.New(), "/spool", 1<<20)
	young, calm, overdue := f.newLog(Policy{MinLag: time.Hour}), f.newLog(Policy{MinDirtyRatio: 0.9}), f.newLog(Policy{MinDirtyRatio: 0.9, MaxLag: time.Hour})
	for _, log := range []*spool.Log{young, calm, overdue} {
		f.write(log, 2*time.Hour, "a=1 a=2")
		must(t, log.Roll())
	}
	f.settle()
	f.seal(young, "a=3")
	f.seal(calm, "a=3")
	f.write(overdue, 2*time.Hour, "a=3") // still active
	f.SetPaused(false, nil)              // ends the rest after an overdue round
	f.settle()
	f.expect(young, "1:a=2 2:a=3")
	f.expect(calm, "1:a=2 2:a=3")
	f.expect(overdue, "2:a=3")
}

func TestTheDirtiestGoesFirst(t *testing.T) {
	f := newFixture(t, memfs.New(), "/spool", 1<<20)
	mostlyClean, mostlyDirty := f.newLog(Policy{}), f.newLog(Policy{})
	f.seal(mostlyClean, "a=1 b=2 c=3 d=4 e=5 f=6")
	f.seal(mostlyDirty, "a=1")
	f.settle()
	f.seal(mostlyClean, "a=2")
	f.seal(mostlyDirty, "a=2 b=2 c=3 d=4 e=5 f=6")
	if f.Step(t.Context()); cleanedTo(mostlyDirty) != 7 || cleanedTo(mostlyClean) != 6 {
		t.Errorf("cleaned to %d and %d", cleanedTo(mostlyDirty), cleanedTo(mostlyClean))
	}
}

func TestMoreKeysThanFitTakeMoreRounds(t *testing.T) {
	f := newFixture(t, memfs.New(), "/spool", 1<<20)
	f.opt.DedupeBytes = 4 * entryBytes
	log := f.newLog(Policy{MinDirtyRatio: 0.5})
	f.seal(log, "a=1 b=1 c=1 d=1 e=1 a=2 b=2 c=2 d=2 e=2")
	f.settle()
	if f.expect(log, "5:a=2 6:b=2 7:c=2 8:d=2 9:e=2"); f.Status()[0].Rounds < 3 {
		t.Errorf("it took %d rounds", f.Status()[0].Rounds)
	}
}

func TestTheMapStaysInsideItsBudgetWhileItGrows(t *testing.T) {
	const budget = 32 << 20
	m, keys := newKeyMap(budget), 0
	for ok := true; ok; keys++ {
		_, ok = m.put(fmt.Append(nil, keys), int64(keys))
	}
	if peak := (len(m.slots) + len(m.slots)/growth) * int(unsafe.Sizeof(entry{})); peak > budget || keys < budget/entryBytes*3/4 || !m.has([]byte("0")) {
		t.Errorf("%d keys took %d bytes", keys, peak)
	}
}

func TestAPauseAbortsARoundAndLeavesNothingBehind(t *testing.T) {
	disk := memfs.New()
	f := newFixture(t, disk, "/spool", 1<<20)
	log := f.newLog(Policy{})
	f.seal(log, "a=1 a=2")
	f.limit.Rate = 1 // the round would take minutes
	before, _, _ := disk.Usage()
	var round sync.WaitGroup
	round.Go(func() { f.Step(t.Context()) })
	for f.Status()[0].State != status.CleanerInProgress {
		time.Sleep(time.Millisecond)
	}
	f.SetPaused(true, nil)
	round.Wait()
	later := f.newLog(Policy{})
	if after, _, _ := disk.Usage(); after != before || f.Status()[0].State != status.CleanerPaused {
		t.Errorf("%d bytes became %d, in state %s", before, after, f.Status()[0].State)
	}
	f.seal(later, "a=1 a=2")
	f.limit.Rate = 0
	f.SetPaused(false, func(id spool.Identity) bool { return id.Partition == 0 })
	f.settle()
	f.expect(log, "1:a=2")
	f.expect(later, "0:a=1 1:a=2")
}

func TestALogThatCannotBeCleanedIsReportedAndStaysReadable(t *testing.T) {
	disk := memfs.New()
	f := newFixture(t, disk, "/spool", 1<<20)
	log, other := f.newLog(Policy{}), f.newLog(Policy{})
	f.seal(log, "a=1 a=2")
	f.seal(other, "a=1 a=2")
	disk.Intercept(func(_, name string) error { return map[bool]error{true: syscall.EIO}[strings.Contains(name, "t-0")] })
	f.settle()
	f.expect(log, "0:a=1 1:a=2")
	if f.expect(other, "1:a=2"); !strings.Contains(f.Status()[0].Error, "input/output") {
		t.Errorf("%+v", f.Status()[0])
	}
	disk.Intercept(nil)
	f.SetPaused(false, nil)
	f.settle()
	f.expect(log, "1:a=2")
}

func TestExpiryLeavesStubsThatReadAsGaps(t *testing.T) {
	f := newFixture(t, memfs.New(), "/spool", 1<<20)
	log := f.newLog(Policy{})
	f.write(log, 0, "a=1")
	f.write(log, time.Hour, "b=1 c")
	f.write(log, time.Hour, "d")
	f.seal(log, "e=1")
	e := Expiry{Cutoff: time.Now().Add(-time.Minute).UnixMilli(), Undelivered: 3}
	must(t, e.Rewrite(batch.NewWorkspace(1<<20), log, log.Segments()[0]))
	f.settle()
	f.expect(log, "0:a=1 1..4 4:e=1")
	var gap *spool.Gap
	if _, err := log.NewReader().Peek(2); !errors.As(err, &gap) || *gap != (spool.Gap{From: 2, To: 4, Reason: spool.Dropped}) || e.Tombstones != 1 {
		t.Errorf("%v, with %d tombstones", err, e.Tombstones)
	}
}

// updates fills a log with sealed batches of 1,000 updates to 5,000 keys.
func updates(f *fixture, batches int) *spool.Log {
	log, rng := f.newLog(Policy{}), rand.New(rand.NewPCG(1, 1))
	for range batches {
		var records strings.Builder
		for range 1000 {
			fmt.Fprintf(&records, "key-%d=%0200d ", rng.IntN(5000), rng.Int64())
		}
		f.write(log, 0, records.String())
	}
	must(f.t, log.Roll())
	return log
}

func TestCleaningAllocatesNothingPerRecord(t *testing.T) {
	f := newFixture(t, vfs.OS{}, t.TempDir(), 1<<30)
	updates(f, 200)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f.settle()
	if runtime.ReadMemStats(&after); after.Mallocs-before.Mallocs > 1000 || f.Status()[0].SavedBytes == 0 {
		t.Errorf("%d allocations for 200,000 records", after.Mallocs-before.Mallocs)
	}
}

func TestATombstoneStaysWhileTheSourceCouldSupplyItsValue(t *testing.T) {
	for sourceStart, want := range map[int64]string{0: "1:k 2:z=1", 1: "2:z=1"} {
		f := newFixture(t, memfs.New(), "/spool", 1<<20)
		log := f.newLog(Policy{})
		f.candidates[0] = Candidate{Log: log, Delivered: 9, Retained: true, SourceStart: sourceStart}
		f.seal(log, "k=1")
		f.seal(log, "k")
		must(t, log.Release(1, -1))
		f.settle()
		f.seal(log, "z=1")
		f.settle()
		f.expect(log, want)
	}
}

func TestMergingLeavesSegmentsThatRetentionCanExpire(t *testing.T) {
	for _, limits := range []Candidate{{MergeBytes: 100}, {MergeWindow: time.Millisecond}} {
		f := newFixture(t, memfs.New(), "/spool", 1<<20)
		log := f.newLog(Policy{})
		limits.Log = log
		f.candidates[0] = limits
		f.seal(log, "a=1")
		first := log.Segments()[0].Fetched
		time.Sleep(time.Until(first.Add(2 * time.Millisecond)))
		f.seal(log, "b=1")
		if f.settle(); len(log.Segments()) != 3 || !log.Segments()[0].Fetched.Equal(first) {
			t.Errorf("%+v", log.Segments())
		}
	}
}

func TestOverdueRecordsThatKeepArrivingDoNotKeepTheCleanerBusy(t *testing.T) {
	f := newFixture(t, memfs.New(), "/spool", 1<<20)
	log, began := f.newLog(Policy{MinDirtyRatio: 0.99, MaxLag: time.Minute}), time.Now()
	for range 50 {
		f.write(log, time.Hour, "a=1")
		f.settle()
	}
	if rounds := f.Status()[0].Rounds; rounds < 1 || rounds > 1+int64(time.Since(began)/(lookEvery/2)) {
		t.Errorf("%d rounds in %s", rounds, time.Since(began))
	}
}
