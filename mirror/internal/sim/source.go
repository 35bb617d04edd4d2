package sim

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"time"

	"mirrord/internal/history"
	"mirrord/internal/kafka"
	"mirrord/mirror/internal/ingest"
	"mirrord/spool"
	"mirrord/spool/batch"
)

const (
	keys = 3
	// refusedMark ends the value of a record that the target does not take.
	refusedMark = "!"
)

// record is a record on either side. Its value begins with its source offset.
type record history.Record

func (r record) String() string { return string(r.Value) }

func (r record) refused() bool { return bytes.HasSuffix(r.Value, []byte(refusedMark)) }

func recordsOf(b batch.Batch) []record {
	var all []record
	_ = new(batch.Workspace).Collect(b, func(r *batch.Record) bool { // it is uncompressed, and ours
		key, value, _ := r.KeyValue()
		all = append(all, record{Offset: r.Offset, Timestamp: r.Timestamp, Key: key, Value: value})
		return false
	})
	return all
}

// source is the source partition.
type source struct {
	// committed is every record that it ever had, and batches what it has now.
	committed  []record
	batches    [][]record
	start, end int64
	compacted  map[int64]bool
}

func (w *world) produce() {
	s := w.source
	timestamp := time.Now()
	if w.oldRecords && !w.oneIn(4) {
		timestamp = timestamp.Add(-7 * 24 * time.Hour)
	}

	var records []record
	for range 1 + w.roll(3) {
		if w.gaps && w.oneIn(4) {
			s.end++
		}
		r := record{
			Offset:    s.end,
			Timestamp: timestamp.UnixMilli(),
			Key:       strconv.AppendInt(nil, s.end%keys, 10),
			Value:     strconv.AppendInt(nil, s.end, 10),
		}
		if w.refusedRecords && w.oneIn(8) {
			r.Value = append(r.Value, refusedMark...)
		}
		records = append(records, r)
		s.end++
	}
	s.committed = append(s.committed, records...)
	s.batches = append(s.batches, records)
	w.logf("source takes %v", records)
}

// compact removes a record that a later one replaces, but never a whole batch.
func (s *source) compact(d *dice) {
	if len(s.batches) == 0 {
		return
	}
	at := max(0, len(s.batches)-1-d.roll(4))
	records := s.batches[at]
	first := records[0]
	replaced := slices.ContainsFunc(s.committed, func(r record) bool {
		return r.Offset > first.Offset && bytes.Equal(r.Key, first.Key) && !r.refused()
	})
	if len(records) == 1 || !replaced {
		return
	}

	s.batches[at] = records[1:]
	if s.compacted == nil {
		s.compacted = map[int64]bool{}
	}
	s.compacted[first.Offset] = true
}

// expire removes the oldest batches.
func (s *source) expire(d *dice) {
	for keep := d.roll(4); len(s.batches) > keep; {
		s.start = s.batches[0][len(s.batches[0])-1].Offset + 1
		s.batches = s.batches[1:]
	}
}

// fetch gives the first batch from an offset on, or nil.
func (s *source) fetch(from int64) batch.Batch {
	var builder batch.Workspace
	for _, records := range s.batches {
		for _, r := range records {
			if r.Offset >= from {
				builder.Add(new(batch.NewRecord(r.Offset, r.Timestamp, r.Key, r.Value)))
			}
		}
		if builder.Count() > 0 {
			fetched, _ := builder.Finish(nil, batch.Compression{}, nil) // only a codec can fail
			return fetched
		}
	}
	return nil
}

// spooled is one host's lane.Source: the source partition, and a real spool's log of it.
type spooled struct {
	*source
	log *spool.Log
}

// ingest fetches one batch into the spool, and reports whether there was one.
func (s spooled) ingest() (bool, error) {
	_, end := s.log.Range()
	if end < s.start {
		return true, s.log.Lose(end, s.start)
	}
	fetched := s.fetch(end)
	if fetched == nil {
		return false, nil
	}
	return true, s.log.Append(end, fetched)
}

func (s spooled) Refetch(_ context.Context, _ *spool.Log, from, to int64) (ingest.Refetched, error) {
	if from < s.start {
		return ingest.Refetched{Next: min(to, s.start), Lost: true}, nil
	}
	fetched := s.fetch(from)
	return ingest.Refetched{Batches: fetched, Next: fetched.EndOffset(), Epoch: -1}, nil
}

func (s spooled) View() ingest.View {
	return ingest.View{Start: s.start, Stable: s.end, End: s.end, Seen: time.Now()}
}

// Confirm always agrees, since this source is never truncated.
func (s spooled) Confirm(context.Context, *spool.Log, int64, spool.Epochs) (int64, bool, error) {
	return 0, true, nil
}

func (s spooled) Logs() []*spool.Log                    { return []*spool.Log{s.log} }
func (s spooled) Latest() *spool.Log                    { return s.log }
func (s spooled) After(*spool.Log) *spool.Log           { return nil }
func (s spooled) ListedTopicID() (kafka.TopicID, bool)  { return "", true }
func (s spooled) Contact() ingest.Contact               { return ingest.Contact{Tried: true, Succeeded: true} }
func (s spooled) Arrival(*spool.Log, int64) ingest.Span { return ingest.Span{} }
func (s spooled) Backdate(int64, time.Time)             {}
func (s spooled) Release()                              {}
func (s spooled) Unsubscribe(ingest.Subscriber)         {}
