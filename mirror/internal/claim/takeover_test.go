package claim

import "testing"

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
