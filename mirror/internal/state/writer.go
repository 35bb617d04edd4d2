package state

import (
	"encoding/json"
	"reflect"
	"slices"
	"time"
)

// Writer is the author's side of one claim. Change its fields and call Save.
// It is for one goroutine at a time.
type Writer struct {
	Claim
	Lane  Lane
	Store *Store

	plan, anchors authored
	unsaved       map[string][]byte
	saved         *Claim // as it was last queued
}

// authored is a table of which only the tail is kept.
type authored struct {
	Table
	unsaved int // trailing chunks that have changed
}

func (a *authored) set(seq, offset int64) bool {
	before := len(a.chunks)
	if !a.Set(seq, offset) {
		return false
	}
	a.unsaved = max(1, a.unsaved+len(a.chunks)-before)
	return true
}

// NewWriter begins a claim. Nothing is queued until Save.
func (s *Store) NewWriter(lane Lane, claim Claim) *Writer {
	return &Writer{Claim: claim, Lane: lane, Store: s, unsaved: map[string][]byte{}}
}

// Start says where the claim's sequence 0 will stand on the target, and which
// anchors were found for the prior claim.
func (w *Writer) Start(base int64, late *Table) {
	w.Started, w.Base, w.Checked = true, base, base
	w.plan.Origin, w.anchors.Origin = Step{0, w.From}, Step{0, base}
	for _, c := range late.chunks {
		w.unsaved[chunkKey(kindLate, w.Lane, w.ID, c)] = c.data
	}
}

// Plan says that a sequence not planned before stands for a source offset. If
// it reports true, that must be saved and flushed before the record is sent.
func (w *Writer) Plan(seq, offset int64) bool { return w.plan.set(seq, offset) }

// Planned is Table.Run on the plan, for sequences from Settled on.
func (w *Writer) Planned(seq int64) (offset, length int64) { return w.plan.Run(seq) }

// Land says that a sequence not anchored before is at a target offset.
func (w *Writer) Land(seq, offset int64) { w.anchors.set(seq, offset) }

// Acknowledge settles the next count sequences, which landed from a target offset
// on and bring the source position to next. Offsets skipped are another writer's.
func (w *Writer) Acknowledge(count, offset, next int64) {
	if offset > w.Checked {
		w.Foreign, w.ForeignEnd = true, offset
	}
	w.Land(w.Settled, offset)
	w.Settled, w.Checked, w.Position.Next = w.Settled+count, offset+count, next
}

// Record adds an incident and its counts to the lane's history.
func (w *Writer) Record(incident Incident) Incident {
	incident.Time, incident.Lineage = time.Now().UTC(), w.Position.Lineage
	w.Lost += incident.Lost
	w.Repeated += incident.Repeated
	w.unsaved[w.Lane.key(kindIncident)+"/"+incident.name()] = marshal(incident)
	return incident
}

// Save queues whatever has changed, for the store's next Flush.
func (w *Writer) Save() {
	w.saveTable(kindPlan, &w.plan)
	w.saveTable(kindAnchors, &w.anchors)
	if w.saved == nil || !reflect.DeepEqual(w.saved, &w.Claim) {
		w.unsaved[claimKey(kindClaim, w.Lane, w.ID)], w.saved = marshal(w.Claim), new(w.Claim)
	}
	w.queue()
}

// SavePlan queues the plan alone.
func (w *Writer) SavePlan() {
	w.saveTable(kindPlan, &w.plan)
	w.queue()
}

func (w *Writer) queue() {
	if len(w.unsaved) > 0 {
		w.Store.put(w.unsaved)
		w.unsaved = map[string][]byte{}
	}
}

func (w *Writer) saveTable(kind string, a *authored) {
	for _, c := range a.chunks[len(a.chunks)-a.unsaved:] {
		w.unsaved[chunkKey(kind, w.Lane, w.ID, c)] = slices.Clone(c.data)
	}
	a.unsaved = 0
	a.chunks = slices.Delete(a.chunks, 0, a.obsolete(w.Settled-1))
}

// Withdraw queues the removal of a claim that neither started nor fenced.
func (w *Writer) Withdraw() {
	w.Store.put(map[string][]byte{claimKey(kindClaim, w.Lane, w.ID): nil})
}

func marshal[T any](record T) []byte {
	data, err := json.Marshal(record)
	if err != nil {
		panic(err) // these types hold nothing that JSON cannot
	}
	return data
}
