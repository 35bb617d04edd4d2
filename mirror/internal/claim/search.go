package claim

import (
	"mirrord/mirror/internal/offsetmap"
	"mirrord/spool/batch"
)

// truncationSearch finds, by content, the first delivered record that is no longer in
// place. It needs no leader epoch, so it also serves a log that was restored from a copy.
//
// A log loses only its tail. So the last record is probed first, which is nearly always
// enough, and then the search is binary.
type truncationSearch struct {
	history  *History
	records  offsetmap.Map
	count    int64
	logStart int64

	// Records below low are in place, and those from high on are gone.
	low, high int64
	probed    int64 // the record being read, or -1
	replaced  bool  // its offset holds something else
}

func newTruncationSearch(evidence Evidence, records offsetmap.Map) *truncationSearch {
	count := records.Count()
	return &truncationSearch{
		history:  evidence.History,
		records:  records,
		count:    count,
		logStart: evidence.Span.Start,
		high:     count,
		probed:   -1,
	}
}

// next concludes the last probe, and gives another. A record that cleaning or retention
// has removed gets the benefit of the doubt.
func (s *truncationSearch) next() (Read, bool) {
	if s.probed >= 0 && s.replaced {
		s.high = s.probed
	} else if s.probed >= 0 {
		s.low = s.probed + 1
	}
	s.replaced = false

	for s.low < s.high {
		s.probed = s.low + (s.high-s.low)/2
		if s.high == s.count {
			s.probed = s.count - 1
		}

		offset := s.records.Record(s.probed).TargetOffset()
		if offset >= s.logStart {
			return Read{From: offset, To: offset + 1}, true
		}
		s.low = s.probed + 1
	}
	s.probed = -1
	return Read{}, false
}

func (s *truncationSearch) visit(b batch.Batch) {
	s.replaced = !s.history.holds(b, s.records.Record(s.probed))
}

// firstGone gives the target offset of the first record that is gone, if one is.
func (s *truncationSearch) firstGone() (offset int64, found bool) {
	if s.high == s.count {
		return 0, false
	}
	return s.records.Record(s.high).TargetOffset(), true
}
