package claim

import (
	"cmp"
	"reflect"
	"time"

	"mirrord/mirror/internal/offsetmap"
)

// TableKind names one of a claim's three tables, in the state topic's keys too.
type TableKind string

// The kinds of table.
const (
	PlanTable    TableKind = "plan"
	AnchorsTable TableKind = "anchors"
	LateTable    TableKind = "late"
)

// Table gives one of the epoch's tables.
func (e *Epoch) Table(kind TableKind) *offsetmap.Table {
	switch kind {
	case PlanTable:
		return &e.Plan
	case AnchorsTable:
		return &e.Anchors
	default:
		return &e.Late
	}
}

// Chunk is a stored part of one claim's table.
type Chunk struct {
	Claim ID
	Table TableKind
	offsetmap.Chunk
}

func chunksOf(id ID, kind TableKind, chunks []offsetmap.Chunk) []Chunk {
	var all []Chunk
	for _, c := range chunks {
		all = append(all, Chunk{Claim: id, Table: kind, Chunk: c})
	}
	return all
}

// Records is records of the state topic that belong to one lane.
type Records struct {
	Lane      Lane
	Claims    []Claim
	Chunks    []Chunk
	Incidents []Incident
}

// Author is the writing side of one claim. It is for one goroutine at a time.
type Author struct {
	Claim
	Lane Lane

	plan, anchors offsetmap.Draft
	unsaved       Records
	saved         *Claim // as Changes last gave it
}

// NewAuthor begins a claim that has not started.
func NewAuthor(lane Lane, claim Claim) *Author { return &Author{Claim: claim, Lane: lane} }

// Start says where sequence 0 will stand on the target, and which anchors were found for
// the prior claim. From must be set.
func (a *Author) Start(base int64, late *offsetmap.Table) {
	a.Started = true
	a.Base = base
	a.Checked = base
	a.plan.Origin = offsetmap.Step{Offset: a.From}
	a.anchors.Origin = offsetmap.Step{Offset: base}
	a.unsaved.Chunks = chunksOf(a.ID, LateTable, late.Chunks())
}

// Record adds an incident and its counts to the lane's history, and gives it as it is stored.
func (a *Author) Record(incident Incident, now time.Time) Incident {
	incident.Time = now.UTC()
	incident.Lineage = a.Position.Lineage
	a.Lost += incident.Lost
	a.Repeated += incident.Repeated
	a.unsaved.Incidents = append(a.unsaved.Incidents, incident)
	return incident
}

// PassOver moves the position forwards, past offsets that will not be delivered, and reports
// whether it moved. leaderEpoch is the source's at next-1, or -1. Nothing may be in flight.
func (a *Author) PassOver(next int64, leaderEpoch int32) bool {
	if next <= a.Position.Next {
		return false
	}
	a.Position.Next = next
	a.Position.Epochs.Note(next-1, leaderEpoch)
	return true
}

// PassInterlude moves the position past what MirrorMaker has copied in our place.
func (a *Author) PassInterlude(next int64) {
	if !a.Keyed {
		interlude := Interlude{From: a.Position.Next, Target: *cmp.Or(a.Overtaken, &a.Checked)}
		if a.Interlude != nil {
			interlude = *a.Interlude
		}
		interlude.To = next
		interlude.TargetEnd = a.ForeignEnd
		a.Interlude = &interlude
	}
	a.PassOver(next, -1)
}

// Changes gives what must be stored since the last call. Any prefix of chunks, incidents
// and then the claim is consistent, since the claim is what refers to the others.
func (a *Author) Changes() Records {
	changes := a.unsaved
	a.unsaved = Records{}

	changes.Lane = a.Lane
	changes.Chunks = append(changes.Chunks, a.PlanChanges().Chunks...)
	changes.Chunks = append(changes.Chunks, chunksOf(a.ID, AnchorsTable, a.anchors.TakeChanged(a.Settled-1))...)
	if a.saved == nil || !reflect.DeepEqual(a.saved, &a.Claim) {
		a.saved = new(a.Claim)
		changes.Claims = []Claim{a.Claim}
	}
	return changes
}

// PlanChanges is Changes for the plan alone.
func (a *Author) PlanChanges() Records {
	return Records{Lane: a.Lane, Chunks: chunksOf(a.ID, PlanTable, a.plan.TakeChanged(a.Settled-1))}
}
