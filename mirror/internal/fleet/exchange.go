package fleet

// What the daemons of a fleet tell each other, so that each can report on all.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/lag"
	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/state"
)

// lanesPerPart keeps a record well below a broker's limit for one.
const lanesPerPart = 200

// memberStatus is a part of one daemon's status. It leaves out lanes that are idle.
type memberStatus struct {
	Owner  string         `json:"owner"`
	Member *status.Member `json:"member,omitempty"` // in the first part
	Synced *time.Time     `json:"groups_synced,omitempty"`
	Lanes  []status.Lane  `json:"lanes,omitempty"`
}

const memberStatuses = state.Note[memberStatus](state.KindMember)

func idle(l status.Lane) bool {
	caughtUp := l.LagRecords != nil && *l.LagRecords == 0 && l.RecordsPerSecond == 0
	return l.State == status.Running && l.Cause == "" && caughtUp && l.Losses == nil
}

// Announce queues this daemon's status, for the caller to flush. It is for one goroutine.
func (s *Service) Announce(store *state.Store) {
	own := slices.DeleteFunc(s.Status(), func(l status.Lane) bool { return l.Remote })
	self := s.describe(own)

	parts := []*memberStatus{{Owner: s.Target.Owner, Member: &self, Synced: s.GroupsSynced()}}
	for some := range slices.Chunk(slices.DeleteFunc(own, idle), lanesPerPart) {
		parts = append(parts, &memberStatus{Owner: s.Target.Owner, Lanes: some})
	}
	stale := make([]*memberStatus, max(0, s.announcedParts-len(parts)))
	s.announcedParts = len(parts)

	for i, part := range append(parts, stale...) {
		memberStatuses.Put(store, s.Source.Kafka().ID(), s.Config.Fleet, fmt.Sprint(s.Name, "/", i), part)
	}
}

// describe sums up this daemon, given its own lanes.
func (s *Service) describe(own []status.Lane) status.Member {
	total := status.NoFigures()
	topics := map[string][]int32{}
	for _, l := range own {
		total.Add(l.Figures)
		topics[l.Topic] = append(topics[l.Topic], l.Partition)
	}

	m := status.Member{
		Name:             s.Name,
		Source:           s.Source.Kafka().Name,
		Target:           s.Cluster.Name,
		State:            status.MemberActive,
		Lanes:            len(own),
		Topics:           topics,
		LagRecords:       total.LagRecords,
		RecordsPerSecond: total.RecordsPerSecond,
		BytesPerSecond:   total.BytesPerSecond,
	}
	m.SpoolBytes, _ = s.Spool.Usage()
	for _, l := range s.Lanes.All() {
		if snapshot := l.Snapshot(); snapshot.Phase == lane.OwnedElsewhere && !snapshot.NeedsNoSpool() {
			m.Awaiting++
		}
	}

	switch {
	case s.Leaving() && len(own)+m.Awaiting == 0:
		m.State = status.MemberEmpty
	case s.Leaving():
		m.State = status.MemberLeaving
	case !s.Current():
		m.State = status.MemberJoining
	}
	return m
}

// heard is what the other daemons have said.
type heard struct {
	members      []status.Member
	leaderSynced *time.Time
	// carried has the partitions of each daemon that is not silent, by topic.
	carried map[string]map[string][]int32
	lanes   map[daemonsLane]*status.Lane
}

// daemonsLane is one daemon's word on a lane. An empty daemon stands for any.
type daemonsLane struct{ daemon, lane string }

// hear sorts the daemons' parts. members must be one reading of the assignment, since a
// rebalance can empty it at any moment.
func hear(parts map[string]memberStatus, self string, members []string, silent func(owner string) bool) heard {
	h := heard{carried: map[string]map[string][]int32{}, lanes: map[daemonsLane]*status.Lane{}}
	for item, part := range parts {
		name := claim.MemberOf(item)
		rank := slices.Index(members, name)
		switch {
		case name == self || rank < 0:
		case part.Member != nil:
			if silent(part.Owner) {
				part.Member.State = status.MemberSilent
				part.Member.LagRecords = nil
			} else {
				h.carried[name] = part.Member.Topics
			}
			h.members = append(h.members, *part.Member)
			if rank == 0 {
				h.leaderSynced = part.Synced
			}
		case !silent(part.Owner):
			for i, l := range part.Lanes {
				laneName := claim.Lane{Topic: l.Topic, Partition: l.Partition, TargetTopic: l.TargetTopic}.Name()
				h.lanes[daemonsLane{daemon: name, lane: laneName}] = &part.Lanes[i]
				h.lanes[daemonsLane{lane: laneName}] = &part.Lanes[i]
			}
		}
	}
	return h
}

