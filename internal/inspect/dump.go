package inspect

import (
	"cmp"
	"context"
	"errors"
	"time"

	"mirrord/internal/pause"
	"mirrord/spool"
	"mirrord/spool/batch"
)

// Entry is one line of a dump: a batch's header, a record or a gap.
type Entry struct {
	Place
	Batch  *Batch  `json:"batch,omitempty"`
	Record *Record `json:"record,omitempty"`
	Gap    *Gap    `json:"gap,omitempty"`
}

// Batch is a batch's header.
type Batch struct {
	BaseOffset   int64  `json:"base_offset"`
	LastOffset   int64  `json:"last_offset"`
	Records      int    `json:"records"`
	Bytes        int    `json:"bytes"`
	Codec        string `json:"codec"`
	MaxTimestamp int64  `json:"max_timestamp"`
	LeaderEpoch  int32  `json:"leader_epoch"`
	ProducerID   int64  `json:"producer_id"`
}

// Record is a record, valid only during its visit. JSON gives its bytes in base64.
type Record struct {
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Key       []byte   `json:"key"`
	Value     []byte   `json:"value"`
	Headers   []Header `json:"headers"`
}

// Header is a record's header.
type Header struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// Gap is the offsets [From, To), which the log lacks.
type Gap struct {
	From   int64        `json:"from"`
	To     int64        `json:"to"`
	Reason spool.Reason `json:"reason"`
}

// DumpOptions says where a dump starts and what it shows.
type DumpOptions struct {
	Offset  int64
	Time    time.Time
	Records bool
	Limit   int // of entries, or 0
}

// ErrNoLog reports a selection that matches nothing.
var ErrNoLog = errors.New("the spool has no such partition; `mirrord spool ls` lists those it has")

// Dump visits the selected logs' entries, from the first that meets the options on.
func (s *Spool) Dump(ctx context.Context, opt DumpOptions, visit func(Entry) error) error {
	if len(s.selected) == 0 {
		return ErrNoLog
	}
	count := 0
	limited := func(e Entry) error {
		if count++; opt.Limit > 0 && count > opt.Limit {
			return errEnough
		}
		return cmp.Or(ctx.Err(), visit(e))
	}
	for _, l := range s.selected {
		start, _ := l.Range()
		d := dumper{space: s.space, records: opt.Records, next: max(start, opt.Offset), place: placeOf(l), visit: limited}
		if !opt.Time.IsZero() {
			d.next, d.since = l.OffsetAt(opt.Time), new(opt.Time.UnixMilli())
		}
		if err := d.run(ctx, l); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

type dumper struct {
	space   *batch.Workspace
	records bool
	next    int64
	since   *int64 // until the first entry is found
	place   Place
	visit   func(Entry) error
}

func (d *dumper) run(ctx context.Context, l *spool.Log) (err error) {
	var buf []byte
	reader, damagedAt := l.NewReader(), int64(-1)
	for err == nil {
		var gap *spool.Gap
		var damage *spool.Damage
		switch buf, err = reader.Read(d.next, buf, 0); {
		case errors.As(err, &gap):
			d.next, err = gap.To, d.visit(Entry{Place: d.place, Gap: &Gap{gap.From, gap.To, gap.Reason}})
		case errors.As(err, &damage) && damagedAt != d.next:
			// The daemon may have released or rewritten the segment since we looked.
			pause.For(ctx, 500*time.Millisecond)
			if l, err = l.Reload(); l == nil {
				return err
			}
			reader, damagedAt = l.NewReader(), d.next
		case err == nil && len(buf) == 0:
			return nil
		case err == nil:
			reader.Advance(buf)
			err, d.next = d.show(buf), batch.Batch(buf).EndOffset()
		}
	}
	return err
}

func (d *dumper) early(timestamp int64) bool {
	if d.since != nil && timestamp >= *d.since {
		d.since = nil
	}
	return d.since != nil
}

func (d *dumper) show(b batch.Batch) error {
	if !d.records {
		if d.early(b.MaxTimestamp()) {
			return nil
		}
		return d.visit(Entry{Place: d.place, Batch: &Batch{
			b.BaseOffset(), b.EndOffset() - 1, b.Count(), len(b), b.Codec().String(), b.MaxTimestamp(), b.LeaderEpoch(), b.ProducerID(),
		}})
	}
	records, err := d.space.Decode(b)
	for r := (batch.Record{}); err == nil && records.Next(&r); {
		if r.Offset < d.next || d.early(r.Timestamp) {
			continue
		}
		record := Record{Offset: r.Offset, Timestamp: r.Timestamp, Headers: []Header{}}
		record.Key, record.Value, _ = r.KeyValue() // Headers gives the same error
		if err = r.Headers(func(key, value []byte) { record.Headers = append(record.Headers, Header{string(key), value}) }); err == nil {
			err = d.visit(Entry{Place: d.place, Record: &record})
		}
	}
	return cmp.Or(err, records.Err())
}
