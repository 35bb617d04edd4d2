package lane

// The state machine. docs/design.md draws it, and a test holds the two together.
//
// A new phase needs a name below, rows in transitions, a step in steps and, if it keeps the
// claim, a place in HasClaim. "Adding a phase or a state" in docs/design.md has the rest.

import (
	"context"
	"fmt"
)

// Phase is where a lane stands in the protocol. What an operator sees is its state,
// which says why it is not delivering.
type Phase string

// The phases. A lane has a claim in the first four, and none in the others.
const (
	// Delivering lanes are with a sink. Every other phase but Removed has a step.
	Delivering Phase = "Delivering"
	// Reconciling finds out what became of the batches that were sent.
	Reconciling Phase = "Reconciling"
	// Positioning knows what the target has. It applies commands, and finds the next record.
	Positioning Phase = "Positioning"
	// Held is paused by an operator, or halted by on_loss.
	Held Phase = "Held"

	// Claiming stores a claim, fences the one before and starts where that ended.
	Claiming Phase = "Claiming"
	// Fenced has lost to a daemon outside its fleet, and waits for that to end.
	Fenced Phase = "Fenced"
	// OwnedElsewhere is delivered by another daemon of the fleet.
	OwnedElsewhere Phase = "OwnedElsewhere"
	// Promoted has been failed over.
	Promoted Phase = "Promoted"
	// NeedsReseed has found batches on the target that the state topic cannot explain.
	NeedsReseed Phase = "NeedsReseed"
	// Removed is the end.
	Removed Phase = "Removed"
)

// Event is why a lane leaves its phase.
type Event string

// The events.
const (
	// stay is no event: the step must be tried again later.
	stay Event = ""

	claimed           Event = "claimed"
	outranked         Event = "outranked"
	assignedElsewhere Event = "assigned elsewhere"
	promotionFound    Event = "promotion found"
	stateLost         Event = "state lost"
	available         Event = "available"

	reconciled Event = "reconciled"
	claimEnded Event = "claim ended"
	advanced   Event = "advanced"
	holdFound  Event = "hold found"
	ready      Event = "ready"

	unacknowledged Event = "unacknowledged"
	readingStopped Event = "reading stopped"
	recheck        Event = "recheck"
	removal        Event = "removal"
)

// transitions is every way in which a lane changes its phase.
//
// Delivering is reached only through Positioning, and Positioning only by claiming or
// reconciling, or from a sink with every batch acknowledged. So a lane sends only while it
// knows exactly what the target has.
var transitions = map[Phase]map[Event]Phase{
	Claiming: {
		claimed:           Positioning,
		outranked:         Fenced,
		assignedElsewhere: OwnedElsewhere,
		promotionFound:    Promoted,
		stateLost:         NeedsReseed,
		removal:           Removed,
	},
	Positioning: {
		ready:          Delivering,
		advanced:       Positioning,
		holdFound:      Held,
		recheck:        Reconciling,
		claimEnded:     Claiming,
		promotionFound: Promoted,
		removal:        Removed,
	},
	Delivering: {
		unacknowledged: Reconciling,
		recheck:        Reconciling,
		readingStopped: Positioning,
	},
	Reconciling: {
		reconciled: Positioning,
		claimEnded: Claiming,
		outranked:  Fenced,
		removal:    Removed,
	},
	Held: {
		recheck: Reconciling,
		removal: Removed,
	},
	Fenced: {
		available:         Claiming,
		assignedElsewhere: OwnedElsewhere,
		removal:           Removed,
	},
	OwnedElsewhere: {
		available: Claiming,
		removal:   Removed,
	},
	Promoted: {
		available:         Claiming,
		assignedElsewhere: OwnedElsewhere,
		removal:           Removed,
	},
	NeedsReseed: {
		available:         Claiming,
		assignedElsewhere: OwnedElsewhere,
		removal:           Removed,
	},
}

// steps has the work of each phase in which a lane recovers.
var steps = map[Phase]func(*work, context.Context) outcome{
	Claiming:       (*work).claim,
	Positioning:    (*work).position,
	Reconciling:    (*work).reconcile,
	Held:           (*work).recheckHold,
	Fenced:         (*work).awaitOwner,
	OwnedElsewhere: (*work).awaitAssignment,
	Promoted:       (*work).awaitFailback,
	NeedsReseed:    (*work).awaitReseed,
}

func (p Phase) after(event Event) Phase {
	if event == stay {
		return p
	}
	next, allowed := transitions[p][event]
	if !allowed {
		panic(fmt.Sprintf("a lane that is %s has no transition for %q", p, event))
	}
	return next
}

// HasClaim reports whether a lane in the phase holds a claim.
func (p Phase) HasClaim() bool {
	return p == Delivering || p == Reconciling || p == Positioning || p == Held
}
