package fleet

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"mirrord/internal/kafka"
)

// coordinatorLimit is a broker's default for one record.
const coordinatorLimit = 1 << 20

// rebalance plans for some offers, and gives each its assignment as its past.
func rebalance(offers map[string]*offer, generation int32) (owners map[string]string, err error) {
	var received []kafka.Offer
	for name, o := range offers {
		data, _ := encode(*o)
		received = append(received, kafka.Offer{Name: name, Data: data})
	}
	all, err := plan(received, generation)
	owners, stored := map[string]string{}, 0
	for i, data := range all {
		m, o := new(Member), offers[received[i].Name]
		if stored += len(received[i].Data) + len(data); stored > coordinatorLimit {
			return nil, fmt.Errorf("the coordinator would have to store over %d bytes", stored)
		}
		m.Restore(nil)
		saved, _ := m.saved(*o, data) // the shares are missed if this fails
		m.Restore(saved)
		o.Owned, o.Generation = m.current.Load().Owned, generation
		for topic, shares := range o.Owned {
			for _, share := range shares {
				if key := fmt.Sprint(topic, share); owners[key] != "" || !m.Owns(topic, share) || !m.Planned(topic, share) {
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

func TestFiveDaemonsWithTenThousandTopicsFitTheCoordinatorsRecord(t *testing.T) {
	rng, topics := rand.New(rand.NewPCG(1, 0)), map[string]int32{}
	for len(topics) < 10_000 {
		topics[fmt.Sprintf("production.team-%d.service-%d.events-%08x-", rng.IntN(50), rng.IntN(500), rng.Uint32())] = 1
	}
	offers := map[string]*offer{}
	for i := range 5 {
		offers[fmt.Sprint(i)] = &offer{Topics: topics}
	}
	for generation := range int32(2) { // the second offers also say what is owned
		if owners, err := rebalance(offers, generation); err != nil || len(owners) != len(topics) {
			t.Fatal(len(owners), err)
		}
	}
}

func FuzzOffers(f *testing.F) {
	good, _ := encode(offer{Topics: map[string]int32{"a": 3}, Owned: map[string][]int32{"a": {1}}})
	f.Add(good)
	f.Add([]byte(`{"topics":{}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if all, err := plan([]kafka.Offer{{Name: "good", Data: good}, {Name: "other", Data: data}}, 1); err == nil && len(all) != 2 {
			t.Fatalf("%d assignments for two members", len(all))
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
