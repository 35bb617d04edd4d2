package ingest

// What happens to committed batches on their way into the spool.

import (
	"cmp"
	"sync"
	"sync/atomic"

	"mirrord/compaction"
	"mirrord/internal/memory"
	"mirrord/spool/batch"
)

const (
	// wellFilledBytes is the size from which merging gains too little.
	wellFilledBytes = 32 << 10
	// recodedBytes is what a recompressed batch holds before compression. Even
	// uncompressed it fits a broker's default limit.
	recodedBytes = 960 << 10
	// A piece stops at this output, which bounds what expanding data can take.
	pieceOutput = 2 << 20

	// Data counts as incompressible if a batch of at least judgedBytes saves
	// under a 32nd. It is then stored uncompressed for a while, twice as long
	// each time that a new try fails.
	judgedBytes  = 16 << 10
	shortestRest = 8 << 20
	longestRest  = 512 << 20
)

// thrift is a partition's memory of data that would not shrink.
type thrift struct{ rest, left atomic.Int64 }

// piece is consecutive batches that one worker recompresses.
type piece struct {
	in       []byte
	out      []byte
	consumed int // of in
	err      error
}

// recoder recompresses one partition's batches.
type recoder struct {
	workspaces *memory.Workspaces
	want       batch.Compression
	alone      bool // the first batch expands far, and has the large workspace
	*thrift
}

// recode converts a leading part of data, a piece on each core. With an error it
// still gives what came before the batch at fault.
func (r recoder) recode(data []byte) (out, rest []byte, err error) {
	if r.alone {
		p := &piece{in: data[:batch.Batch(data).Size()]}
		err := r.workspaces.Do(func(w *batch.Workspace) error { return r.merge(w, p, p.in) })
		return p.out, data[p.consumed:], err
	}
	var pieces []*piece
	var wg sync.WaitGroup
	for rest = data; len(rest) > 0 && len(pieces) < r.workspaces.Workers(); {
		p := &piece{in: r.cut(rest)}
		pieces, rest = append(pieces, p), rest[len(p.in):]
		if first := batch.Batch(p.in); r.passes(first) || first.Size() == len(p.in) && first.Codec() == r.want.Codec {
			p.out, p.consumed = p.in, len(p.in)
			r.left.Add(-int64(len(p.in)))
		} else {
			wg.Go(func() { r.convert(p) })
		}
	}
	wg.Wait()
	rest = data
	for _, p := range pieces {
		if out, rest = append(out, p.out...), rest[p.consumed:]; p.consumed < len(p.in) {
			return out, rest, p.err
		}
	}
	return out, rest, nil
}

func (r recoder) resting() bool { return r.left.Load() > 0 }

func (r recoder) passes(b batch.Batch) bool {
	return b.Count() == 0 || b.Size() >= wellFilledBytes && (b.Codec() == r.want.Codec || b.Codec() == batch.None && r.resting())
}

// cut gives the leading batches that all pass, or that can be merged.
func (r recoder) cut(data []byte) []byte {
	first, limit := batch.Batch(data), recodedBytes
	if first.Codec() != batch.None {
		limit /= 4 // a guess at the ratio, which convert does not rely on
	}
	n, passes := first.Size(), r.passes(first)
	for n < len(data) {
		next := batch.Batch(data[n:])
		if r.passes(next) != passes || next.LeaderEpoch() != first.LeaderEpoch() || !passes && n+next.Size() > limit {
			break
		}
		n += next.Size()
	}
	return data[:n]
}

func (r recoder) convert(p *piece) {
	p.err = r.workspaces.Try(func(w *batch.Workspace) error { return r.merge(w, p, p.in) })
	if p.consumed > 0 {
		p.err = nil // the batch at fault will be the first of a piece
	}
}

// merge re-encodes whole batches of in until it has made enough or one fails.
func (r recoder) merge(w *batch.Workspace, p *piece, in []byte) (failure error) {
	p.out, p.consumed = nil, 0
	var record batch.Record
	for p.consumed < len(in) && len(p.out) < pieceOutput {
		b := batch.Batch(in[p.consumed:])
		b = b[:b.Size()]
		records, err := w.Decode(b)
		if failure = err; err != nil {
			break
		}
		for err == nil && records.Next(&record) {
			if w.Count() > 0 && (w.Size()+record.Size() > recodedBytes || !w.Reaches(record.Offset)) {
				err = r.finish(w, p)
			}
			w.Add(&record)
		}
		if err = cmp.Or(err, records.Err()); err != nil {
			// Some of its records are in the output, so start over without it.
			if w.Reset(); p.consumed == 0 {
				p.out = nil
				return err
			}
			return r.merge(w, p, in[:p.consumed])
		}
		p.consumed += len(b)
	}
	if err := r.finish(w, p); err != nil {
		p.out, p.consumed = nil, 0
		return err
	}
	return failure
}

func (r recoder) finish(w *batch.Workspace, p *piece) (err error) {
	if w.Count() == 0 {
		return nil
	}
	plain, before := w.Size(), len(p.out)
	if r.resting() {
		r.left.Add(-int64(plain))
		p.out, err = w.Finish(p.out, batch.Compression{}, p.in)
		return err
	}
	p.out, err = w.Finish(p.out, r.want, p.in)
	switch {
	case plain < judgedBytes || r.want.Codec == batch.None:
	case len(p.out)-before < plain-plain/32:
		r.rest.Store(0)
	default:
		r.rest.Store(min(max(2*r.rest.Load(), shortestRest), longestRest))
		r.left.Store(r.rest.Load())
	}
	return err
}

// refine applies a partition's policy to a leading part of data.
func (p *Partition) refine(data []byte, alone bool) (out, rest []byte, err error) {
	out, policy := data, p.Policy()
	if policy.Recompress != nil {
		r := recoder{p.source.Workspaces, *policy.Recompress, alone, &p.thrift}
		out, rest, err = r.recode(data)
		p.source.count(p.Topic, func(c *Counts) { c.RecompressionSaved += int64(len(data) - len(rest) - len(out)) })
	}
	if policy.MaxAge == 0 {
		return out, rest, err
	}
	expiry := compaction.Expiry{Cutoff: policy.Cutoff(), Undelivered: p.Delivered(p.Latest())}
	defer func() { p.ReportDroppedTombstones(expiry.Tombstones) }()
	var young []byte
	for b, after, _ := batch.Split(out); b != nil; b, after, _ = batch.Split(after) {
		before, state := len(young), expiry
		if failure := p.source.Workspaces.Do(func(w *batch.Workspace) (err error) {
			expiry = state
			young, err = expiry.Filter(w, young[:before], b)
			return err
		}); failure != nil {
			expiry.Tombstones = 0
			return nil, data, failure
		}
	}
	return expiry.Finish(young), rest, err
}
