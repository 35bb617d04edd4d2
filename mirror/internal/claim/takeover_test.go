package claim

import (
	"slices"
	"testing"

	"mirrord/internal/kafka"
)

func TestWhereASuccessorStarts(t *testing.T) {
	for name, c := range map[string]struct {
		then    *Position
		settled int64
		resend  *int64
		want    int64
	}{
		"after what landed":                  {settled: 14, want: 114},
		"after a skip":                       {then: &Position{Next: 111}, settled: 10, want: 111},
		"after a skip that a request beat":   {then: &Position{Next: 111}, settled: 14, want: 114},
		"in a new lineage":                   {then: &Position{Lineage: 1, Next: 3}, settled: 14, resend: new(int64(1)), want: 3},
		"at a batch that landed out of turn": {settled: 14, resend: new(int64(105)), want: 105},
	} {
		prior := &Epoch{Claim: Claim{From: 100, Settled: 10, Position: Position{Next: 110}, Then: c.then}}
		prior.Plan.Origin.Offset = 100

		successor := &Author{}
		successor.follow(prior, &Reconciled{Tail: Tail{Settled: c.settled}, Resend: c.resend})
		if successor.From != c.want {
			t.Errorf("%s: starts at %d, want %d", name, successor.From, c.want)
		}
	}
}

func TestSucceed(t *testing.T) {
	idle := twoClaims()
	sentNothing(&idle.Current().Claim)
	origin := Intent{Origin: Position{Next: 40}}

	for name, c := range map[string]struct {
		takeover   Takeover
		from, base int64
		follows    kafka.Producer
		foreign    bool
		incidents  []IncidentKind
	}{
		"on an empty partition": {
			takeover: Takeover{Intent: origin, History: &History{}},
			from:     40,
		},
		"on one with foreign records": {
			takeover: Takeover{Intent: origin, History: &History{}, Span: kafka.Span{End: 6}},
			from:     40, base: 6, foreign: true, incidents: []IncidentKind{ForeignWriter},
		},
		"on one with MirrorMaker's records": {
			takeover: Takeover{Intent: Intent{Origin: origin.Origin, Inherits: true}, History: &History{}, Span: kafka.Span{End: 6}},
			from:     40, base: 6, foreign: true,
		},
		"behind a fence": {
			takeover: Takeover{History: twoClaims(), Span: kafka.Span{End: 18}, Fenced: true, Found: &Reconciled{Tail: Tail{Settled: 8}}},
			from:     108, base: 19, follows: currentProducer,
		},
		"in place of a claim that sent nothing": {
			takeover: Takeover{History: idle, Span: kafka.Span{End: 10}, Found: &Reconciled{}},
			from:     100, base: 10, follows: earlierProducer,
		},
		"after a truncation": {
			takeover: Takeover{
				History: twoClaims(),
				Span:    kafka.Span{End: 12},
				Found:   &Reconciled{Tail: Tail{Settled: 2}, Cut: new(int64(12)), Missing: &Position{Next: 102}},
			},
			from: 102, base: 12, follows: currentProducer, incidents: []IncidentKind{TargetTruncated},
		},
		"after strays": {
			takeover: Takeover{
				History: twoClaims(),
				Span:    kafka.Span{End: 17},
				Found:   &Reconciled{Tail: Tail{Settled: 5}, Strays: 2, Resend: new(int64(101))},
			},
			from: 101, base: 17, follows: currentProducer, incidents: []IncidentKind{Repeats},
		},
		"with a reseed": {
			takeover: Takeover{Intent: Intent{Origin: origin.Origin, Reseed: true}, History: twoClaims(), Span: kafka.Span{End: 15}},
			from:     40, base: 15, incidents: []IncidentKind{Reseeded},
		},
		"by key": {
			takeover: Takeover{Intent: Intent{Keyed: true}, History: twoClaims()},
			from:     105,
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := NewAuthor(Lane{}, Claim{ID: ID{Producer: laterProducer}})
			var kinds []IncidentKind
			for _, incident := range a.Succeed(c.takeover, testNow) {
				kinds = append(kinds, incident.Kind)
			}

			if !a.Started || a.From != c.from || a.Position.Next != c.from || a.Base != c.base || a.Checked != c.base || a.Foreign != c.foreign {
				t.Errorf("the claim is %+v", a.Claim)
			}
			var follows kafka.Producer
			if a.Prior != nil {
				follows = a.Prior.ID.Producer
			}
			if follows != c.follows {
				t.Errorf("it follows %+v, want %+v", follows, c.follows)
			}
			if !slices.Equal(kinds, c.incidents) || len(a.Changes().Incidents) != len(kinds) {
				t.Errorf("the incidents are %v, want %v, and all stored", kinds, c.incidents)
			}
		})
	}
}

func TestAPromotionsBoundaryLiesBehindItsMarker(t *testing.T) {
	a := NewAuthor(Lane{}, Claim{ID: ID{Producer: laterProducer}})
	a.Succeed(Takeover{
		Intent:  Intent{Hold: new(Promoted), Close: true},
		History: twoClaims(),
		Span:    kafka.Span{End: 15},
		Fenced:  true,
		Found:   &Reconciled{Tail: Tail{Settled: 5}},
	}, testNow)

	if a.Hold != Promoted || a.Boundary != 16 || !a.Closed {
		t.Errorf("the claim is %+v", a.Claim)
	}
}

func TestWhenAFenceIsNeeded(t *testing.T) {
	mine := &Epoch{Claim: Claim{ID: ID{Era: 2}}, Claimed: true}
	starting := &Epoch{Claim: Claim{ID: ID{Era: 1}}, Claimed: true}
	closed := epochOf(Claim{Closed: true})

	for name, c := range map[string]struct {
		epochs []*Epoch
		want   bool
	}{
		"on a new lane":                  {epochs: []*Epoch{mine}},
		"after a closed claim":           {epochs: []*Epoch{closed, mine}},
		"after an open claim":            {epochs: []*Epoch{epochOf(Claim{}), mine}, want: true},
		"after one that may be starting": {epochs: []*Epoch{closed, starting, mine}, want: true},
	} {
		history := History{Epochs: c.epochs}
		if got := history.NeedsFence(mine.ID); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
