package kafka

import (
	"cmp"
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
	Cluster     *Cluster
	Group, Name string
	Grace       time.Duration

	Generation      int32
	id, coordinator string
}

// Offer is what one member brought to a rebalance.
type Offer struct {
	Name string
	Data []byte
}

func (m *Membership) call(ctx context.Context, ask func(*sarama.Broker) (sarama.KError, error)) (err error) {
	if m.coordinator == "" {
		if _, err = m.Cluster.Refresh(ctx); err == nil {
			m.coordinator, err = m.Cluster.findCoordinator(ctx, sarama.CoordinatorGroup, m.Group)
		}
		if err != nil {
			return err
		}
	}
	err = m.Cluster.with(ctx, m.coordinator, func(conn *Conn) error {
		code, err := ask(conn.broker)
		if err != nil {
			return err
		}
		return asError(code)
	})
	if Is(err, sarama.ErrUnknownMemberId, sarama.ErrFencedInstancedId) {
		m.id = ""
	} else if err != nil && Classify(err) != Rebalancing {
		m.coordinator = ""
	}
	return err
}

// Join takes part in a rebalance, and gives our assignment. If we are to lead it,
// plan makes everyone's, in the order of the offers.
func (m *Membership) Join(ctx context.Context, offer []byte, plan func([]Offer) ([][]byte, error)) (assignment []byte, err error) {
	join := &sarama.JoinGroupRequest{
		Version: 5, GroupId: m.Group, MemberId: m.id, GroupInstanceId: &m.Name, ProtocolType: clientID,
		SessionTimeout: int32(m.Grace.Milliseconds()), RebalanceTimeout: int32(rebalanceTimeout.Milliseconds()),
	}
	join.AddGroupProtocol("sticky", offer)
	var joined *sarama.JoinGroupResponse
	if err := m.call(ctx, func(b *sarama.Broker) (code sarama.KError, err error) {
		if joined, err = b.JoinGroup(join); err == nil {
			code = joined.Err
		}
		return code, err
	}); err != nil {
		return nil, err
	}
	m.id, m.Generation = joined.MemberId, joined.GenerationId
	sync := &sarama.SyncGroupRequest{Version: 3, GroupId: m.Group, GenerationId: m.Generation, MemberId: m.id, GroupInstanceId: &m.Name}
	if joined.LeaderId == m.id {
		var offers []Offer
		for _, member := range joined.Members {
			offers = append(offers, Offer{*cmp.Or(member.GroupInstanceId, &member.MemberId), member.Metadata})
		}
		assignments, err := plan(offers)
		if err != nil {
			return nil, err
		}
		for i, member := range joined.Members {
			sync.AddGroupAssignment(member.MemberId, assignments[i])
		}
	}
	err = m.call(ctx, func(b *sarama.Broker) (sarama.KError, error) {
		synced, err := b.SyncGroup(sync)
		if err != nil {
			return 0, err
		}
		assignment = synced.MemberAssignment
		return synced.Err, nil
	})
	return assignment, err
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
