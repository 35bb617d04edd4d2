package retention

import (
	"errors"
	"log/slog"
	"math"
	"slices"
	"testing"
	"time"

	"mirrord/compaction"
	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/internal/vfs/memfs"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/policy"
	"mirrord/spool"
	"mirrord/spool/batch"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// position is a subscriber that stands still.
type position ingest.Need

func (position) Wake()               {}
func (position) Recheck()            {}
func (position) Wants() bool         { return true }
func (p position) Need() ingest.Need { return ingest.Need(p) }

func at(log *spool.Log, next int64) position {
	return position{Log: log.Identity().ID, Next: next, Sure: true}
}

const spoolBytes = 1 << 20

func newSpool(t *testing.T) *spool.Spool {
	t.Helper()
	s, err := spool.Open(spool.Options{Dir: "/spool", MaxBytes: spoolBytes, SegmentBytes: spoolBytes, FS: memfs.New()})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// newLog makes a generation of one sealed segment for each list of record ages.
// Every record is a tombstone.
func newLog(t *testing.T, s *spool.Spool, generation int, segments ...[]time.Duration) *spool.Log {
	t.Helper()
	log, err := s.Create("", spool.Identity{Source: "east", Topic: "orders", Generation: generation}, 0)
	must(t, err)

	for _, ages := range segments {
		_, end := log.Range()
		var w batch.Workspace
		for i, age := range ages {
			w.Add(new(batch.NewRecord(end+int64(i), time.Now().Add(-age).UnixMilli(), []byte("key"), nil)))
		}
		data, err := w.Finish(nil, batch.Compression{}, nil)
		must(t, err)
		must(t, log.Append(end, data))
		must(t, log.Roll())
	}
	return log
}

// newService attaches a source, which is never run, to what the spool holds.
func newService(t *testing.T, s *spool.Spool, p policy.Policy, subscribers ...position) *Service {
	t.Helper()
	source := ingest.Open(ingest.Options{
		Cluster:    kafka.Options{Name: "east"},
		Spool:      s,
		Workspaces: memory.NewWorkspaces(64 << 20),
		Log:        slog.New(slog.DiscardHandler),
		Refresh:    time.Minute,
		Policy:     func(string, map[string]string) *policy.Policy { return &p },
		Selects:    func(string) (bool, error) { return true, nil },
	})
	source.Attach(func(p *ingest.Partition) {
		for _, subscriber := range subscribers {
			p.Subscribe(subscriber)
		}
	})
	return New(source, time.Minute)
}

func offsets(t *testing.T, log *spool.Log) []int64 {
	t.Helper()
	var held []int64
	var scanner spool.Scanner
	w := batch.NewWorkspace(1 << 20)
	for _, seg := range log.Segments() {
		if seg.Size == 0 {
			continue
		}
		must(t, scanner.Scan(log, seg, seg.Base, func(b batch.Batch) error {
			records, err := w.Decode(b)
			var r batch.Record
			for records.Next(&r) {
				held = append(held, r.Offset)
			}
			return errors.Join(err, records.Err())
		}))
	}
	return held
}

func TestWhatAPassKeeps(t *testing.T) {
	const h = time.Hour
	all := []int64{0, 1, 2, 3, 4, 5}
	tests := []struct {
		name       string
		class      config.Class
		needs      []int64
		want       []int64
		tombstones int64
	}{
		{name: "no subscriber", want: all},
		{name: "a subscriber that needs everything", needs: []int64{-1, 6}, want: all},
		{name: "only whole segments go", needs: []int64{3}, want: all[2:]},
		{name: "the slowest subscriber counts", needs: []int64{6, 2, 4}, want: all[2:]},
		{name: "a subscriber that needs nothing is ignored", needs: []int64{math.MaxInt64, 4}, want: all[4:]},
		{name: "nobody needs anything", needs: []int64{math.MaxInt64}},
		{name: "retention keeps delivered segments", class: config.Class{Retention: 24 * h}, needs: []int64{6}, want: all},
		{name: "retention ends by the newest record", class: config.Class{Retention: 4 * h}, needs: []int64{6}, want: all[2:]},
		{name: "retention by size", class: config.Class{RetentionBytes: 1}, needs: []int64{6}, want: all[4:]},
		{name: "retention spares undelivered segments", class: config.Class{Retention: h}, needs: []int64{0}, want: all},
		{
			name: "unless the class drops them", class: config.Class{Retention: h, DropUndelivered: true},
			needs: []int64{1}, want: all[4:], tombstones: 3,
		},
		{name: "max_age goes by each record", class: config.Class{MaxAge: 4 * h}, needs: []int64{0}, want: all[3:], tombstones: 3},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			disk := newSpool(t)
			log := newLog(t, disk, 1, []time.Duration{9 * h, 8 * h}, []time.Duration{5 * h, 2 * h}, []time.Duration{0, 0})
			var subscribers []position
			for _, next := range test.needs {
				subscribers = append(subscribers, at(log, next))
			}
			s := newService(t, disk, policy.Policy{Class: test.class}, subscribers...)

			must(t, s.pass(time.Now()))

			if got := offsets(t, log); !slices.Equal(got, test.want) {
				t.Errorf("the log holds %v, want %v", got, test.want)
			}
			if got := s.source.Counts("orders").DroppedTombstones; got != test.tombstones {
				t.Errorf("%d tombstones were reported as dropped, want %d", got, test.tombstones)
			}
		})
	}
}

