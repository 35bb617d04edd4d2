package fleet

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"mirrord/internal/kafka"
)

// maxUnits bounds the partitions of a fleet.
const maxUnits = 1_000_000

// offer is what a member tells the leader.
type offer struct {
	// Topics has the number of units of assignment in each topic that it can carry.
	Topics  map[string]int32 `json:"topics"`
	Leaving bool             `json:"leaving,omitempty"`

	Owned      map[string][]int32 `json:"owned,omitempty"`
	Generation int32              `json:"generation"`
	// Nonce makes each offer differ, since an unchanged one starts no rebalance.
	Nonce int64 `json:"nonce"`
}

// basis sums up what a plan depends on.
func (o offer) basis() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, o.Topics, o.Leaving)))
}

// shed gives up units, from each topic in turn, until no more than a fair part is left.
// The sticky strategy deals out free units quickly, but takes milliseconds for each one
// that it must move, and thousands would outlast the grace period.
func (o offer) shed(fair int, counts map[string]int32) {
	surplus := -fair
	for topic, owned := range o.Owned {
		o.Owned[topic] = slices.DeleteFunc(owned, func(unit int32) bool { return unit >= counts[topic] })
		surplus += len(o.Owned[topic])
	}

	topics := slices.Sorted(maps.Keys(o.Owned))
	for surplus > 0 {
		topics = slices.DeleteFunc(topics, func(topic string) bool { return len(o.Owned[topic]) == 0 })
		for _, topic := range topics[:min(surplus, len(topics))] {
			o.Owned[topic] = o.Owned[topic][:len(o.Owned[topic])-1]
			surplus--
		}
	}
}

// assignment is what the leader tells a member.
type assignment struct {
	Owned      map[string][]int32 `json:"owned"`             // sorted
	Planned    map[string]int32   `json:"planned,omitempty"` // what the member offered, which it fills in itself
	Members    []string           `json:"members"`
	Basis      string             `json:"basis"`
	Generation int32              `json:"generation"`
}

// plan assigns the partitions evenly, and moves as few as it can. It gives an encoded
// assignment for each offer.
func plan(received []kafka.Offer, generation int32) ([][]byte, error) {
	offers := map[string]offer{}
	for _, r := range received {
		decoded, err := decode[offer](r.Data)
		if err != nil {
			return nil, fmt.Errorf("member %.80q: %w", r.Name, err)
		}
		offers[r.Name] = decoded
	}
	planned, err := assign(takers(offers))
	if err != nil {
		return nil, err
	}

	members := slices.Sorted(maps.Keys(offers))
	all := make([][]byte, len(received))
	for i, r := range received {
		for _, owned := range planned[r.Name] {
			slices.Sort(owned)
		}
		all[i], err = encode(assignment{Owned: planned[r.Name], Members: members, Basis: offers[r.Name].basis(), Generation: generation})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// takers leaves out the members that are leaving, unless all are.
func takers(offers map[string]offer) map[string]offer {
	staying := maps.Clone(offers)
	maps.DeleteFunc(staying, func(_ string, o offer) bool { return o.Leaving })
	if len(staying) == 0 {
		return offers
	}
	return staying
}

func assign(takers map[string]offer) (map[string]map[string][]int32, error) {
	counts := map[string]int32{}
	for _, o := range takers {
		for topic, n := range o.Topics {
			counts[topic] = max(counts[topic], n)
		}
	}

	units := map[string][]int32{}
	total := 0
	for topic, n := range counts {
		total += int(n)
		if total > maxUnits {
			return nil, fmt.Errorf("the fleet has over %d partitions; split it", maxUnits)
		}
		for unit := range n {
			units[topic] = append(units[topic], unit)
		}
	}

	// A fair part is known only if every member can carry every topic.
	alike := true
	for _, o := range takers {
		alike = alike && len(o.Topics) == len(counts)
	}
	members := map[string]kafka.StickyMember{}
	for name, o := range takers {
		if alike {
			o.shed((total-1)/len(takers)+1, counts)
		}
		members[name] = kafka.StickyMember{Topics: slices.Sorted(maps.Keys(o.Topics)), Owned: o.Owned, Generation: o.Generation}
	}
	return kafka.AssignSticky(members, units)
}
