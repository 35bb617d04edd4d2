package drain

// How a lane turns what it reads into the next batch to send.

import (
	"errors"
	"fmt"
	"math"

	"mirrord/compaction"
	"mirrord/internal/control"
	"mirrord/internal/status"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
	"mirrord/spool/batch"
)

const (
	// mergedBytes is the most that merging aims for, and plainBytes the most
	// that one rebuilt batch holds before compression.
	mergedBytes = 1000 << 10
	plainBytes  = 2 << 20
	// cachedBytes is enough where round trips are short, and stays in the processor's cache.
	cachedBytes = 256 << 10
	// A compressed batch is merged only if it is tiny or the link is slow, since
	// that means compressing it again. An uncompressed one costs just a copy.
	tinyBytes  = 2 << 10
	smallBytes = 128 << 10
	// recordOverhead is the most that a record's length and deltas take.
	recordOverhead = 21
)

// errPlanBroken reports that the spool no longer gives the records that were
// sent under the unsettled sequences, so those sequences cannot be used again.
var errPlanBroken = errors.New("records that were already sent have changed in the spool")

// run is consecutive source offsets.
type run struct{ offset, count int64 }

// bench is the memory in which one request is put together.
type bench struct {
	batches []byte // the request's batches so far
	scratch []byte
	runs    []run // of the batch being prepared
	slow    bool  // round trips cost more than merging
	planned bool  // the state topic must be flushed before the request is sent
}

// flight is a batch that has been sent.
type flight struct {
	lane        *lane
	seq, count  int64
	first, next int64 // source offsets
	bytes       int
	maxTime     int64
}

// prepare makes the lane's next batch, if it has one. It may also decide that
// the lane must leave.
func (l *lane) prepare(b *bench) (f flight, out batch.Batch) {
	for out == nil && !l.leaving {
		from, header := l.peek()
		if header == nil {
			return f, nil
		}
		epoch := header.LeaderEpoch()
		var err error
		b.runs = b.runs[:0]
		if out, err = l.build(b, from, header); err == nil && out != nil {
			err = l.plan(b, epoch)
		} else if err == nil && l.flights == 0 {
			l.passOver(l.read, epoch) // the end of a batch whose last records were compacted away
		}
		if err != nil {
			l.cannotRead(err)
			return f, nil
		}
	}
	if out == nil {
		return f, nil
	}
	f = flight{l, l.sent, int64(out.Count()), b.runs[0].offset, l.read, len(out), out.MaxTimestamp()}
	out.Stamp(l.writer.ID.Producer.ID, l.writer.ID.Producer.Epoch, state.WireSequence(l.sent))
	l.sent += f.count
	return f, out
}

// peek gives the next batch's header, or notes that there is none.
func (l *lane) peek() (batches, batch.Batch) {
	if l.stash != nil {
		if header, _ := l.stash.Peek(l.read); header != nil {
			return l.stash, header
		}
		if l.flights > 0 {
			return nil, nil
		}
		l.read = max(l.read, l.stash.end)
		l.passOver(l.read, l.stash.epoch)
		l.dropStash()
	}
	over := l.source.After(l.log) != nil // asked first: nothing is appended once it holds
	header, err := l.reader.Peek(l.read)
	switch {
	case err != nil:
		l.cannotRead(err)
	case header != nil:
		return l.reader, header
	case over:
		l.leaving = true
	case l.flights == 0:
		l.read = max(l.read, l.reader.End())
		l.passOver(l.read, l.log.Epochs().At(l.read-1))
		l.flowing()
	}
	return nil, nil
}

func (l *lane) cannotRead(err error) {
	l.leaving = true
	var gap *spool.Gap
	switch {
	case errors.As(err, &gap):
		if gap.Reason == spool.Dropped {
			l.dropped, l.droppedAt = gap, l.sent
		}
	case errors.Is(err, errPlanBroken):
		l.trouble = err
		l.recalled.Store(true)
	case errors.Is(err, batch.ErrTooLarge), errors.Is(err, batch.ErrCorrupt):
		l.trouble = &obstacle{state: status.Blocked, awaits: control.Skip, cause: fmt.Errorf("the batch at offset %d cannot be rebuilt for the target: %w", l.read, err),
			remedy: "mend the cause, or run `mirrord lane skip` to go on without it"}
	default:
		l.trouble = &obstacle{state: status.Retrying, cause: fmt.Errorf("read the spool: %w", err), remedy: "check the spool's disk"}
	}
}

