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

// Cleanable is a chunk of a plan, which can go once the target has no record in [From, To).
//
// The sequences that it covered then seem to follow on from the chunk before, so each stands at a
// lower source offset than it did, but above those before it. Every record that the target still
// has keeps its place, and a translation still leads to the first of those that is due.
type Cleanable struct {
	Chunk
	From, To int64
}

// keptChunks is how many of a plan's last chunks always stay. The last is still being written,
// and the last records are compared with the source, on any replica.
const keptChunks = 2

// Cleanable lists the chunks that compaction on the target can make obsolete, by target offset.
func (h *History) Cleanable() []Cleanable {
	if h.Current() == nil {
		return nil
	}

	var all []Cleanable
	for _, stretch := range h.StoredMap() {
		chunks := chunksOf(h.Epochs[stretch.Claim].ID, PlanTable, stretch.Plan.Chunks())
		for i := 0; i+keptChunks < len(chunks) && chunks[i+keptChunks].FirstSeq < stretch.Count; i++ {
			from := stretch.Target(chunks[i].FirstSeq)
			to := stretch.Target(chunks[i+1].FirstSeq-1) + 1
			all = append(all, Cleanable{Chunk: chunks[i], From: from, To: to})
		}
	}
	return all
}
