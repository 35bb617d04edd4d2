package lane

import (
	"slices"
	"testing"

	"mirrord/internal/kafka"
)

func specOf(from, to string) Spec {
	return Spec{From: kafka.TopicPartition{Topic: from}, To: kafka.TopicPartition{Topic: to}}
}

func TestOnlyOneLaneWritesToAPartition(t *testing.T) {
	for name, c := range map[string]struct {
		spec              Spec
		admitted, invalid bool
	}{
		"the same again":           {spec: specOf("orders", "copy")},
		"under another name":       {spec: specOf("orders", "other"), admitted: true},
		"another topic, same name": {spec: specOf("payments", "copy"), admitted: true, invalid: true},
	} {
		var registry Registry
		first := &Lane{Spec: specOf("orders", "copy")}
		registry.Add(first)

		admitted := registry.Admit(&c.spec)
		if admitted != c.admitted || (c.spec.Invalid != nil) != c.invalid {
			t.Errorf("%s: admitted: %t, invalid: %v", name, admitted, c.spec.Invalid)
		}
		if !admitted {
			continue
		}

		second := &Lane{Spec: c.spec}
		registry.Add(second)
		registry.Remove(second)
		if registry.Writer(first.To) != first {
			t.Errorf("%s: the first lane is no longer its partition's writer", name)
		}
	}
}

func TestRemovingALaneChangesNoEarlierList(t *testing.T) {
	var registry Registry
	first := &Lane{Spec: specOf("a", "a")}
	second := &Lane{Spec: specOf("b", "b")}
	registry.Add(first)
	registry.Add(second)
	before := registry.All()

	registry.Remove(first)
	if !slices.Equal(before, []*Lane{first, second}) || !slices.Equal(registry.All(), []*Lane{second}) {
		t.Errorf("the lists are %v and %v", before, registry.All())
	}
	if !registry.Admit(new(specOf("a", "a"))) {
		t.Error("the lane cannot be added again")
	}
}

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
