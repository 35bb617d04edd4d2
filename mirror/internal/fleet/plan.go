package fleet

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"mirrord/internal/kafka"
)

// maxShares bounds the partitions that a fleet shares.
const maxShares = 1_000_000

// offer is what a member tells the leader.
type offer struct {
	// Topics has the number of shares in each topic that it can carry.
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

// shed gives up shares, from each topic in turn, until no more than a fair part is left.
// The sticky strategy deals out free shares quickly, but takes milliseconds for each one
// that it must move, and thousands would outlast the grace period.
func (o offer) shed(fair int, counts map[string]int32) {
	surplus := -fair
	for topic, owned := range o.Owned {
		o.Owned[topic] = slices.DeleteFunc(owned, func(share int32) bool { return share >= counts[topic] })
		surplus += len(o.Owned[topic])
	}
	for topics := slices.Sorted(maps.Keys(o.Owned)); surplus > 0; {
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

// plan shares the partitions out evenly, and moves as few as it can.
func plan(received []kafka.Offer, generation int32) ([][]byte, error) {
	offers := make([]offer, len(received))
	members, counts, names := map[string]kafka.StickyMember{}, map[string]int32{}, []string{}
	for i, r := range received {
		var err error
		if offers[i], err = decode[offer](r.Data); err != nil {
			return nil, fmt.Errorf("member %.80q: %w", r.Name, err)
		}
		names = append(names, r.Name)
	}
	staying := slices.ContainsFunc(offers, func(o offer) bool { return !o.Leaving })
	takers := map[string]offer{}
	for i, o := range offers {
		if o.Leaving && staying {
			continue
		}
		for topic, n := range o.Topics {
			counts[topic] = max(counts[topic], n)
		}
		takers[names[i]] = o
	}
	shares, total := map[string][]int32{}, 0
	for topic, n := range counts {
		if total += int(n); total > maxShares {
			return nil, fmt.Errorf("the fleet has over %d partitions; split it", maxShares)
		}
		for share := range n {
			shares[topic] = append(shares[topic], share)
		}
	}
	alike := !slices.ContainsFunc(slices.Collect(maps.Values(takers)), func(o offer) bool { return len(o.Topics) < len(counts) })
	for name, o := range takers {
		if alike {
			o.shed((total-1)/len(takers)+1, counts)
		}
		members[name] = kafka.StickyMember{Topics: slices.Sorted(maps.Keys(o.Topics)), Owned: o.Owned, Generation: o.Generation}
	}
	planned, err := kafka.AssignSticky(members, shares)
	all := make([][]byte, len(offers))
	for i := 0; i < len(offers) && err == nil; i++ {
		for _, owned := range planned[names[i]] {
			slices.Sort(owned)
		}
		all[i], err = encode(assignment{Owned: planned[names[i]], Members: slices.Sorted(slices.Values(names)), Basis: offers[i].basis(), Generation: generation})
	}
	return all, err
}
