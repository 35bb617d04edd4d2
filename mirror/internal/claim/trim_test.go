package claim

import (
	"slices"
	"testing"

	"mirrord/internal/kafka"
)

func TestWhichClaimsAreObsolete(t *testing.T) {
	unlinked := ID{Producer: kafka.Producer{ID: 7}}

	for name, c := range map[string]struct {
		older    *Epoch
		logStart int64
		want     []int16 // producer epochs
	}{
		"while the target has all":             {},
		"while it has some of the first claim": {logStart: 5},
		"while it has all of the second":       {logStart: 10},
		"once the second has begun to expire":  {logStart: 11, want: []int16{1}},
		"once all has expired":                 {logStart: 1000, want: []int16{1}},
		"one that never started":               {older: &Epoch{Claim: Claim{ID: unlinked}, Claimed: true}, want: []int16{0}},
		"one that was closed and replaced":     {older: epochOf(Claim{ID: unlinked, Closed: true}), want: []int16{0}},
		"one that may yet leave a stray":       {older: epochOf(Claim{ID: unlinked})},
	} {
		history := twoClaims()
		if c.older != nil {
			history.Epochs = slices.Insert(history.Epochs, 0, c.older)
		}

		var got []int16
		for _, obsolete := range history.Obsolete(c.logStart).Claims {
			got = append(got, obsolete.ID.Producer.Epoch)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the epochs %v are obsolete, want %v", name, got, c.want)
		}
	}
}

func TestOnlyTheOldestIncidentsAreObsolete(t *testing.T) {
	history := twoClaims()
	for i := range int64(maxIncidents + 2) {
		history.Incidents = append(history.Incidents, Incident{From: i})
	}

	if got := history.Obsolete(0).Incidents; !slices.Equal(got, history.Incidents[:2]) {
		t.Errorf("got %+v", got)
	}
}
