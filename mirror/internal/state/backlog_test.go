package state

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"mirrord/spool/batch"
)

func TestABacklogKeepsEachKeysLastRecordInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var got backlog
		var want []entry
		var offset int64
		for range rapid.IntRange(1, 5).Draw(t, "batches") {
			var w batch.Workspace
			for range rapid.IntRange(1, 10).Draw(t, "records") {
				e := entry{offset, rapid.StringMatching("[a-e]").Draw(t, "key"), rapid.SampledFrom([][]byte{nil, {}, {1}, {2, 3, 4}}).Draw(t, "value")}
				want = append(slices.DeleteFunc(want, func(old entry) bool { return old.key == e.key }), e)
				w.Add(new(batch.NewRecord(offset, 1, []byte(e.key), e.value)))
				offset++
			}
			b, err := w.Finish(nil, batch.Compression{}, nil)
			if err != nil || got.add(new(batch.Workspace), b) != nil {
				t.Fatal("the batch was not taken", err)
			}
			clear(b)
		}
		records, next := got.take()
		if next != offset || !slices.EqualFunc(records, want, func(a *entry, b entry) bool {
			return a.key == b.key && a.offset == b.offset && bytes.Equal(a.value, b.value) && (a.value == nil) == (b.value == nil)
		}) {
			t.Fatalf("got %v before %d, want %v before %d", records, next, want, offset)
		}
	})
}
