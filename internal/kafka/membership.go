package kafka

import (
	"context"
	"time"

	"github.com/IBM/sarama"
)

// rebalanceTimeout is how long a coordinator waits for members to join again. It is
// below silenceTimeout, since the answer to a join comes only then.
const rebalanceTimeout = 10 * time.Second

// Membership is a static member's place in a group, for one goroutine. Static
// means that it keeps its assignment across a restart within Grace.
type Membership struct {
	Cluster *Cluster
	Group   string
	Name    string
	Grace   time.Duration

	Generation  int32
	id          string
	coordinator string // its address, or empty if it must be looked up
}

// Offer is what one member brought to a rebalance.
type Offer struct {
	Name string
	Data []byte
}

func (m *Membership) call(ctx context.Context, ask func(*sarama.Broker) (Code, error)) error {
	if err := m.findCoordinator(ctx); err != nil {
		return err
	}

	err := m.Cluster.with(ctx, m.coordinator, func(conn *Conn) error {
		code, err := ask(conn.broker)
		if err != nil {
			return err
		}
		return asError(code)
	})

	switch Classify(err) {
	case OK:
	case Rebalancing:
		if Is(err, sarama.ErrUnknownMemberId, ErrFencedInstanceID) {
			m.id = "" // the next join asks for a new one
		}
	default:
		m.coordinator = ""
	}
	return err
}

func (m *Membership) findCoordinator(ctx context.Context) error {
	if m.coordinator != "" {
		return nil
	}
	if _, err := m.Cluster.Refresh(ctx); err != nil {
		return err
	}

	addr, err := m.Cluster.findCoordinator(ctx, sarama.CoordinatorGroup, m.Group)
	m.coordinator = addr
	return err
}

// Join takes part in a rebalance, and gives our assignment. If we are to lead it,
// plan makes everyone's, in the order of the offers.
func (m *Membership) Join(ctx context.Context, offer []byte, plan func([]Offer) ([][]byte, error)) (assignment []byte, err error) {
	joined, err := m.joinGroup(ctx, offer)
	if err != nil {
		return nil, err
	}
	m.id = joined.MemberId
	m.Generation = joined.GenerationId

	request := &sarama.SyncGroupRequest{Version: 3, GroupId: m.Group, GenerationId: m.Generation, MemberId: m.id, GroupInstanceId: &m.Name}
	if joined.LeaderId == m.id {
		assignments, err := plan(offersOf(joined))
		if err != nil {
			return nil, err
		}
		for i, member := range joined.Members {
			request.AddGroupAssignment(member.MemberId, assignments[i])
		}
	}

	err = m.call(ctx, func(b *sarama.Broker) (Code, error) {
		synced, err := b.SyncGroup(request)
		if err != nil {
			return 0, err
		}
		assignment = synced.MemberAssignment
		return synced.Err, nil
	})
	return assignment, err
}

func (m *Membership) joinGroup(ctx context.Context, offer []byte) (*sarama.JoinGroupResponse, error) {
	request := &sarama.JoinGroupRequest{
		Version:          5,
		GroupId:          m.Group,
		MemberId:         m.id,
		GroupInstanceId:  &m.Name,
		ProtocolType:     clientID,
		SessionTimeout:   int32(m.Grace.Milliseconds()),
		RebalanceTimeout: int32(rebalanceTimeout.Milliseconds()),
	}
	request.AddGroupProtocol("sticky", offer)

	var joined *sarama.JoinGroupResponse
	err := m.call(ctx, func(b *sarama.Broker) (Code, error) {
		response, err := b.JoinGroup(request)
		if err != nil {
			return 0, err
		}
		joined = response
		return response.Err, nil
	})
	return joined, err
}

func offersOf(joined *sarama.JoinGroupResponse) []Offer {
	var offers []Offer
	for _, member := range joined.Members {
		name := member.MemberId
		if member.GroupInstanceId != nil {
			name = *member.GroupInstanceId
		}
		offers = append(offers, Offer{Name: name, Data: member.Metadata})
	}
	return offers
}

// Heartbeat confirms that our assignment stands.
func (m *Membership) Heartbeat(ctx context.Context) error {
	return m.call(ctx, func(b *sarama.Broker) (sarama.KError, error) {
		response, err := b.Heartbeat(&sarama.HeartbeatRequest{Version: 3, GroupId: m.Group, GenerationId: m.Generation, MemberId: m.id, GroupInstanceId: &m.Name})
		if err != nil {
			return 0, err
		}
		return response.Err, nil
	})
}
