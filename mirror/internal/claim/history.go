package claim

import (
	"math"
	"slices"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/offsetmap"
)

// Epoch is a claim with its part of the offset map.
type Epoch struct {
	Claim
	Plan, Anchors offsetmap.Table
	Late          offsetmap.Table // the anchors found for Prior
	// Claimed is false while only chunks are known, and not the claim itself.
	Claimed bool
}

// Tail is a claim's progress, with whatever reconciling has corrected or added.
type Tail struct {
	Settled int64
	Late    offsetmap.Table
}

// Stored is the tail that adds nothing to a claim.
func (e *Epoch) Stored() Tail {
	return Tail{
		Settled: e.Settled,
		Late:    offsetmap.Table{Origin: offsetmap.Step{Seq: e.Settled, Offset: e.Checked}},
	}
}

// NextAfter is the source offset to go on from, if the first settled sequences are on the target.
func (e *Epoch) NextAfter(settled int64) int64 {
	switch {
	case settled < e.Settled:
		return e.Plan.At(settled) // the target has lost that record
	case settled == e.Settled:
		return e.Position.Next
	default:
		// The position can be further, if it passed over a gap while they were in doubt.
		return max(e.Position.Next, e.Plan.At(settled-1)+1)
	}
}

// History is what the state topic holds of a lane, with the epochs from old to new.
type History struct {
	Lane      Lane
	Epochs    []*Epoch
	Incidents []Incident
}

// Current is the newest epoch that has started, or nil.
func (h *History) Current() *Epoch {
	for _, e := range slices.Backward(h.Epochs) {
		if e.Started {
			return e
		}
	}
	return nil
}

// AllFrom reports whether the copy has no records of another source topic with the same name.
func (h *History) AllFrom(id kafka.TopicID) bool {
	return !slices.ContainsFunc(h.Epochs, func(e *Epoch) bool { return e.Position.TopicID.Differs(id) })
}

// Of finds the epoch that a producer stamps its batches with, or nil.
func (h *History) Of(p kafka.Producer) *Epoch {
	for _, e := range slices.Backward(h.Epochs) {
		if e.Claimed && e.ID.Producer == p {
			return e
		}
	}
	return nil
}

// Ours reports whether any claim on the lane has used a producer id.
func (h *History) Ours(producer int64) bool {
	return slices.ContainsFunc(h.Epochs, func(e *Epoch) bool { return e.ID.Producer.ID == producer })
}

// Unstarted counts the claims above the current one, other than mine, that
// never started. Each may have left a marker.
func (h *History) Unstarted(mine ID) int {
	count := 0
	for _, e := range slices.Backward(h.Epochs) {
		if e.Started {
			break
		}
		if e.Claimed && e.ID != mine {
			count++
		}
	}
	return count
}

// StoredMap is the offset map as far as the current claim, which must exist, has stored it.
func (h *History) StoredMap() offsetmap.Map { return h.Map(h.Current().Stored()) }

// Map follows the claims back from the current one, which must exist.
//
// How much an older claim delivered is taken from its successor, never from itself: its
// author may have died, or may still be running and storing what it believes.
func (h *History) Map(tail Tail) offsetmap.Map {
	current := h.Current()
	stretch := h.stretch(slices.Index(h.Epochs, current), tail.Settled, current.NextAfter(tail.Settled), &tail.Late)
	cut := int64(math.MaxInt64)

	var m offsetmap.Map
	for {
		m = append(m, offsetmap.Map{stretch}.Before(cut)...)

		e := h.Epochs[stretch.Claim]
		if e.Cut != nil {
			cut = min(cut, *e.Cut)
		}
		prior := h.priorOf(stretch.Claim)
		if prior < 0 {
			slices.Reverse(m)
			return m
		}
		stretch = h.stretch(prior, e.Prior.Settled, e.Prior.Next, &e.Late)
	}
}

// priorOf gives the index of the claim that an epoch follows, or -1.
func (h *History) priorOf(index int) int {
	prior := h.Epochs[index].Prior
	if prior == nil {
		return -1
	}
	return slices.IndexFunc(h.Epochs[:index], func(e *Epoch) bool { return e.Started && e.ID == prior.ID })
}

func (h *History) stretch(index int, count, next int64, late *offsetmap.Table) offsetmap.Stretch {
	e := h.Epochs[index]
	return offsetmap.Stretch{
		Claim:   index,
		Lineage: e.Position.Lineage,
		From:    e.From,
		Next:    next,
		Base:    e.Base,
		Count:   count,
		Plan:    &e.Plan,
		Anchors: &e.Anchors,
		Late:    late,
	}
}

// IsNewest reports whether no claim is newer than the given one, which is stored.
func (h *History) IsNewest(id ID) bool {
	for _, e := range slices.Backward(h.Epochs) {
		if e.Claimed {
			return e.ID == id
		}
	}
	return false
}
