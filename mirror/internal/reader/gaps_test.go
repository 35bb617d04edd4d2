package reader

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"
	"time"

	"mirrord/internal/vfs/memfs"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/ingest"
	"mirrord/spool"
	"mirrord/spool/batch"
)

var errSourceDown = errors.New("the source is down")

// logFromTen makes a log that begins at offset 10, so that those before are missing.
func logFromTen(t *testing.T) *spool.Log {
	s, err := spool.Open(spool.Options{Dir: "/spool", MaxBytes: 1 << 30, SegmentBytes: 1 << 20, FS: memfs.New()})
	must(t, err)
	log, err := s.Create("", spool.Identity{Source: "east", Topic: "orders"}, 10)
	must(t, err)
	must(t, log.Append(10, encode(t, batch.None, 1, 10, 11)))
	return log
}

// readAll gives the source offsets of the records that a reader has, and why it stopped.
func readAll(r *Reader) (offsets []int64, last Result) {
	buf := newBuffer()
	for {
		read := r.Next(buf.emptied(), roomy)
		if read.Kind != GotBatch && read.Kind != NoRecords {
			return offsets, read
		}
		for _, run := range read.Runs {
			for i := range run.Count {
				offsets = append(offsets, run.Offset+i)
			}
		}
	}
}

func TestPrepareAtAGapThatCannotBeFilled(t *testing.T) {
	lost := logOf(t)
	must(t, lost.Lose(0, 7))

	for name, c := range map[string]struct {
		log    *spool.Log
		source fakeSource
		lostTo int64
		err    error
	}{
		"lost before it was fetched": {log: lost, lostTo: 7},
		"removed from the source":    {log: logFromTen(t), source: fakeSource{refetched: ingest.Refetched{Next: 6, Lost: true}}, lostTo: 6},
		"with the source down":       {log: logFromTen(t), source: fakeSource{err: errSourceDown}, err: errSourceDown},
	} {
		r := New(testOptions(), &c.source, c.log)
		loss, err := r.Prepare(t.Context(), claim.Position{Next: 2})

		if _, unfilled := errors.AsType[*RefetchError](err); !errors.Is(err, c.err) || unfilled != (c.err != nil) {
			t.Errorf("%s: got %v", name, err)
		}
		want := Loss{Incident: claim.Incident{Kind: claim.SourceRemoved, From: 2, To: c.lostTo, Lost: c.lostTo - 2}, Next: c.lostTo}
		if c.err == nil && (loss == nil || *loss != want) {
			t.Errorf("%s: got %+v, want %+v", name, loss, want)
		}
		if !r.Refetches.TryAcquire(1) {
			t.Errorf("%s: a refetch buffer is still held", name)
		}
	}
}

func TestAGapIsRefetchedAndThenTheSpoolGoesOn(t *testing.T) {
	source := &fakeSource{refetched: ingest.Refetched{Batches: encode(t, batch.None, 1, 1, 2, 5), Next: 10}}
	r := New(testOptions(), source, logFromTen(t))

	loss, err := r.Prepare(t.Context(), claim.Position{Next: 2})
	if loss != nil || err != nil {
		t.Fatalf("got %+v, %v", loss, err)
	}
	if r.Refetches.TryAcquire(1) {
		t.Fatal("the refetch buffer is not counted")
	}

	offsets, last := readAll(r)
	if !slices.Equal(offsets, []int64{2, 5, 10, 11}) || last.Kind != CaughtUp || last.Next != 12 {
		t.Errorf("read %v, and then %+v", offsets, last)
	}
	if !r.Refetches.TryAcquire(1) {
		t.Error("the refetch buffer is still held")
	}
}

func TestTheEmptyEndOfARefetchIsPassedOnlyWithNothingInFlight(t *testing.T) {
	r := Direct(testOptions())
	r.Load(ingest.Refetched{Next: 10})
	buf := newBuffer()
	busy := roomy
	busy.InFlight = true

	if read := r.Next(buf.emptied(), busy); read.Kind != AwaitAnswers {
		t.Errorf("with a batch in flight: %+v", read)
	}
	if read := r.Next(buf.emptied(), roomy); read.Kind != NoRecords || read.Next != 10 {
		t.Errorf("with none: %+v", read)
	}
}