// maxRecords is how many records the next batch may hold.
func (l *lane) maxRecords() int {
	if l.sent < l.narrowUntil {
		return l.narrowTo
	}
	return math.MaxInt32
}

// passes reports whether the target would store a batch, merely stamped, as
// the source's consumers saw it.
func (l *lane) passes(header batch.Batch) bool {
	// A header does not show a batch's oldest record, which max_age asks about.
	if l.policy.MaxAge > 0 || l.compression(header.Codec()).Codec != header.Codec() {
		return false
	}
	return header.BaseOffset() >= l.read && header.Span() == int64(header.Count()) && !header.AppendTime() &&
		header.Count() <= l.maxRecords() && (header.Size() <= l.limit || header.Count() == 1)
}

// compression is how the lane's batches are built. A shuffler takes them apart again.
func (l *lane) compression(read batch.Codec) batch.Compression {
	if l.keyed.Load() {
		return batch.Compression{}
	}
	return l.encoding(read)
}

// encoding is how the lane writes records that it read in a given codec. What
// it gets straight from the source has not been recompressed yet.
func (l *lane) encoding(read batch.Codec) batch.Compression {
	if convert := l.policy.Convert(l.mirror); convert != nil {
		return *convert
	} else if l.stash != nil && l.policy.Recompress != nil {
		return *l.policy.Recompress
	}
	return l.policy.Encode(read)
}

// build gives the next batch, or nil if what it read held no record to send.
func (l *lane) build(b *bench, from batches, header batch.Batch) (batch.Batch, error) {
	size, passes := header.Size(), l.passes(header)
	want := min(mergedBytes, l.limit-l.limit/8, l.burst())
	if !b.slow && l.remembered() {
		want = min(want, cachedBytes)
	}
	small := size < tinyBytes || size < smallBytes && (header.Codec() == batch.None || !passes) || b.slow && size < want/2
	buf := b.scratch
	if !small {
		if want = 0; passes {
			buf = b.batches[len(b.batches):]
		}
	}
	data, err := from.Read(l.read, buf, want)
	if err != nil || len(data) == 0 {
		return nil, err
	}
	first := batch.Batch(data[:batch.Batch(data).Size()])
	if passes && !l.passes(first) {
		return nil, nil // the cleaner changed it since the peek
	}
	if !passes || len(first) < len(data) {
		out, err := l.rebuild(b, from, data, passes)
		if !passes || !errors.Is(err, batch.ErrTooLarge) {
			return out, err
		}
	}
	from.Advance(first)
	l.read, b.runs = first.EndOffset(), append(b.runs[:0], run{first.BaseOffset(), first.Span()})
	if small {
		first = append(b.batches[len(b.batches):], first...)
	}
	return b.keep(first), nil
}

// keep claims the space of a batch that was made at the end of b.batches. One
// that did not fit there has memory of its own.
func (b *bench) keep(out batch.Batch) batch.Batch {
	b.batches = b.batches[:min(len(b.batches)+len(out), cap(b.batches))]
	return out
}

// rebuild encodes the records at the start of data as one batch that fits the
// target. If merely merging, it gives up on a batch that expands far.
func (l *lane) rebuild(b *bench, from batches, data []byte, merging bool) (out batch.Batch, err error) {
	m := merger{bench: b, from: l.read, most: l.maxRecords(), plain: plainBytes, whole: merging}
	m.expiry.Cutoff = l.policy.Cutoff()
	compression := l.compression(batch.Batch(data).Codec())
	if compression.Codec == batch.None {
		m.plain = min(l.limit, mergedBytes)
	}
	job := func(w *batch.Workspace) (err error) {
		for {
			if compression.Codec == batch.None {
				w.BuildIn(b.batches)
			}
			if err = m.collect(w, data); err != nil || w.Count() == 0 {
				return err
			}
			count := w.Count()
			if out, err = w.Finish(b.batches[len(b.batches):], compression, nil); err != nil || len(out) <= l.limit || count == 1 {
				return err
			}
			m.most = max(1, int(float64(count)*float64(l.limit)/float64(len(out))*0.9))
		}
	}
	if merging {
		err = l.link.Workspaces.Try(job)
	} else {
		err = l.link.Workspaces.Do(job)
	}
	if err != nil {
		return nil, err
	}
	if m.tooOld.To > 0 {
		return nil, new(m.tooOld)
	}
	for rest := data[:m.consumed]; len(rest) > 0; rest = rest[batch.Batch(rest).Size():] {
		from.Advance(rest[:batch.Batch(rest).Size()])
	}
	l.read = m.next
	return b.keep(out), nil
}

