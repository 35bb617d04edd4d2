package offsetmap

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMarksNeverSkipARecordAndStayBounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type landed struct {
			partition      int32
			source, target int64
		}
		var trail Marks
		var all []landed
		next := map[int32]int64{0: 0, 1: 0}
		for i := range rapid.IntRange(1, 2*maxMarks).Draw(t, "marks") {
			trail, _ = trail.Add(Mark{Time: time.Unix(int64(i), 0), Source: map[int32]int64{0: next[0], 1: next[1]}, Target: []int64{int64(len(all))}})
			partition := rapid.Int32Range(0, 1).Draw(t, "partition")
			all = append(all, landed{partition, next[partition], int64(len(all))})
			next[partition]++
		}
		commits := map[int32]int64{0: rapid.Int64Range(0, next[0]).Draw(t, "commit")}
		if rapid.Bool().Draw(t, "both") {
			commits[1] = rapid.Int64Range(0, next[1]).Draw(t, "other")
		}
		from := trail.Translate(commits, true)[0]
		if len(trail) > maxMarks || slices.ContainsFunc(all, func(r landed) bool { return r.source >= commits[r.partition] && r.target < from }) {
			t.Fatalf("%d marks, and %v gives %d", len(trail), commits, from)
		}
		if last := trail[len(trail)-1]; trail.Translate(next, true)[0] != last.Target[0] {
			t.Fatal("a group that has read everything is not at the last mark")
		}
	})
}
