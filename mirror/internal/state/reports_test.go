package state

import (
	"testing"
	"time"

	"mirrord/mirror/internal/claim"
)

func TestAReportOfAnySizeIsStoredInSmallRecords(t *testing.T) {
	s := newTestStore()
	lanes := make([]claim.Lane, 1000)
	for i := range lanes {
		lanes[i] = testLane
		lanes[i].Partition = int32(i)
		s.Save(claim.NewAuthor(lanes[i], claim.Claim{Owner: "daemon"}))
	}
	s.loopBack(t)

	for _, behind := range []int{3, 1000, 40, 0} {
		report := Report{Written: time.Now(), Seen: time.Now(), Behind: map[string]Backlog{}}
		for _, lane := range lanes[:behind] {
			report.Behind[lane.Name()] = Backlog{Spooled: 7, End: 9}
		}
		s.SaveReport(testLane.Source, "daemon", report)
		for key, value := range s.pending {
			if len(value) > 2*reportPartBytes {
				t.Errorf("with %d lanes behind, %s has %d bytes", behind, key, len(value))
			}
		}
		s.loopBack(t)

		for i, lane := range lanes {
			got := s.Report(lane)
			if got.Written.IsZero() || (got.End == 9) != (i < behind) {
				t.Fatalf("with %d lanes behind, lane %d has %+v", behind, i, got)
			}
		}
	}
	if len(s.reports) != 1 {
		t.Errorf("%d parts are left of an empty report", len(s.reports))
	}
}