func TestOnlyAConfirmedPositionMovesTheLogsEnd(t *testing.T) {
	tests := []struct {
		name    string
		sure    bool
		class   config.Class
		wantEnd int64
	}{
		{name: "confirmed", sure: true, wantEnd: 100},
		{name: "unconfirmed", wantEnd: 1},
		{name: "confirmed, but an earlier run's log is retained", sure: true, class: config.Class{Retention: time.Hour}, wantEnd: 1},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			disk := newSpool(t)
			log := newLog(t, disk, 1, []time.Duration{0})
			ahead := at(log, 100)
			ahead.Sure = test.sure

			must(t, newService(t, disk, policy.Policy{Class: test.class}, ahead).pass(time.Now()))

			if _, end := log.Range(); end != test.wantEnd {
				t.Errorf("the log ends at %d, want %d", end, test.wantEnd)
			}
		})
	}
}

func TestAGenerationGoesOnceEverySubscriberHasLeftIt(t *testing.T) {
	for slowest, wantLogs := range []int{2, 1} {
		disk := newSpool(t)
		logs := []*spool.Log{newLog(t, disk, 1, []time.Duration{0}), newLog(t, disk, 2, []time.Duration{0})}
		s := newService(t, disk, policy.Policy{}, at(logs[1], 0), at(logs[slowest], 0))

		must(t, s.pass(time.Now()))

		if len(disk.Logs()) != wantLogs || len(s.partitions[0].Logs()) != wantLogs {
			t.Errorf("with the slowest in log %d: %d logs in the spool and %d in the partition, want %d",
				slowest, len(disk.Logs()), len(s.partitions[0].Logs()), wantLogs)
		}
	}
}

func TestAFullSpoolGivesUpOneRetainedSegmentIfItIsDelivered(t *testing.T) {
	for next, want := range map[int64][]int64{0: {0, 1, 2}, 3: {1, 2}} {
		disk := newSpool(t)
		log := newLog(t, disk, 1, []time.Duration{0}, []time.Duration{0}, []time.Duration{0})
		s := newService(t, disk, policy.Policy{Class: config.Class{Retention: time.Hour}}, at(log, next))

		// Notes count against the limit too.
		must(t, disk.SaveNote("east", "ballast", slices.Repeat([]byte("1"), spoolBytes)))
		if log.Room() != 0 {
			t.Fatal("the spool is not full")
		}
		must(t, s.pass(time.Now()))

		if got := offsets(t, log); !slices.Equal(got, want) {
			t.Errorf("delivered up to %d: the log holds %v, want %v", next, got, want)
		}
	}
}

func TestTheCleanerIsToldWhatIsDeliveredOfEachCompactedLog(t *testing.T) {
	for _, test := range []struct {
		compaction *compaction.Policy
		want       []int64
	}{
		{compaction: nil},
		{compaction: &compaction.Policy{}, want: []int64{math.MaxInt64, 1, 0}},
	} {
		disk := newSpool(t)
		newLog(t, disk, 1)
		middle := newLog(t, disk, 2, []time.Duration{0, 0})
		newLog(t, disk, 3)
		s := newService(t, disk, policy.Policy{Compaction: test.compaction}, at(middle, 1))

		var got []int64
		for _, candidate := range s.Compactable(false) {
			got = append(got, candidate.Delivered)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("delivered %v, want %v", got, test.want)
		}
	}
}