func TestPrepareAtTheEndOfALogThatAnotherFollows(t *testing.T) {
	for name, c := range map[string]struct {
		later spool.Identity
		want  claim.Incident
	}{
		"truncated": {
			later: spool.Identity{TopicID: "a", Fork: 1},
			want:  claim.Incident{Kind: claim.SourceTruncated, From: 1, To: 3},
		},
		"created again": {
			later: spool.Identity{TopicID: "b", Abandoned: 8},
			want:  claim.Incident{Kind: claim.SourceRecreated, From: 3, To: 8, Lost: 5},
		},
	} {
		old := generation(t, spool.Identity{TopicID: "a"}, 0, 0, 1, 2)
		later := generation(t, c.later, 0)
		r := New(testOptions(), &fakeSource{logs: []*spool.Log{old, later}}, old)

		if offsets, last := readAll(r); len(offsets) != 3 || last.Kind != AtEndOfLog {
			t.Errorf("%s: read %v, and then %+v", name, offsets, last)
		}
		loss, err := r.Prepare(t.Context(), PositionIn(old, 3))
		want := Loss{Incident: c.want, Next: c.later.Fork, NewLog: later, End: 3}
		if err != nil || loss == nil || *loss != want {
			t.Errorf("%s: got %+v, %v", name, loss, err)
		}
	}
}

func TestOmittedRecordsAreLeftOut(t *testing.T) {
	r := readerOf(logOf(t, encode(t, batch.LZ4, 1, 0, 1, 2, 3), encode(t, batch.None, 1, 4, 5)))
	r.Omit = func(record *batch.Record) bool { return record.Offset == 1 || record.Offset >= 4 }

	offsets, last := readAll(r)
	if !slices.Equal(offsets, []int64{0, 2, 3}) || last.Kind != CaughtUp || last.Next != 6 {
		t.Errorf("read %v, and then %+v", offsets, last)
	}
}

func TestRecordsPastMaxAgeComeOutAsAGap(t *testing.T) {
	now := time.Now()
	var w batch.Workspace
	for offset, age := range []time.Duration{0, 2 * time.Hour, 2 * time.Hour, 0} {
		w.Add(new(batch.NewRecord(int64(offset), now.Add(-age).UnixMilli(), nil, nil)))
	}
	b, err := w.Finish(nil, batch.Compression{}, nil)
	must(t, err)
	r := readerOf(logOf(t, b))
	r.Policy.MaxAge = time.Hour

	offsets, last := readAll(r)
	if !slices.Equal(offsets, []int64{0}) || last.Kind != AtGap {
		t.Fatalf("read %v, and then %+v", offsets, last)
	}
	want := claim.Incident{Kind: claim.Dropped, From: 1, To: 3, Lost: 2}
	if got := LossOf(last.Gap).Incident; got != want {
		t.Errorf("the loss is %+v", got)
	}
}

func TestWhatASkipWouldPassOver(t *testing.T) {
	undecodable := encode(t, batch.None, 1, 0, 1, 2)
	binary.BigEndian.PutUint16(undecodable[21:], uint16(batch.LZ4))
	reseal(undecodable)
	refetched := ingest.Refetched{Batches: encode(t, batch.None, 1, 3, 4), Next: 10}

	for name, c := range map[string]struct {
		log      *spool.Log
		source   fakeSource
		from, to int64
		records  int
	}{
		"one record":                     {log: logOf(t, encode(t, batch.LZ4, 1, 0, 1, 2)), from: 1, to: 2, records: 1},
		"the next record":                {log: logOf(t, encode(t, batch.None, 1, 0, 4, 5)), from: 4, to: 5, records: 1},
		"a batch that cannot be decoded": {log: logOf(t, undecodable), from: 1, to: 3, records: 3},
		"a refetched record":             {log: logFromTen(t), source: fakeSource{refetched: refetched}, from: 3, to: 4, records: 1},
		"a gap that is partly lost":      {log: logFromTen(t), source: fakeSource{refetched: ingest.Refetched{Next: 6, Lost: true}}, from: 1, to: 6},
		"a gap":                          {log: logFromTen(t), source: fakeSource{err: errSourceDown}, from: 1, to: 10},
	} {
		blocker, err := New(testOptions(), &c.source, c.log).BlockerAt(t.Context(), 1)
		must(t, err)

		records := 0
		if blocker.Batch != nil {
			records = blocker.Batch.Count()
		}
		if blocker.From != c.from || blocker.To != c.to || records != c.records {
			t.Errorf("%s: %d records, from %d to %d", name, records, blocker.From, blocker.To)
		}
	}

	if blocker, err := readerOf(logOf(t)).BlockerAt(t.Context(), 0); err == nil {
		t.Errorf("an empty log is blocked by %+v", blocker)
	}
}
