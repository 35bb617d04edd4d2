package ingest

// What happens to committed batches on their way into the spool.

import (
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
	judgedBytes     = 16 << 10
	minBackoffBytes = 8 << 20
	maxBackoffBytes = 512 << 20
)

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
	backoff    *compressionBackoff
}

// recode converts a leading part of data, a piece on each core. With an error it
// still gives what came before the batch at fault.
func (r recoder) recode(data []byte) (out, rest []byte, err error) {
	if r.alone {
		p := &piece{in: data[:batch.Batch(data).Size()]}
		err := r.workspaces.Do(func(w *batch.Workspace) error { return r.merge(w, p, p.in) })
		return p.out, data[p.consumed:], err
	}

	rest = data
	for _, p := range r.convertPieces(data) {
		out = append(out, p.out...)
		rest = rest[p.consumed:]
		if p.consumed < len(p.in) {
			return out, rest, p.err // later pieces would leave a hole
		}
	}
	return out, rest, nil
}

func (r recoder) convertPieces(data []byte) []*piece {
	var pieces []*piece
	var wg sync.WaitGroup
	for len(data) > 0 && len(pieces) < r.workspaces.Workers() {
		p := &piece{in: r.cut(data)}
		pieces = append(pieces, p)
		data = data[len(p.in):]

		first := batch.Batch(p.in)
		nothingToMerge := first.Size() == len(p.in) && first.Codec() == r.want.Codec
		if r.passes(first) || nothingToMerge {
			p.out = p.in
			p.consumed = len(p.in)
			r.backoff.spend(len(p.in))
			continue
		}
		wg.Go(func() { r.convert(p) })
	}
	wg.Wait()
	return pieces
}

// passes reports whether a batch goes into the spool as it is.
func (r recoder) passes(b batch.Batch) bool {
	if b.Count() == 0 {
		return true
	}
	if b.Size() < wellFilledBytes {
		return false
	}
	return b.Codec() == r.want.Codec || b.Codec() == batch.None && r.backoff.active()
}

// cut gives the leading batches that all pass, or that can be merged.
func (r recoder) cut(data []byte) []byte {
	first := batch.Batch(data)
	limit := recodedBytes
	if first.Codec() != batch.None {
		limit /= 4 // a guess at the ratio, which convert does not rely on
	}

	n := first.Size()
	passes := r.passes(first)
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
func (r recoder) merge(w *batch.Workspace, p *piece, in []byte) error {
	p.reset()

	var decodeErr error
	for p.consumed < len(in) && len(p.out) < pieceOutput {
		b := batch.Batch(in[p.consumed:])
		b = b[:b.Size()]
		records, err := w.Decode(b)
		if err != nil {
			decodeErr = err
			break
		}

		if err := r.addRecords(w, p, records); err != nil {
			// Some of its records are in the output, so start over without it.
			w.Reset()
			if p.consumed == 0 {
				p.reset()
				return err
			}
			return r.merge(w, p, in[:p.consumed])
		}
		p.consumed += len(b)
	}

	if err := r.finish(w, p); err != nil {
		p.reset()
		return err
	}
	return decodeErr
}

func (p *piece) reset() {
	p.out = nil
	p.consumed = 0
}

// addRecords adds to the workspace's batch, and finishes that whenever it is full.
func (r recoder) addRecords(w *batch.Workspace, p *piece, records batch.Records) error {
	var record batch.Record
	for records.Next(&record) {
		if w.Count() > 0 && (w.Size()+record.Size() > recodedBytes || !w.Reaches(record.Offset)) {
			if err := r.finish(w, p); err != nil {
				return err
			}
		}
		w.Add(&record)
	}
	return records.Err()
}

func (r recoder) finish(w *batch.Workspace, p *piece) (err error) {
	if w.Count() == 0 {
		return nil
	}

	plain := w.Size()
	if r.backoff.active() {
		r.backoff.spend(plain)
		p.out, err = w.Finish(p.out, batch.Compression{}, p.in)
		return err
	}

	before := len(p.out)
	p.out, err = w.Finish(p.out, r.want, p.in)
	if r.want.Codec != batch.None {
		r.backoff.observe(plain, len(p.out)-before)
	}
	return err
}

// applyPolicy recompresses a leading part of data, and removes what max_age forbids.
func (p *Partition) applyPolicy(data []byte, alone bool) (out, rest []byte, err error) {
	policy := p.Policy()

	out = data
	if policy.Recompress != nil {
		r := recoder{workspaces: p.source.Workspaces, want: *policy.Recompress, alone: alone, backoff: &p.compression}
		out, rest, err = r.recode(data)
		saved := len(data) - len(rest) - len(out)
		p.source.count(p.Topic, func(c *Counts) { c.RecompressionSaved += int64(saved) })
	}
	if policy.MaxAge == 0 {
		return out, rest, err
	}

	young, ageErr := p.withoutExpired(out, policy.Cutoff())
	if ageErr != nil {
		return nil, data, ageErr
	}
	return young, rest, err
}

// withoutExpired keeps records from before cutoff off the disk.
func (p *Partition) withoutExpired(batches []byte, cutoff int64) ([]byte, error) {
	expiry := compaction.Expiry{Cutoff: cutoff, Undelivered: p.Delivered(p.Latest())}

	var young []byte
	for {
		b, rest, _ := batch.Split(batches) // they have been checked
		if b == nil {
			break
		}
		batches = rest

		// Do may run the job twice, so each run starts from the same state.
		size := len(young)
		before := expiry
		err := p.source.Workspaces.Do(func(w *batch.Workspace) (err error) {
			expiry = before
			young, err = expiry.Filter(w, young[:size], b)
			return err
		})
		if err != nil {
			return nil, err
		}
	}

	young = expiry.Finish(young)
	p.ReportDroppedTombstones(expiry.Tombstones)
	return young, nil
}

// compressionBackoff skips recompression for a while after a batch failed to shrink.
type compressionBackoff struct {
	length atomic.Int64 // of the latest backoff, in bytes
	left   atomic.Int64
}

func (c *compressionBackoff) active() bool { return c.left.Load() > 0 }

func (c *compressionBackoff) spend(bytes int) { c.left.Add(-int64(bytes)) }

// observe takes in what compression made of a batch.
func (c *compressionBackoff) observe(plain, compressed int) {
	if plain < judgedBytes {
		return
	}
	if compressed < plain-plain/32 {
		c.length.Store(0)
		return
	}

	length := min(max(2*c.length.Load(), minBackoffBytes), maxBackoffBytes)
	c.length.Store(length)
	c.left.Store(length)
}
