package lane

import "testing"

func TestEveryLaneHasItsTurnAtInspection(t *testing.T) {
	for _, count := range []int{0, 1, maxPerTurn, maxPerTurn + 1, 7001, 10_000, 33_333} {
		var registry Registry
		for range count {
			registry.Add(new(Lane))
		}

		seen := map[*Lane]bool{}
		for round := range maxTurns {
			for _, l := range registry.InTurn(17 + round) {
				seen[l] = true
			}
		}
		if len(seen) != count {
			t.Errorf("%d of %d lanes were inspected", len(seen), count)
		}
	}
}
