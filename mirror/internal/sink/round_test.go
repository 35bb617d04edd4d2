package sink

import (
	"io"
	"testing"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/lane"
	"mirrord/spool/batch"
)

// roundOf has one lane's offsets below 20, of which a batch from 14 on awaits its answer.
func roundOf(t *testing.T, records int64) (*round, *part) {
	p := &part{Round: lane.Round{Next: 20}}
	var b bucket
	var w batch.Workspace
	for i := range records {
		record := batch.NewRecord(i, 1, nil, nil)
		w.Add(&record)
		b.queue = append(b.queue, keyedRecord{Record: record, part: p, sourceOffset: 14 + i})
	}

	made, err := w.Finish(nil, batch.Compression{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	b.batch = made
	return &round{partitioner: newPartitioner(nil, "orders"), buckets: []bucket{b}}, p
}

func TestWhatAFailedBatchDoesToItsBucket(t *testing.T) {
	for name, c := range map[string]struct {
		records    int64
		err        error
		repeated   bool
		maxRecords int
		next       int64
	}{
		"a lost reply":     {records: 4, err: io.EOF, repeated: true, next: 20},
		"a refused batch":  {records: 4, err: kafka.ErrMessageTooLarge, maxRecords: 2, next: 20},
		"a refused record": {records: 1, err: kafka.ErrMessageTooLarge, next: 14},
	} {
		r, p := roundOf(t, c.records)
		err := r.answered(kafka.Outgoing{Err: c.err})

		b := r.buckets[0]
		if (err != nil) != c.repeated || (b.batch != nil) != c.repeated || b.maxRecords != c.maxRecords {
			t.Errorf("%s: got %v, with a batch of %d bytes and a limit of %d", name, err, len(b.batch), b.maxRecords)
		}
		if p.Next != c.next || (p.Refusal != nil) != (c.next < 20) || p.Records > 0 {
			t.Errorf("%s: the lane's part is %+v", name, p.Round)
		}
		if !r.failing[0] || r.sequences[0] != 0 {
			t.Errorf("%s: failing: %t, at sequence %d", name, r.failing[0], r.sequences[0])
		}
	}
}

func TestRecordsBehindARefusedOneAreNotSent(t *testing.T) {
	r, p := roundOf(t, 4)
	b := &r.buckets[0]
	b.batch = nil
	p.Next = 14

	if err := r.fill(b, 0); err != nil || b.batch != nil || len(b.queue) > 0 {
		t.Errorf("got %v, with a batch of %d bytes and %d records waiting", err, len(b.batch), len(b.queue))
	}
}
