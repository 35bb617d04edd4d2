package ingest

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestThinnedArrivalsStillCoverEachOffsetsTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var all []arrival
		times := []int64{0}
		for end := range int64(rapid.IntRange(1, 500).Draw(t, "arrivals")) {
			times = append(times, times[end]+rapid.Int64Range(1, 1000).Draw(t, "gap"))
			all = thin(append(all, arrival{1, end + 1, times[end], times[end+1]}))
		}
		for offset, at := range times[1:] {
			a := all[slices.IndexFunc(all, func(a arrival) bool { return a.End > int64(offset) })]
			if got := (Span{a.From, a.At}).Time(at).UnixMilli(); got != at || len(all) > maxArrivals {
				t.Fatalf("offset %d came at %d and reads %d, among %d arrivals", offset, at, got, len(all))
			}
		}
	})
}
