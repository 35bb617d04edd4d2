package offsetmap

import (
	"encoding/binary"
	"math"
	"slices"
)

// chunkBytes is small because the open chunk is stored again whenever it grows.
const chunkBytes = 512

// Chunk is a part of a table, as one record of the state topic holds it. Data is unsigned
// varints: the first step's offset, and then each later step's distance in sequences and
// the offsets that it skips.
type Chunk struct {
	FirstSeq int64
	Data     []byte
}

// chunk is a Chunk that has been checked. Its data only ever grows at the end.
type chunk struct {
	first, last Step
	data        []byte
}

func newChunk(first Step) chunk {
	return chunk{first: first, last: first, data: binary.AppendUvarint(nil, uint64(first.Offset))}
}

func stored(chunks []chunk) []Chunk {
	var all []Chunk
	for _, c := range chunks {
		all = append(all, Chunk{FirstSeq: c.first.Seq, Data: slices.Clip(c.data)})
	}
	return all
}

// takes reports whether a step belongs in the chunk. A chunk's key is its first
// sequence, so a second step for that sequence cannot begin another.
func (c *chunk) takes(step Step) bool {
	return len(c.data) < chunkBytes || c.first.Seq == step.Seq
}

func (c *chunk) add(step Step) {
	c.data = binary.AppendUvarint(c.data, uint64(step.Seq-c.last.Seq))
	c.data = binary.AppendUvarint(c.data, uint64(step.Offset-c.last.at(step.Seq)))
	c.last = step
}

func (c *chunk) laterSteps() []byte {
	_, n := binary.Uvarint(c.data)
	return c.data[n:]
}

func parseChunk(stored Chunk) (chunk, error) {
	offset, n := binary.Uvarint(stored.Data)
	if n <= 0 || offset > math.MaxInt64 || stored.FirstSeq < 0 {
		return chunk{}, errBadChunk
	}

	first := Step{Seq: stored.FirstSeq, Offset: int64(offset)}
	c := chunk{first: first, last: first, data: slices.Clone(stored.Data)}
	for rest := c.laterSteps(); len(rest) > 0; {
		var ok bool
		c.last, rest, ok = nextStep(c.last, rest)
		if !ok {
			return chunk{}, errBadChunk
		}
	}
	return c, nil
}

func nextStep(s Step, data []byte) (next Step, rest []byte, ok bool) {
	run, n := binary.Uvarint(data)
	skipped, m := binary.Uvarint(data[max(n, 0):])
	if n <= 0 || m <= 0 || run|skipped > math.MaxInt64/4 {
		return s, nil, false
	}

	next = Step{Seq: s.Seq + int64(run), Offset: s.Offset + int64(run) + int64(skipped)}
	overflowed := next.Seq < s.Seq || next.Offset < s.Offset
	if overflowed {
		return s, nil, false
	}
	return next, data[n+m:], true
}
