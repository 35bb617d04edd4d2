package claim

import (
	"testing"

	"mirrord/mirror/internal/state"
)

func TestWhereASuccessorStarts(t *testing.T) {
	for name, c := range map[string]struct {
		then    *state.Position
		settled int64
		resend  *int64
		want    int64
	}{
		"after what landed":                  {nil, 14, nil, 114},
		"after a skip":                       {&state.Position{Next: 111}, 10, nil, 111},
		"after a skip that a request beat":   {&state.Position{Next: 111}, 14, nil, 114},
		"in a new lineage":                   {&state.Position{Lineage: 1, Next: 3}, 14, new(int64(1)), 3},
		"at a batch that landed out of turn": {nil, 14, new(int64(105)), 105},
	} {
		prior := &state.Epoch{Claim: state.Claim{From: 100, Settled: 10, Position: state.Position{Next: 110}, Then: c.then}}
		prior.Plan.Origin.Offset = 100
		w := &state.Writer{}
		if follow(w, prior, &Findings{Tail: state.Tail{Settled: c.settled}, Resend: c.resend}); w.From != c.want {
			t.Errorf("%s: starts at %d, want %d", name, w.From, c.want)
		}
	}
}
