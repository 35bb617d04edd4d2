package drain

// What the daemons of a fleet tell each other, so that each can report on all.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"mirrord/internal/status"
	"mirrord/mirror/internal/state"
)

// lanesPerNote keeps a note well below a broker's limit for one record.
const lanesPerNote = 200

// bulletin is a part of one daemon's word. It leaves out lanes that are idle.
type bulletin struct {
	Owner  string         `json:"owner"`
	Member *status.Member `json:"member,omitempty"` // in the first part
	Synced *time.Time     `json:"groups_synced,omitempty"`
	Lanes  []status.Lane  `json:"lanes,omitempty"`
}

const bulletins = state.Note[bulletin](state.KindMember)

// peers is the link's part of the exchange. Only its reporting goroutine uses it.
type peers struct{ parts int }

func idle(l status.Lane) bool {
	return l.State == status.Running && l.Cause == "" && l.LagRecords != nil && *l.LagRecords == 0 && l.RecordsPerSecond == 0 && l.Losses == nil
}

// announce queues this daemon's bulletin.
func (k *Link) announce(store *state.Store, lanes []status.Lane) {
	own := slices.DeleteFunc(slices.Clone(lanes), func(l status.Lane) bool { return l.Remote })
	self := k.member(own)
	sync, _ := k.Groups()
	parts := []*bulletin{{Owner: k.Owner, Member: &self, Synced: sync.LastSuccess}}
	for some := range slices.Chunk(slices.DeleteFunc(own, idle), lanesPerNote) {
		parts = append(parts, &bulletin{Owner: k.Owner, Lanes: some})
	}
	stale := make([]*bulletin, max(0, k.peers.parts-len(parts)))
	for i, part := range append(parts, stale...) {
		bulletins.Put(store, k.Source.Kafka().ID(), k.Config.Fleet, fmt.Sprint(k.fleet.Name, "/", i), part)
	}
	k.peers.parts = len(parts)
}

func (k *Link) member(own []status.Lane) status.Member {
	m := status.Member{Name: k.fleet.Name, Source: k.Source.Kafka().Name, Target: k.Target.Name, State: status.MemberActive, Lanes: len(own), Topics: map[string][]int32{}}
	total := status.NoFigures()
	for _, l := range own {
		total.Add(l.Figures)
		m.Topics[l.Topic] = append(m.Topics[l.Topic], l.Partition)
	}
	m.LagRecords, m.RecordsPerSecond, m.BytesPerSecond = total.LagRecords, total.RecordsPerSecond, total.BytesPerSecond
	m.SpoolBytes, _ = k.Spool.Usage()
	for _, l := range k.allLanes() {
		if l.mu.Lock(); l.view.dormant && !l.spare() {
			m.Awaiting++
		}
		l.mu.Unlock()
	}
	switch {
	case k.fleet.Leaving() && len(own)+m.Awaiting == 0:
		m.State = status.MemberEmpty
	case k.fleet.Leaving():
		m.State = status.MemberLeaving
	case !k.fleet.Current():
		m.State = status.MemberJoining
	}
	return m
}

// listen takes in the others' bulletins, for the dormant lanes and the list of members.
func (k *Link) listen(store *state.Store) {
	// By daemon and lane. An empty name gives any daemon's word.
	told, carried := map[[2]string]*status.Lane{}, map[string]map[string][]int32{}
	var members []status.Member
	var synced *time.Time
	for item, b := range bulletins.All(store, k.Source.Kafka().ID(), k.Config.Fleet) {
		name, _, _ := strings.Cut(item, "/")
		silent := store.Silence(b.Owner) > 2*k.tick()+5*time.Second
		switch {
		case name == k.fleet.Name && b.Owner == k.Owner:
		case name == k.fleet.Name || !slices.Contains(k.fleet.Members(), name):
			if k.leads() && silent {
				bulletins.Put(store, k.Source.Kafka().ID(), k.Config.Fleet, item, nil)
			}
		case b.Member != nil:
			if silent {
				b.Member.State, b.Member.LagRecords = status.MemberSilent, nil
			} else {
				carried[name] = b.Member.Topics
			}
			if members = append(members, *b.Member); name == k.fleet.Members()[0] {
				synced = b.Synced
			}
		case !silent:
			for i, l := range b.Lanes {
				lane := state.Lane{Topic: l.Topic, Partition: l.Partition, TargetTopic: l.TargetTopic}.Name()
				told[[2]string{name, lane}], told[[2]string{"", lane}] = &b.Lanes[i], &b.Lanes[i]
			}
		}
	}
	for _, l := range k.allLanes() {
		if l.snapshot().dormant {
			claim, _ := store.Current(l.key())
			holder, name := state.MemberOf(claim.Owner), l.key().Name()
			if slices.Contains(carried[holder][l.source.Topic], l.source.Partition) {
				l.follow(claim, told[[2]string{holder, name}], true)
			} else {
				l.follow(claim, told[[2]string{"", name}], false)
			}
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.members, k.leaderSynced = members, synced
}

// follow shows a dormant lane as its daemon last did. One that is carried and not told of is idle.
func (l *lane) follow(claim state.Claim, told *status.Lane, carried bool) {
	s := l.bareStatus()
	if s.Daemon, s.LostRecords, s.RepeatedRecords = state.MemberOf(claim.Owner), claim.Lost, claim.Repeated; claim.Started {
		s.NextOffset = &claim.Position.Next
	}
	switch {
	case told != nil:
		s = *told
	case claim.Hold == state.Promoted:
		s.Condition = errPromoted.condition()
	case carried:
		s.State, s.Figures = status.Running, status.NoFigures()
	default:
		s.Unattended = true
		s.Condition = status.Condition{State: status.Waiting, Cause: "no daemon of the fleet reports on it", Remedy: "see `mirrord fleet status`; a dead daemon's lanes move after the grace period"}
	}
	s.Remote = true
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.view.remote; told == nil && old != nil && old.State == s.State {
		s.Since = old.Since
	}
	if s.Since = cmp.Or(s.Since, time.Now()); l.view.dormant {
		l.view.remote = &s
		if claim.Started {
			l.view.Position, l.view.Filled = new(claim.Position), true
		}
	}
}

// Members lists the fleet's daemons, given this link's lanes.
func (k *Link) Members(lanes []status.Lane) []status.Member {
	if k.fleet == nil {
		return nil
	}
	self := k.member(slices.DeleteFunc(slices.Clone(lanes), func(l status.Lane) bool {
		return l.Remote || l.Target != k.Target.Name || l.Source != k.Source.Kafka().Name
	}))
	self.Self = true
	k.mu.Lock()
	all := append(slices.Clone(k.members), self)
	k.mu.Unlock()
	slices.SortFunc(all, func(a, b status.Member) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// origins is where `start` put a topic's partitions, for the daemons that come later.
const origins = state.Note[map[int32]state.Position](state.KindOrigin)

func (g *ledger) shareOrigins(store *state.Store) {
	byTopic := map[string]map[int32]state.Position{}
	for _, l := range g.link.allLanes() {
		if c := l.cursor(); c.Position != nil && !c.Filled {
			if byTopic[l.target.Topic] == nil {
				byTopic[l.target.Topic] = map[int32]state.Position{}
			}
			byTopic[l.target.Topic][l.source.Partition] = state.Position{TopicID: c.Position.TopicID, Next: c.Position.Next}
		}
	}
	for topic, positions := range byTopic {
		origins.Put(store, g.link.Source.Kafka().ID(), topic, "start", &positions)
	}
}
