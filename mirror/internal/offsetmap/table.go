// Package offsetmap translates between source and target offsets. It has no I/O.
//
// Every record that a claim sends has a sequence number. One table, the plan, gives a
// sequence's source offset, and another, the anchors, gives its target offset.
package offsetmap

import (
	"errors"
	"math"
	"slices"
	"sort"
)

var errBadChunk = errors.New("malformed chunk of the offset map")

// Step says that sequence Seq stands at Offset, and that the sequences after it
// follow offset by offset until the next step.
type Step struct {
	Seq    int64 `json:"seq"`
	Offset int64 `json:"offset"`
}

func (s Step) at(seq int64) int64 { return s.Offset + seq - s.Seq }

// Table maps one claim's sequences to rising offsets. Its steps stay delta-coded in memory.
type Table struct {
	Origin Step
	chunks []chunk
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

	found = c.first
	rest := c.laterSteps()
	for {
		next, rest, _ = nextStep(found, rest)
		if !before(next) {
			return found, next
		}
		found = next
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
// Neither may lie before what the last step implies, so a caller must check any offset
// that came from a broker.
func (t *Table) Set(seq, offset int64) bool {
	last := t.last()
	skipped := offset - last.at(seq)
	if seq < last.Seq || skipped < 0 {
		panic("the offset map cannot go backwards")
	}
	if skipped == 0 {
		return false
	}

	step := Step{Seq: seq, Offset: offset}
	n := len(t.chunks)
	if n > 0 && t.chunks[n-1].takes(step) {
		t.chunks[n-1].add(step)
	} else {
		t.chunks = append(t.chunks, newChunk(step))
	}
	return true
}

// Steps calls visit for each step after the origin.
func (t *Table) Steps(visit func(Step)) {
	for _, c := range t.chunks {
		step := c.first
		visit(step)
		for rest := c.laterSteps(); len(rest) > 0; {
			step, rest, _ = nextStep(step, rest)
			visit(step)
		}
	}
}

// Chunks gives the table as it is stored.
func (t *Table) Chunks() []Chunk { return stored(t.chunks) }

// Empty reports a table that has only its origin.
func (t *Table) Empty() bool { return len(t.chunks) == 0 }

// ChunksBefore gives the leading chunks that no sequence from seq on depends on.
func (t *Table) ChunksBefore(seq int64) []Chunk { return stored(t.chunks[:t.obsolete(seq)]) }

func (t *Table) obsolete(seq int64) int {
	begun := sort.Search(len(t.chunks), func(i int) bool { return t.chunks[i].first.Seq > seq })
	return max(0, begun-1)
}

// Put takes in a stored chunk, or removes it if its Data is nil.
func (t *Table) Put(stored Chunk) error {
	i := sort.Search(len(t.chunks), func(i int) bool { return t.chunks[i].first.Seq >= stored.FirstSeq })
	exists := i < len(t.chunks) && t.chunks[i].first.Seq == stored.FirstSeq
	if stored.Data == nil {
		if exists {
			t.chunks = slices.Delete(t.chunks, i, i+1)
		}
		return nil
	}

	c, err := parseChunk(stored)
	if err != nil {
		return err
	}
	if exists {
		t.chunks[i] = c
	} else {
		t.chunks = slices.Insert(t.chunks, i, c)
	}
	return nil
}

// Snapshot gives a copy with the given origin, which later calls of Put do not change.
func (t *Table) Snapshot(origin Step) Table {
	return Table{Origin: origin, chunks: slices.Clone(t.chunks)}
}

// Draft is a table that is being written. It keeps only its tail in memory.
type Draft struct {
	Table
	changed int // trailing chunks that have not been taken
}

// Set is Table.Set, and remembers what must be stored.
func (d *Draft) Set(seq, offset int64) bool {
	before := len(d.chunks)
	if !d.Table.Set(seq, offset) {
		return false
	}
	d.changed = max(1, d.changed+len(d.chunks)-before)
	return true
}

// TakeChanged gives the chunks that have changed since the last call, and forgets the
// sequences before keepFrom.
func (d *Draft) TakeChanged(keepFrom int64) []Chunk {
	changed := stored(d.chunks[len(d.chunks)-d.changed:])
	d.changed = 0
	d.chunks = slices.Delete(d.chunks, 0, d.obsolete(keepFrom))
	return changed
}
