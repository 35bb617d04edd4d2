// Package fleet says which daemon should carry which partition to one target, by
// that target's group coordinator. It is only advice: the claims in the state topic
// and their fences keep the promises, whatever a daemon believes.
package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/notice"
	"mirrord/internal/pause"
)

// GroupPrefix begins the names of fleets' groups.
const GroupPrefix = "mirrord-fleet-"

// GroupName names a fleet's group for the source cluster with the given id.
func GroupName(fleet, sourceID string) string { return GroupPrefix + fleet + "-" + sourceID }

const (
	beatEvery = 500 * time.Millisecond
	// An assignment is current if the coordinator confirmed it within this time.
	currentFor = 3 * time.Second
)

// Member is one daemon's part in one link's group.
type Member struct {
	Name    string
	Grace   time.Duration
	Notices *notice.Logger
	// Group gives the group's name, once that is known.
	Group func() string
	// Topics gives the number of units of assignment in each topic.
	Topics func() map[string]int32
	// Assigned is called with each new assignment, which Restore takes back.
	Assigned func(saved []byte)

	current   atomic.Pointer[assignment]
	confirmed atomic.Pointer[time.Time]
	heard     atomic.Pointer[time.Time] // the last confirmation, or the start
	leaving   atomic.Bool
}

// Restore starts from the last run's assignment, or from none. Call it first.
func (m *Member) Restore(saved []byte) {
	a := new(assignment)
	if json.Unmarshal(saved, a) != nil {
		a = new(assignment)
	}
	m.current.Store(a)
	m.heard.Store(new(time.Now()))
}

// Owns reports whether a unit of assignment is ours, as far as we know.
func (m *Member) Owns(topic string, unit int32) bool {
	_, found := slices.BinarySearch(m.current.Load().Owned[topic], unit)
	return found
}

// Planned reports whether a unit of assignment is anyone's.
func (m *Member) Planned(topic string, unit int32) bool {
	return unit < m.current.Load().Planned[topic]
}

// CutOff reports that the coordinator has not answered for a grace period.
func (m *Member) CutOff() bool { return time.Since(*m.heard.Load()) > m.Grace }

// Members lists the daemons by name. The first does the work that only one should do.
func (m *Member) Members() []string { return m.current.Load().Members }

// Current reports whether the coordinator has just confirmed the assignment.
func (m *Member) Current() bool {
	at := m.confirmed.Load()
	return at != nil && time.Since(*at) < currentFor
}

// Leave asks for no partitions, or with false for a fair part again.
func (m *Member) Leave(leaving bool) { m.leaving.Store(leaving) }

// Leaving reports what Leave was last told.
func (m *Member) Leaving() bool { return m.leaving.Load() }

// Run keeps the membership until ctx ends. It does not leave the group then, so a
// restart within the grace period moves nothing.
func (m *Member) Run(ctx context.Context, target *kafka.Cluster) {
	group := &kafka.Membership{Cluster: target, Name: m.Name, Grace: m.Grace}
	var backoff pause.Backoff
	joined := false
	wait := time.Duration(0)

	for pause.For(ctx, wait) {
		group.Group = m.Group()
		if group.Group == "" {
			wait = 50 * time.Millisecond
			continue
		}

		began := time.Now()
		a := m.current.Load()
		o := offer{Topics: m.Topics(), Leaving: m.Leaving(), Owned: a.Owned, Generation: a.Generation, Nonce: began.UnixNano()}

		var err error
		if joined && a.Basis == o.basis() {
			err = m.beat(ctx, group)
			if err == nil {
				m.confirmed.Store(&began)
				m.heard.Store(&began)
				backoff.Reset()
			}
			joined = kafka.Classify(err) != kafka.Rebalancing
			wait = beatEvery
		} else {
			err = m.join(ctx, group, o)
			joined = err == nil
			wait = 0
		}

		if !joined {
			wait = backoff.Next()
		}
		m.log(ctx, err, joined || backoff.Exhausted())
	}
}

// log reports on the coordinator. A failure to join is logged only once it has lasted.
func (m *Member) log(ctx context.Context, err error, lasting bool) {
	if kafka.Is(err, kafka.ErrFencedInstanceID) {
		m.Notices.Post("twin", slog.LevelError, "another daemon has joined the fleet under this one's name", "its spool is a copy of this one's",
			slog.String("remedy", "stop one of the two, and delete .member.json in its spool directory"))
	}
	if kafka.Classify(err) != kafka.Rebalancing && (err == nil || lasting) {
		m.Notices.Track(ctx, "fleet", err, "cannot reach the fleet's coordinator; partitions stay with their daemons", "the fleet's coordinator answers again")
	}
}

// beat gives up soon enough to find a new coordinator within the grace period.
func (m *Member) beat(ctx context.Context, group *kafka.Membership) error {
	ctx, cancel := context.WithTimeout(ctx, m.Grace/2)
	defer cancel()
	return group.Heartbeat(ctx)
}

func (m *Member) join(ctx context.Context, group *kafka.Membership, o offer) error {
	data, err := encode(o)
	if err == nil {
		data, err = group.Join(ctx, data, func(offers []kafka.Offer) ([][]byte, error) { return plan(offers, group.Generation) })
	}
	if err == nil {
		data, err = m.saved(o, data)
	}
	if kafka.Is(err, kafka.ErrUnknownServerError) {
		err = fmt.Errorf("%w; with very many topics, raise max.message.bytes on the target's __consumer_offsets", err)
	}
	if err != nil {
		return fmt.Errorf("join group %s: %w", group.Group, err)
	}
	m.confirmed.Store(nil)
	m.Restore(data)
	m.Assigned(data)
	return nil
}

// saved turns the answer to an offer into what Restore takes.
func (m *Member) saved(o offer, answer []byte) ([]byte, error) {
	var a assignment
	if len(answer) > 0 { // or the coordinator has none for us, and we join again
		var err error
		a, err = decode[assignment](answer)
		if err != nil {
			return nil, fmt.Errorf("the leader: %w", err)
		}
	}

	// After a restart, the coordinator may answer with what was planned for an earlier offer.
	a.Planned = m.current.Load().Planned
	if a.Basis == o.basis() {
		a.Planned = o.Topics
	}
	return json.Marshal(a)
}