// listen takes in the others' status, for the lanes that they own and the list of members.
func (s *Service) listen(store *state.Store) {
	sourceID := s.Source.Kafka().ID()
	parts := memberStatuses.All(store, sourceID, s.Config.Fleet)
	members := s.Members()
	silent := func(owner string) bool { return store.Silence(owner) > 2*s.Tick+5*time.Second }

	// The leader deletes what is left of earlier processes, and of daemons that are gone.
	for item, part := range parts {
		name := claim.MemberOf(item)
		leftOver := name == s.Name && part.Owner != s.Target.Owner || name != s.Name && !slices.Contains(members, name)
		if leftOver && s.Leads() && silent(part.Owner) {
			memberStatuses.Put(store, sourceID, s.Config.Fleet, item, nil)
		}
	}

	h := hear(parts, s.Name, members, silent)
	remote := map[*lane.Lane]*status.Lane{}
	for _, l := range s.Lanes.All() {
		if l.Phase() != lane.OwnedElsewhere {
			continue
		}
		current, started := store.Current(l.Key())
		if started {
			l.Follow(current.Position)
		}
		shown := s.remoteStatus(l, current, h)
		if shown.NextOffset != nil && shown.LagRecords != nil {
			s.Source.HearOfEnd(l.From, *shown.NextOffset+*shown.LagRecords)
		}
		remote[l] = shown
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.others = h.members
	s.leaderSynced = h.leaderSynced
	s.remote = remote
}

// remoteStatus shows a lane as its daemon last did. One that is carried and not told of is idle.
func (s *Service) remoteStatus(l *lane.Lane, current claim.Claim, h heard) *status.Lane {
	holder := claim.MemberOf(current.Owner)
	carried := slices.Contains(h.carried[holder][l.From.Topic], l.From.Partition)
	told := h.lanes[daemonsLane{lane: l.Name()}]
	if carried {
		told = h.lanes[daemonsLane{daemon: holder, lane: l.Name()}]
	}

	shown := lag.Bare(l, s.Cluster.Name)
	shown.Daemon = holder
	shown.LostRecords = current.Lost
	shown.RepeatedRecords = current.Repeated
	if current.Started {
		shown.NextOffset = new(current.Position.Next)
	}
	switch {
	case told != nil:
		shown = *told
	case current.Hold == claim.Promoted:
		shown.Condition = lane.Promotion.Condition()
	case carried:
		shown.State = status.Running
		shown.Figures = status.NoFigures()
	default:
		shown.Unattended = true
		shown.Condition = status.Condition{
			State:  status.Waiting,
			Cause:  "no daemon of the fleet reports on it",
			Remedy: "see `mirrord fleet status`; a dead daemon's partitions move after the grace period",
		}
	}

	shown.Remote = true
	if old := s.Remote(l); told == nil && old != nil && old.State == shown.State {
		shown.Since = old.Since
	}
	shown.Since = cmp.Or(shown.Since, time.Now())
	return &shown
}

// Remote gives what is known of a lane that another daemon owns, or nil. It must not be changed.
func (s *Service) Remote(l *lane.Lane) *status.Lane {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.remote[l]
}

// LeaderSynced is when the daemon that leads last synced the groups, if it has said.
func (s *Service) LeaderSynced() *time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leaderSynced
}

// Daemons lists the fleet's daemons, given the lanes of all this daemon's links.
func (s *Service) Daemons(lanes []status.Lane) []status.Member {
	own := slices.DeleteFunc(slices.Clone(lanes), func(l status.Lane) bool {
		return l.Remote || l.Target != s.Cluster.Name || l.Source != s.Source.Kafka().Name
	})
	self := s.describe(own)
	self.Self = true

	s.mu.Lock()
	all := append(slices.Clone(s.others), self)
	s.mu.Unlock()

	slices.SortFunc(all, func(a, b status.Member) int { return strings.Compare(a.Name, b.Name) })
	return all
}
