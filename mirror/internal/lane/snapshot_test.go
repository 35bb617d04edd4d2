package lane

import (
	"slices"
	"testing"
	"time"

	"mirrord/mirror/internal/claim"
)

func TestWhichIncidentsAreShownAsLosses(t *testing.T) {
	removed := claim.Incident{Kind: claim.SourceRemoved, Time: time.Unix(1, 0), Lost: 3}

	for name, c := range map[string]struct {
		incident claim.Incident
		listed   bool
	}{
		"the same again":   {incident: removed},
		"a later one":      {incident: claim.Incident{Kind: claim.SourceRemoved, Time: time.Unix(2, 0)}, listed: true},
		"repeats":          {incident: claim.Incident{Kind: claim.Repeats, Time: removed.Time, Repeated: 2}, listed: true},
		"a skipped record": {incident: claim.Incident{Kind: claim.Skipped, Lost: 1}, listed: true},
		"a foreign writer": {incident: claim.Incident{Kind: claim.ForeignWriter}},
	} {
		if got := withLosses(nil, removed, c.incident); (len(got) == 2) != c.listed || got[0].Lost != 3 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestTheOldestLossGoesAndAnEarlierListStays(t *testing.T) {
	var incidents []claim.Incident
	for i := range int64(maxLosses + 1) {
		incidents = append(incidents, claim.Incident{Kind: claim.Dropped, Time: time.Unix(i, 0), From: i})
	}
	full := withLosses(nil, incidents[:maxLosses]...)
	copied := slices.Clone(full)

	got := withLosses(full, incidents[maxLosses])
	if len(got) != maxLosses || got[0].From != 1 || got[maxLosses-1].From != maxLosses {
		t.Errorf("got %+v", got)
	}
	if !slices.Equal(full, copied) {
		t.Errorf("the earlier list became %+v", full)
	}
}
