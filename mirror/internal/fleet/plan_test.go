package fleet

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"mirrord/internal/kafka"
)

// rebalance plans for some offers, and gives each its assignment as its past.
func rebalance(offers map[string]*offer, generation int32) (owners map[string]string, err error) {
	var received []kafka.Offer
	for name, o := range offers {
		data, _ := json.Marshal(o)
		received = append(received, kafka.Offer{Name: name, Data: data})
	}
	all, err := plan(received, generation)
	owners = map[string]string{}
	for i, data := range all {
		var m Member
		m.Restore(data)
		o := offers[received[i].Name]
		o.Owned, o.Generation = m.current.Load().Owned, generation
		for topic, shares := range o.Owned {
			for _, share := range shares {
				if key := fmt.Sprint(topic, share); owners[key] != "" || !m.Owns(topic, share) {
					return nil, fmt.Errorf("%s has two owners, or is not found", key)
				}
				owners[fmt.Sprint(topic, share)] = received[i].Name
			}
		}
	}
	return owners, err
}

func TestEachShareHasOneOwnerAndOnlyALeaversMove(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics := map[string]int32{"a-": rapid.Int32Range(1, 30).Draw(t, "a"), "b-": rapid.Int32Range(1, 30).Draw(t, "b")}
		offers := map[string]*offer{}
		for i := range rapid.IntRange(2, 5).Draw(t, "daemons") {
			offers[fmt.Sprint(i)] = &offer{Topics: topics}
		}
		before, err := rebalance(offers, 1)
		offers["0"].Leaving = true
		after, again := rebalance(offers, 2)
		if err != nil || again != nil || len(before) != int(topics["a-"]+topics["b-"]) || len(after) != len(before) {
			t.Fatal(before, after, err, again)
		}
		loads := make([]int, len(offers))
		for share, owner := range after {
			if loads[owner[0]-'0']++; owner == "0" || before[share] != "0" && before[share] != owner {
				t.Fatalf("%s went from %s to %s", share, before[share], owner)
			}
		}
		if slices.Max(loads[1:])-slices.Min(loads[1:]) > 1 {
			t.Fatal(loads)
		}
	})
}

func TestOnlyWhatANewcomerGetsMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics := map[string]int32{"a-": rapid.Int32Range(1, 60).Draw(t, "a"), "b-": rapid.Int32Range(1, 60).Draw(t, "b")}
		offers := map[string]*offer{}
		for i := range rapid.IntRange(1, 4).Draw(t, "daemons") {
			offers[fmt.Sprint(i)] = &offer{Topics: topics}
		}
		before, err := rebalance(offers, 1)
		offers["new"] = &offer{Topics: topics}
		after, again := rebalance(offers, 2)
		if err != nil || again != nil || len(after) != len(before) {
			t.Fatal(before, after, err, again)
		}
		moved := 0
		for share, owner := range after {
			if owner != before[share] {
				if moved++; owner != "new" {
					t.Fatalf("%s went from %s to %s", share, before[share], owner)
				}
			}
		}
		if fair := len(after) / len(offers); moved < fair || moved > fair+1 {
			t.Fatalf("%d of %d shares moved", moved, len(after))
		}
	})
}

func BenchmarkAThirdDaemonJoinsTenThousandPartitions(b *testing.B) {
	topics := map[string]int32{}
	for i := range 100 {
		topics[fmt.Sprint(i, "-")] = 100
	}
	for b.Loop() {
		offers := map[string]*offer{"a": {Topics: topics}, "b": {Topics: topics}}
		_, err := rebalance(offers, 1)
		offers["c"] = &offer{Topics: topics}
		if _, again := rebalance(offers, 2); err != nil || again != nil {
			b.Fatal(err, again)
		}
	}
}