// merger renumbers records from consecutive batches into one.
type merger struct {
	*bench
	from        int64
	most, plain int  // limits on records and their bytes
	whole       bool // the first batch could be sent as it is
	expiry      compaction.Expiry

	consumed int       // bytes of batches that were taken to their end
	next     int64     // the source offset to go on from
	tooOld   spool.Gap // set, instead, if the first records have expired
}

func (m *merger) collect(w *batch.Workspace, data []byte) error {
	m.runs, m.consumed, m.next, m.tooOld = m.runs[:0], 0, m.from, spool.Gap{}
	first := batch.Batch(data)
	for m.consumed < len(data) {
		b := batch.Batch(data[m.consumed:])
		if b = b[:b.Size()]; b.Codec() != first.Codec() || b.LeaderEpoch() != first.LeaderEpoch() {
			return nil
		}
		records, err := w.Decode(b)
		switch {
		case w.Count() > 0 && (err != nil || w.Size()+records.Size()+4*b.Count() > m.plain):
			return nil // it will be the first of the next batch
		case err != nil:
			return err
		case m.whole && w.Count() == 0 && records.Size() > m.plain/2:
			return batch.ErrTooLarge
		}
		if all := m.add(w, &records); !all || records.Err() != nil {
			return records.Err()
		}
		m.consumed, m.next = m.consumed+len(b), b.EndOffset()
	}
	return nil
}

// add takes records until a limit is reached, and reports whether it took all.
func (m *merger) add(w *batch.Workspace, records *batch.Records) bool {
	var r batch.Record
	for records.Next(&r) {
		if r.Offset < m.from {
			continue
		}
		expired := m.expiry.Expired(&r)
		if expired && w.Count() == 0 {
			if m.tooOld.To == 0 {
				m.tooOld = spool.Gap{From: r.Offset, Reason: spool.Dropped}
			}
			m.tooOld.To = r.Offset + 1
			continue
		}
		if expired || m.tooOld.To > 0 || w.Count() >= m.most || w.Count() > 0 && w.Size()+r.Size()+recordOverhead > m.plain {
			return false
		}
		if n := len(m.runs); n > 0 && m.runs[n-1].offset+m.runs[n-1].count == r.Offset {
			m.runs[n-1].count++
		} else {
			m.runs = append(m.runs, run{r.Offset, 1})
		}
		m.next, r.Offset = r.Offset+1, int64(w.Count())
		w.Add(&r)
	}
	return true
}

// plan gives sequences to the batch's runs. A sequence that was given before
// must stand for the same record again, since the earlier request may still land.
func (l *lane) plan(b *bench, epoch int32) error {
	w, seq, gaps := l.writer, l.sent, false
	for _, r := range b.runs {
		for seq < l.planned && r.count > 0 {
			offset, n := w.Planned(seq)
			if offset != r.offset {
				return errPlanBroken
			}
			n = min(n, r.count, l.planned-seq)
			seq, r.offset, r.count = seq+n, r.offset+n, r.count-n
		}
		if r.count > 0 {
			gaps = w.Plan(seq, r.offset) || gaps
			seq += r.count
			l.planned = seq
		}
	}
	// A successor with another spool needs the leader epoch of whatever landed.
	if w.Position.Epochs.Note(b.runs[0].offset, epoch) {
		w.Save()
		b.planned = true
	} else if gaps {
		w.SavePlan()
		b.planned = true
	}
	return nil
}
