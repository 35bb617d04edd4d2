package state

import (
	"math"
	"slices"
)

// Stretch is what one epoch delivered: the sequences below Count.
type Stretch struct {
	*Epoch
	Count int64
	Next  int64  // the source offset at which it ended
	late  *Table // overrides the epoch's own anchors from its origin on
}

// Source is the source offset of a sequence.
func (s Stretch) Source(seq int64) int64 { return s.Plan.At(seq) }

// Target is the target offset of a sequence.
func (s Stretch) Target(seq int64) int64 {
	offset, _ := s.TargetRun(seq)
	return offset
}

// TargetRun is Table.Run on the stretch's anchors.
func (s Stretch) TargetRun(seq int64) (offset, length int64) {
	if seq >= s.late.Origin.Seq {
		return s.late.Run(seq)
	}
	offset, length = s.Anchors.Run(seq)
	return offset, min(length, s.late.Origin.Seq-seq)
}

// below counts the sequences that landed below a target offset.
func (s Stretch) below(offset int64) int64 {
	seq := s.Anchors.Search(offset)
	if seq >= s.late.Origin.Seq {
		seq = s.late.Search(offset)
	}
	return min(seq, s.Count)
}

// Map is a lane's offset map: its stretches, from old to new.
type Map []Stretch

// Tail is what a look at the target added to the current claim's own account.
type Tail struct {
	Settled int64
	Late    Table
}

// Stored is the tail that adds nothing to a claim.
func (e *Epoch) Stored() Tail {
	return Tail{Settled: e.Settled, Late: Table{Origin: Step{e.Settled, e.Checked}}}
}

// NextAfter is the source offset that follows the first settled sequences.
func (e *Epoch) NextAfter(settled int64) int64 {
	if settled <= e.Settled {
		return e.Position.Next
	}
	return max(e.Position.Next, e.Plan.At(settled-1)+1)
}

// Map follows the claims back from the current one, which must exist.
func (h *History) Map(tail Tail) Map {
	e := h.Current()
	var m Map
	cut := int64(math.MaxInt64)
	for s := (Stretch{e, tail.Settled, e.NextAfter(tail.Settled), &tail.Late}); ; {
		m = append(m, Map{s}.Before(cut)...)
		if s.Cut != nil {
			cut = min(cut, *s.Cut)
		}
		at := slices.IndexFunc(h.Epochs, func(e *Epoch) bool { return s.Prior != nil && e.Started && e.ID == s.Prior.ID })
		if at < 0 || h.Epochs[at].ID.Compare(s.ID) >= 0 {
			slices.Reverse(m)
			return m
		}
		s = Stretch{h.Epochs[at], s.Prior.Settled, s.Prior.Next, &s.Late}
	}
}

// Before is the part of the map below a target offset.
func (m Map) Before(cut int64) Map {
	var kept Map
	for _, s := range m {
		if n := s.Count; n > 0 && s.Target(n-1) >= cut {
			s.Count = s.below(cut)
			s.Next = s.Source(s.Count)
		}
		if s.Count > 0 || s.Base < cut {
			kept = append(kept, s)
		}
	}
	return kept
}

// Count is the number of records delivered.
func (m Map) Count() (n int64) {
	for _, s := range m {
		n += s.Count
	}
	return n
}

// Record finds the i'th record delivered. i must be below Count.
func (m Map) Record(i int64) (s Stretch, seq int64) {
	for ; i >= m[0].Count; m = m[1:] {
		i -= m[0].Count
	}
	return m[0], i
}

// End is the target offset after the last record delivered.
func (m Map) End() int64 {
	if n := m.Count(); n > 0 {
		s, seq := m.Record(n - 1)
		return s.Target(seq) + 1
	}
	return m[0].Base
}

// Translation is where a source offset leads on the target.
type Translation struct {
	Offset int64
	// Shortfall is how many source offsets the one asked for lies beyond what
	// was delivered. Offset is then the end of that.
	Shortfall int64
}

// Translate gives the target offset of the first delivered record at or after a
// source offset. An offset that was used more than once gives the earliest
// place. It reports false for an offset from before the map begins.
func (m Map) Translate(offset int64) (Translation, bool) {
	for len(m) > 0 && offset < m[0].From {
		lineage := m[0].Position.Lineage
		for len(m) > 0 && m[0].Position.Lineage == lineage {
			m = m[1:]
		}
	}
	if len(m) == 0 {
		return Translation{}, false
	}
	shortfall := max(0, offset-m[len(m)-1].Next)
	for i, s := range m {
		if seq := s.Plan.Search(offset); seq < s.Count {
			return Translation{Offset: s.Target(seq)}, true
		}
		if i+1 < len(m) && m[i+1].Position.Lineage != s.Position.Lineage && offset <= s.Next {
			offset, shortfall = 0, 0 // it had read all of the old lineage, and none of the new
		}
	}
	return Translation{m.End(), shortfall}, true
}

// Reverse gives the source offset of the first delivered record at or after a
// target offset, or else the first that was not delivered. It reports false for an
// offset from before the source's offsets last began anew.
func (m Map) Reverse(offset int64) (int64, bool) {
	last := m[len(m)-1]
	for _, s := range m {
		if seq := s.below(offset); seq < s.Count {
			return s.Source(seq), s.Position.Lineage == last.Position.Lineage
		}
	}
	return last.Next, true
}
