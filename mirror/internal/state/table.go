package state

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sort"
)

// chunkBytes is small because the open chunk is stored again whenever it grows.
const chunkBytes = 512

var errBadChunk = errors.New("malformed chunk of the offset map")

// Step says that sequence Seq stands at Offset, and that the sequences after it
// follow offset by offset until the next step.
type Step struct {
	Seq    int64 `json:"seq"`
	Offset int64 `json:"offset"`
}

func (s Step) at(seq int64) int64 { return s.Offset + seq - s.Seq }

// Table maps one epoch's sequences to rising offsets: on the source for a plan,
// on the target for anchors. Its steps stay delta-coded in memory.
type Table struct {
	Origin Step
	chunks []chunk
}

// chunk is a first step, coded as its offset, and then each later step's
// distance in sequences and the offsets that it skips.
type chunk struct {
	first, last Step
	data        []byte
}

func parseChunk(firstSeq int64, data []byte) (chunk, error) {
	offset, n := binary.Uvarint(data)
	if n <= 0 || offset > math.MaxInt64 || firstSeq < 0 {
		return chunk{}, errBadChunk
	}
	c := chunk{first: Step{firstSeq, int64(offset)}, data: slices.Clone(data)}
	c.last = c.first
	for rest := data[n:]; len(rest) > 0; {
		var ok bool
		if c.last, rest, ok = nextStep(c.last, rest); !ok {
			return chunk{}, errBadChunk
		}
	}
	return c, nil
}

func nextStep(s Step, data []byte) (next Step, rest []byte, ok bool) {
	run, n := binary.Uvarint(data)
	skip, m := binary.Uvarint(data[max(n, 0):])
	next = Step{s.Seq + int64(run), s.Offset + int64(run) + int64(skip)}
	if n <= 0 || m <= 0 || run|skip > math.MaxInt64/4 || next.Seq < s.Seq || next.Offset < s.Offset {
		return s, nil, false
	}
	return next, data[n+m:], true
}

func (t *Table) last() Step {
	if len(t.chunks) == 0 {
		return t.Origin
	}
	return t.chunks[len(t.chunks)-1].last
}

// find gives the last step that satisfies before, and the first that does not,
// whose Seq is math.MaxInt64 if there is none.
func (t *Table) find(before func(Step) bool) (found, next Step) {
	i := sort.Search(len(t.chunks), func(i int) bool { return !before(t.chunks[i].first) })
	next = Step{Seq: math.MaxInt64}
	if i < len(t.chunks) {
		next = t.chunks[i].first
	}
	if i == 0 {
		return t.Origin, next
	}
	c := &t.chunks[i-1]
	if before(c.last) {
		return c.last, next
	}
	_, n := binary.Uvarint(c.data)
	found = c.first
	for rest := c.data[n:]; ; found = next {
		if next, rest, _ = nextStep(found, rest); !before(next) {
			return found, next
		}
	}
}

// At gives the offset of a sequence.
func (t *Table) At(seq int64) int64 {
	offset, _ := t.Run(seq)
	return offset
}

// Run gives the offset of a sequence, and how many sequences from it on stand
// at consecutive offsets.
func (t *Table) Run(seq int64) (offset, length int64) {
	step, next := t.find(func(s Step) bool { return s.Seq <= seq })
	return step.at(seq), next.Seq - seq
}

// Search gives the first sequence that stands at or after offset.
func (t *Table) Search(offset int64) int64 {
	step, next := t.find(func(s Step) bool { return s.Offset <= offset })
	return step.Seq + min(max(0, offset-step.Offset), next.Seq-step.Seq)
}

// Set says that seq stands at offset, and reports whether that took a new step.
// Neither may lie before what the last step implies.
func (t *Table) Set(seq, offset int64) bool {
	last := t.last()
	skip := offset - last.at(seq)
	if seq < last.Seq || skip < 0 {
		panic("the offset map cannot go backwards")
	}
	if skip == 0 {
		return false
	}
	step := Step{seq, offset}
	if n := len(t.chunks); n > 0 && (len(t.chunks[n-1].data) < chunkBytes || t.chunks[n-1].first.Seq == seq) {
		c := &t.chunks[n-1]
		c.last, c.data = step, binary.AppendUvarint(binary.AppendUvarint(c.data, uint64(seq-last.Seq)), uint64(skip))
	} else {
		t.chunks = append(t.chunks, chunk{step, step, binary.AppendUvarint(nil, uint64(offset))})
	}
	return true
}

// Steps calls visit for each step after the origin.
func (t *Table) Steps(visit func(Step)) {
	for _, c := range t.chunks {
		_, n := binary.Uvarint(c.data)
		step, rest := c.first, c.data[n:]
		for visit(step); len(rest) > 0; visit(step) {
			step, rest, _ = nextStep(step, rest)
		}
	}
}

// obsolete counts the leading chunks that no sequence from seq on depends on.
func (t *Table) obsolete(seq int64) int {
	return max(0, sort.Search(len(t.chunks), func(i int) bool { return t.chunks[i].first.Seq > seq })-1)
}

// put stores or, for nil data, removes the chunk that starts at firstSeq.
func (t *Table) put(firstSeq int64, data []byte) error {
	i := sort.Search(len(t.chunks), func(i int) bool { return t.chunks[i].first.Seq >= firstSeq })
	exists := i < len(t.chunks) && t.chunks[i].first.Seq == firstSeq
	if data == nil {
		if exists {
			t.chunks = slices.Delete(t.chunks, i, i+1)
		}
		return nil
	}
	c, err := parseChunk(firstSeq, data)
	switch {
	case err != nil:
		return err
	case exists:
		t.chunks[i] = c
	default:
		t.chunks = slices.Insert(t.chunks, i, c)
	}
	return nil
}

func (t *Table) snapshot(origin Step) Table { return Table{origin, slices.Clone(t.chunks)} }
