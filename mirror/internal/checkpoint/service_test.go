package checkpoint

import (
	"log/slog"
	"reflect"
	"syscall"
	"testing"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/notice"
	"mirrord/internal/status"
	"mirrord/internal/vfs/memfs"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/lane"
	"mirrord/spool"
)

var (
	orders    = kafka.TopicPartition{Topic: "orders", Partition: 3}
	delivered = lane.Checkpoint{
		Position: claim.Position{Lineage: 1, TopicID: "id", Log: "log", Next: 42, Epochs: spool.Epochs{{Epoch: 5, From: 7}}},
		Placed:   true,
		Filled:   true,
		Lost:     2,
		Repeated: 1,
		Losses:   []status.Loss{{Kind: "source_records_removed", Time: time.Unix(9, 0).UTC(), To: 2, Lost: 2}},
	}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testOptions describes a link whose source is never contacted.
func testOptions(t *testing.T, disk *memfs.FS) Options {
	s, err := spool.Open(spool.Options{Dir: "/spool", MaxBytes: 1 << 30, SegmentBytes: 1 << 20, FS: disk})
	must(t, err)
	log := slog.New(slog.DiscardHandler)

	return Options{
		Spool:      s,
		Source:     ingest.Open(ingest.Options{Cluster: kafka.Options{Name: "east"}, Spool: s, Log: log}),
		TargetName: "west",
		TargetID:   func() string { return "west-id" },
		Lanes:      &lane.Registry{},
		Log:        log,
		Notices:    notice.NewLogger(log),
	}
}

func laneAt(saved lane.Checkpoint, start config.Start) *lane.Lane {
	return lane.New(&lane.Env{}, lane.Spec{From: orders, To: orders, Mirror: &config.Mirror{Start: start}}, saved)
}

func TestACheckpointIsKeptUntilItsLaneIsForgotten(t *testing.T) {
	opt := testOptions(t, memfs.New())
	l := laneAt(delivered, config.Start{})
	opt.Lanes.Add(l)
	Open(opt).Save(t.Context())

	opt.Lanes.Remove(l)
	Open(opt).Save(t.Context())
	s := Open(opt)
	if got := s.Saved(&l.Spec); !reflect.DeepEqual(got, delivered) || s.SavedTargetID() != "west-id" {
		t.Errorf("got %+v for the cluster %q", got, s.SavedTargetID())
	}
	needs, err := Needs(opt.Spool, "east")
	must(t, err)
	if want := []ingest.Need{{Log: "log", TopicID: "id", Next: 42, Epoch: 5}}; !reflect.DeepEqual(needs["west"][orders], want) {
		t.Errorf("the needs are %+v", needs)
	}

	s.Forget(l)
	s.Save(t.Context())
	if got := Open(opt).Saved(&l.Spec); got.Placed || got.Filled {
		t.Errorf("a forgotten lane has %+v", got)
	}
}

func TestTheFileIsWrittenOnlyIfTheSpoolLacksSomething(t *testing.T) {
	disk := memfs.New()
	opt := testOptions(t, disk)
	l := laneAt(lane.Checkpoint{}, config.Start{})
	opt.Lanes.Add(l)
	s := Open(opt)
	s.Save(t.Context())

	calls := 0
	disk.Intercept(func(string, string) error {
		calls++
		return syscall.EIO
	})
	s.Save(t.Context())
	if calls > 0 {
		t.Errorf("an unchanged file cost %d calls", calls)
	}

	l.Place(claim.Position{Next: 8})
	s.Save(t.Context())
	disk.Intercept(nil)
	s.Save(t.Context())
	if got := Open(opt).Saved(&l.Spec); calls == 0 || got.Position.Next != 8 {
		t.Errorf("after %d failed calls the file has %+v", calls, got)
	}
}

func TestWhenALaneWaitsForStart(t *testing.T) {
	latest := config.Start{Latest: true}

	for name, c := range map[string]struct {
		file   string
		start  config.Start
		saved  lane.Checkpoint
		reseed bool
		waits  bool
	}{
		"at the first start":          {start: latest, waits: true},
		"from the earliest record":    {},
		"once it has been placed":     {start: latest, saved: lane.Checkpoint{Placed: true}},
		"in a partition found later":  {start: latest, file: `{"began":true}`},
		"with a file that is damaged": {start: latest, file: `{"began":`},
		"for a reseed":                {start: latest, reseed: true},
		"for MirrorMaker's offsets":   {start: config.Start{MM2: true}, file: `{"began":true}`, waits: true},
	} {
		opt := testOptions(t, memfs.New())
		if c.file != "" {
			must(t, opt.Spool.SaveNote("east", notePrefix+"west", []byte(c.file)))
		}
		s := Open(opt)
		l := laneAt(c.saved, c.start)
		s.Add(l)

		origin, err := s.Origin(l, nil, c.reseed)
		if (err != nil) != c.waits || (origin != nil) != c.saved.Placed {
			t.Errorf("%s: got %+v, %v", name, origin, err)
		}
	}
}
