package lane

import (
	"testing"
	"testing/synctest"
	"time"

	"mirrord/internal/vfs/memfs"
	"mirrord/mirror/internal/claim"
	"mirrord/spool"
	"mirrord/spool/batch"
)

func TestOnlyTimeSpentTryingInVainEndsAMovingLanesPatience(t *testing.T) {
	for name, c := range map[string]struct {
		between time.Duration
		step    int64
		givesUp bool
	}{
		"refused again and again": {between: 5 * time.Second, givesUp: true},
		"slowly delivering":       {between: 5 * time.Second, step: 1},
		"kept from the target":    {between: time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			var moving transfer
			began := time.Now()

			gaveUp := false
			for try := int64(0); try < 100 && !gaveUp; try++ {
				gaveUp = moving.stuckAt(try * c.step)
				time.Sleep(c.between)
			}

			if gaveUp != c.givesUp || time.Since(began) < transferPatience {
				t.Errorf("%s: gave up: %t, after %s", name, gaveUp, time.Since(began))
			}
		})
	}
}

func TestWhenASpoolsEndIsReached(t *testing.T) {
	end := SpoolEnd{lineage: 1, next: 50}
	at := func(lineage int, next int64) Checkpoint {
		return Checkpoint{Position: claim.Position{Lineage: lineage, Next: next}, Placed: true}
	}

	for name, c := range map[string]struct {
		end  SpoolEnd
		at   Checkpoint
		want bool
	}{
		"of an empty spool":     {want: true},
		"with no position":      {end: SpoolEnd{next: 1}},
		"just before it":        {end: end, at: at(1, 49)},
		"at it":                 {end: end, at: at(1, 50), want: true},
		"in an earlier lineage": {end: end, at: at(0, 900)},
		"in a later lineage":    {end: end, at: at(2, 0), want: true},
	} {
		if got := c.end.reachedBy(c.at); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

// spooledSource is a source of which only the logs are asked for.
type spooledSource struct {
	Source
	logs []*spool.Log
}

func (s spooledSource) Logs() []*spool.Log { return s.logs }

// logWith makes a log that holds one record, at the given offset.
func logWith(t *testing.T, offset int64) *spool.Log {
	s, err := spool.Open(spool.Options{Dir: "/spool", MaxBytes: 1 << 30, SegmentBytes: 1 << 20, FS: memfs.New()})
	if err != nil {
		t.Fatal(err)
	}
	log, err := s.Create("", spool.Identity{Source: "east", Topic: "orders"}, offset)
	if err != nil {
		t.Fatal(err)
	}

	var w batch.Workspace
	w.Add(new(batch.NewRecord(offset, 1, nil, nil)))
	b, err := w.Finish(nil, batch.Compression{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := log.Append(offset, b); err != nil {
		t.Fatal(err)
	}
	return log
}

func TestWhereASpoolEnds(t *testing.T) {
	logs := []*spool.Log{logWith(t, 99), logWith(t, 4)}
	in := func(log string) Checkpoint {
		return Checkpoint{Position: claim.Position{Lineage: 2, Log: log}, Placed: true}
	}

	for name, c := range map[string]struct {
		logs []*spool.Log
		at   Checkpoint
		want SpoolEnd
	}{
		"with no log":            {at: in("other")},
		"with no position":       {logs: logs, want: SpoolEnd{next: 5}},
		"from the latest log":    {logs: logs, at: in(logs[1].Identity().ID), want: SpoolEnd{lineage: 2, next: 5}},
		"from the one before":    {logs: logs, at: in(logs[0].Identity().ID), want: SpoolEnd{lineage: 3, next: 5}},
		"from a different spool": {logs: logs, at: in("other"), want: SpoolEnd{lineage: 2, next: 5}},
	} {
		l := &Lane{Spec: Spec{Source: spooledSource{logs: c.logs}}}
		if got := l.spoolEnd(c.at); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
