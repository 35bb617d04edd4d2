package audit

import (
	"testing"

	"pgregory.net/rapid"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/offsetmap"
)

func TestTheForkIsNeverFoundTooLateAndExactlyWhereNothingWasCleaned(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.Int64Range(1, 200).Draw(t, "records")
		fork := rapid.Int64Range(0, count).Draw(t, "fork")
		sourceEnd := rapid.Int64Range(fork, count+10).Draw(t, "the source's end")
		cleaned := rapid.MapOf(rapid.Int64Range(0, count), rapid.Just(true)).Draw(t, "cleaned")
		window := rapid.Int64Range(1, 8).Draw(t, "window")

		late := &offsetmap.Table{Origin: offsetmap.Step{Seq: count, Offset: count}}
		records := offsetmap.Map{{Count: count, Plan: &offsetmap.Table{}, Anchors: &offsetmap.Table{}, Late: late}}
		s := newForkSearch(records, kafka.Span{End: sourceEnd}, 0, count)
		for s.low < s.high {
			middle := s.low + (s.high-s.low)/2
			found := probed{lastEqual: none, firstDifferent: none}
			for i := middle; i < min(s.high, middle+window) && found.firstDifferent == none; i++ {
				if !cleaned[i] && i < fork {
					found.lastEqual = i
				} else if !cleaned[i] {
					found.firstDifferent = i
				}
			}
			s.narrow(middle, found)
		}

		if got := s.fork(0); got > fork || got != fork && len(cleaned) == 0 {
			t.Fatalf("without a suspicion, the fork is found at %d", got)
		}
		if got := s.fork(fork); got != fork {
			t.Fatalf("the right suspicion is changed to %d", got)
		}
	})
}

func TestASuspicionStandsWhenRetentionHasPassedIt(t *testing.T) {
	late := &offsetmap.Table{Origin: offsetmap.Step{Seq: 200, Offset: 200}}
	records := offsetmap.Map{{Count: 200, Plan: &offsetmap.Table{}, Anchors: &offsetmap.Table{}, Late: late}}
	s := newForkSearch(records, kafka.Span{Start: 150, End: 300}, 0, 200)
	s.narrow(150, probed{lastEqual: none, firstDifferent: 150})

	// The spool may still have the new records from 100 to 150.
	if got := s.fork(100); got != 100 {
		t.Errorf("the fork is found at %d, want 100", got)
	}
}
