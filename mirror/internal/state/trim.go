package state

import (
	"slices"
	"time"
)

const (
	// maxIncidents bounds a lane's incidents. Their totals live on in its claim.
	maxIncidents = 1000
	ownerMemory  = 7 * 24 * time.Hour
)

// Trim queues the removal of what the offset map no longer needs, now that the
// target partition starts at start. Only the lane's owner may call it.
func (s *Store) Trim(lane Lane, start int64) {
	h := s.History(lane)
	current := h.Current()
	if current == nil {
		return
	}
	m := h.Map(current.Stored())
	gone := map[string][]byte{}
	remove := func(kind string, id ClaimID, chunks []chunk) {
		for _, c := range chunks {
			gone[chunkKey(kind, lane, id, c)] = nil
		}
	}
	link := current.ID
	for _, e := range slices.Backward(h.Epochs) {
		chained := e.ID == link
		if chained && e.Prior != nil {
			link = e.Prior.ID
		}
		if e.ID.Compare(current.ID) < 0 && expendable(e, chained, m, start) {
			gone[claimKey(kindClaim, lane, e.ID)] = nil
			for kind, table := range e.tables() {
				remove(kind, e.ID, table.chunks)
			}
		}
	}
	for _, stretch := range m {
		// One expired record stays mapped, so that every answer that relies on a
		// removed chunk falls below start and is known to be void.
		expired := stretch.below(start) - 1
		remove(kindPlan, stretch.ID, stretch.Plan.chunks[:stretch.Plan.obsolete(expired)])
		remove(kindAnchors, stretch.ID, stretch.Anchors.chunks[:stretch.Anchors.obsolete(expired)])
	}
	for _, incident := range h.Incidents[:max(0, len(h.Incidents)-maxIncidents)] {
		gone[lane.key(kindIncident)+"/"+incident.name()] = nil
	}
	s.put(gone)
}

// expendable reports whether an epoch older than the current one can go.
func expendable(e *Epoch, chained bool, m Map, start int64) bool {
	if !chained {
		// An open claim's plan may still have to explain a stray batch.
		return !e.Started || e.Closed || e.Base < start
	}
	// The chain may lose only its old end: what is void, or wholly expired.
	after := slices.IndexFunc(m, func(s Stretch) bool { return s.ID.Compare(e.ID) > 0 })
	return after == 0 || m[after].Base < start
}

// ForgetOwners queues the removal of signs of life and reports that are long past.
func (s *Store) ForgetOwners() {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for name, report := range s.reports {
		if time.Since(report.Written) > ownerMemory {
			s.put(map[string][]byte{name.key(kindReport): nil})
		}
	}
	for name, o := range s.owners {
		if time.Since(o.wrote) > ownerMemory {
			s.put(map[string][]byte{plainKey(kindOwner, name): nil})
		}
	}
}
