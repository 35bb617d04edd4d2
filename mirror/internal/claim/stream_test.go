package claim

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

func TestSequencesSurviveTheWiresWrap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		near := rapid.Int64Range(0, 5).Draw(t, "wraps")<<31 + rapid.Int64Range(0, math.MaxInt32).Draw(t, "near")
		seq := max(0, near+rapid.Int64Range(-1e9, 1e9).Draw(t, "distance"))

		wire := WireSequence(seq)
		if wire < 0 || unwrap(wire, near) != seq {
			t.Fatalf("%d became %d", seq, unwrap(wire, near))
		}
	})
}
