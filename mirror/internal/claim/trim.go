package claim

import (
	"slices"

	"mirrord/mirror/internal/offsetmap"
)

// maxIncidents bounds a lane's incidents. Their totals live on in its claim.
const maxIncidents = 1000

// Records gives all that the history is made of.
func (h *History) Records() Records {
	all := Records{Lane: h.Lane, Incidents: h.Incidents}
	for _, e := range h.Epochs {
		all.add(e)
	}
	return all
}

func (r *Records) add(e *Epoch) {
	r.Claims = append(r.Claims, e.Claim)
	for _, kind := range []TableKind{PlanTable, AnchorsTable, LateTable} {
		r.Chunks = append(r.Chunks, chunksOf(e.ID, kind, e.Table(kind).Chunks())...)
	}
}

// Obsolete gives the records that the offset map no longer needs, now that the target
// partition starts at logStart.
func (h *History) Obsolete(logStart int64) Records {
	obsolete := Records{Lane: h.Lane}
	current := h.Current()
	if current == nil {
		return obsolete
	}
	m := h.StoredMap()

	link := current.ID
	for index, e := range slices.Backward(h.Epochs) {
		chained := e.ID == link
		if chained && e.Prior != nil {
			link = e.Prior.ID
		}
		if e.ID.Compare(current.ID) >= 0 || !h.expendable(index, chained, m, logStart) {
			continue
		}

		obsolete.add(e)
	}

	for _, stretch := range m {
		// One expired record stays mapped, so that every answer that relies on a
		// removed chunk falls below logStart and is known to be void.
		expired := stretch.CountBelow(logStart) - 1
		id := h.Epochs[stretch.Claim].ID
		obsolete.Chunks = append(obsolete.Chunks, chunksOf(id, PlanTable, stretch.Plan.ChunksBefore(expired))...)
		obsolete.Chunks = append(obsolete.Chunks, chunksOf(id, AnchorsTable, stretch.Anchors.ChunksBefore(expired))...)
	}

	obsolete.Incidents = h.Incidents[:max(0, len(h.Incidents)-maxIncidents)]
	return obsolete
}

// expendable reports whether an epoch older than the current one can go.
func (h *History) expendable(index int, chained bool, m offsetmap.Map, logStart int64) bool {
	e := h.Epochs[index]
	if !chained {
		// An open claim's plan may still have to explain a stray batch.
		return !e.Started || e.Closed || e.Base < logStart
	}

	// The chain may lose only its old end: what is void, or wholly expired.
	after := slices.IndexFunc(m, func(s offsetmap.Stretch) bool { return s.Claim > index })
	return after == 0 || m[after].Base < logStart
}
