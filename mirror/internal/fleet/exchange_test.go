package fleet

import (
	"maps"
	"slices"
	"testing"
	"time"

	"mirrord/internal/status"
)

// partsOf is the status of daemons that each carry one lane, and last synced the groups at
// the second that is their index.
func partsOf(names ...string) map[string]memberStatus {
	parts := map[string]memberStatus{}
	for i, name := range names {
		member := &status.Member{Name: name, State: status.MemberActive, Topics: map[string][]int32{"orders": {int32(i)}}}
		parts[name+"/0"] = memberStatus{Owner: name + "/pid", Member: member, Synced: new(time.Unix(int64(i), 0))}
		parts[name+"/1"] = memberStatus{Owner: name + "/pid", Lanes: []status.Lane{{Topic: "orders", Partition: int32(i)}}}
	}
	return parts
}

// A rebalance can empty or change the list of members at any moment.
func TestOnlyTheOtherCurrentMembersAreHeard(t *testing.T) {
	for name, c := range map[string]struct {
		members, carrying []string
		silent            string
		listed            int
		leaderSynced      int64 // zero for none
	}{
		"all":                     {members: []string{"b", "c", "self"}, carrying: []string{"b", "c"}, listed: 2, leaderSynced: 1},
		"with no members":         {},
		"with only new ones":      {members: []string{"x", "y"}},
		"after the leader left":   {members: []string{"c", "self"}, carrying: []string{"c"}, listed: 1, leaderSynced: 2},
		"while this daemon leads": {members: []string{"self", "c"}, carrying: []string{"c"}, listed: 1},
		"with a silent one":       {members: []string{"b", "c"}, silent: "c", carrying: []string{"b"}, listed: 2, leaderSynced: 1},
	} {
		h := hear(partsOf("self", "b", "c"), "self", c.members, func(owner string) bool { return owner == c.silent+"/pid" })

		if got := slices.Sorted(maps.Keys(h.carried)); !slices.Equal(got, c.carrying) || len(h.lanes) != 2*len(c.carrying) {
			t.Errorf("%s: %v carry partitions, with the lanes %v", name, got, h.lanes)
		}
		if len(h.members) != c.listed {
			t.Errorf("%s: the members are %+v", name, h.members)
		}
		for _, m := range h.members {
			if (m.State == status.MemberSilent) != (m.Name == c.silent) {
				t.Errorf("%s: %s is %s", name, m.Name, m.State)
			}
		}
		if (h.leaderSynced == nil) != (c.leaderSynced == 0) || h.leaderSynced != nil && h.leaderSynced.Unix() != c.leaderSynced {
			t.Errorf("%s: the leader synced at %v", name, h.leaderSynced)
		}
	}
}
