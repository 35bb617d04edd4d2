package kafka

// Asking other brokers whether one is right.
//
// A broker that is cut off from its controller does not know that. It goes on answering as the
// leader of what it led, under the old leader epoch, so no request to it fails. But the
// controller fences it, and from then on no other broker lists it.

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// A refresh asks two other brokers for their list of brokers, at most every crossCheckEvery.
	// Two, since one may be the bootstrap address under another name.
	witnessesPerCheck = 2
	crossCheckEvery   = 2 * time.Second
	parallelWitnesses = 16
	// A broker that is dead leaves the others' lists within aloneTimeout. KRaft's
	// session lasts 9 s, and ZooKeeper's 18 s.
	aloneTimeout = 20 * time.Second
)

// crossChecks is the state of the refreshes' cross-checks, which run one at a time.
type crossChecks struct {
	at   time.Time
	turn int
}

// crossCheck gives fresh, or another broker's metadata if that one has seen a broker leave.
func (c *Cluster) crossCheck(ctx context.Context, fresh, last *Metadata) *Metadata {
	if len(fresh.Brokers) < 2 {
		c.aloneSince.Store(nil)
		return fresh
	}
	if fresh.From == last.From && time.Since(c.crossChecks.at) < crossCheckEvery {
		return fresh
	}
	defer func() { c.crossChecks.at = time.Now() }()

	lists := c.askEach(ctx, c.nextWitnesses(fresh), []string{})
	c.noteAlone(len(lists)+fresh.ownVote() < 2)
	for _, list := range lists {
		if !list.lacksABrokerOf(fresh) {
			continue
		}
		theirs, err := c.readMetadata(ctx, list.From, nil)
		if err == nil && !theirs.isBehind(fresh) {
			c.noteAlone(false)
			return theirs
		}
	}
	return fresh
}

func (c *Cluster) nextWitnesses(m *Metadata) []string {
	others := slices.DeleteFunc(m.addresses(), func(addr string) bool { return addr == m.From })
	witnesses := make([]string, min(witnessesPerCheck, len(others)))
	for i := range witnesses {
		c.crossChecks.turn++
		witnesses[i] = others[c.crossChecks.turn%len(others)]
	}
	return witnesses
}

// ownVote counts the broker that gave the metadata, if it cannot be among the witnesses.
func (m *Metadata) ownVote() int {
	if slices.Contains(m.addresses(), m.From) {
		return 1
	}
	return 0
}

func (m *Metadata) lacksABrokerOf(other *Metadata) bool {
	for id := range other.Brokers {
		if _, listed := m.Brokers[id]; !listed {
			return true
		}
	}
	return false
}

// askEach gives the metadata of those brokers that answer soon.
func (c *Cluster) askEach(ctx context.Context, addresses, topics []string) []*Metadata {
	timeout := 2*time.Second + 20*c.RoundTrip() // enough to connect and log in

	var mu sync.Mutex
	var answers []*Metadata
	var group errgroup.Group
	group.SetLimit(parallelWitnesses)
	for _, addr := range addresses {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			if answer, err := c.readMetadata(ctx, addr, topics); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers = append(answers, answer)
			}
			return nil
		})
	}
	_ = group.Wait() // a broker that fails just has no vote
	return answers
}

func (c *Cluster) noteAlone(alone bool) {
	if alone {
		c.aloneSince.CompareAndSwap(nil, new(time.Now()))
	} else {
		c.aloneSince.Store(nil)
	}
}

// doubt is not nil while the one broker that answers keeps listing others that do not.
// Nothing that it says is then known to be current.
func (c *Cluster) doubt() error {
	since := c.aloneSince.Load()
	if since == nil || time.Since(*since) < aloneTimeout {
		return nil
	}
	return c.errAlone(c.Metadata())
}

func (c *Cluster) errAlone(m *Metadata) error {
	return fmt.Errorf("cluster %s: possibly %w: no other broker confirms what %s says, so it may be cut off from its controller; "+
		"make the other brokers reachable", c.Name, ErrStaleMetadata, m.From)
}

// Confirm asks every broker about some topics. It fails if one knows better than m does or, in a
// cluster of several, if fewer than two agree with it. Call it after reading the evidence
// for anything that cannot be undone, such as a truncation or a deletion.
func (c *Cluster) Confirm(ctx context.Context, m *Metadata, topics []string) error {
	if len(m.Brokers) < 2 || len(topics) == 0 {
		return nil
	}

	votes := 0
	for _, answer := range c.askEach(ctx, m.addresses(), topics) {
		if !answer.isBehind(m) && (m.isBehind(answer) || answer.lacksABrokerOf(m)) {
			c.prefer(answer.From)
			return fmt.Errorf("cluster %s: %w from %s: %s has newer", c.Name, ErrStaleMetadata, m.From, answer.From)
		}
		if !answer.isBehind(m) && maps.Equal(answer.idsOf(topics), m.idsOf(topics)) {
			votes++
		}
	}
	if votes < 2 {
		return c.errAlone(m)
	}
	return nil
}

func (m *Metadata) idsOf(topics []string) map[string]TopicID {
	ids := map[string]TopicID{}
	for _, name := range topics {
		if topic := m.Topics[name]; topic != nil {
			ids[name] = topic.ID
		}
	}
	return ids
}

// ConfirmLeader is Confirm for what was read by way of a route.
func (c *Cluster) ConfirmLeader(ctx context.Context, route Route) error {
	m := c.Metadata()
	current, err := m.Route(route.TopicPartition)
	if err != nil {
		return err
	}
	if current.Epoch != route.Epoch || current.TopicID != route.TopicID {
		return fmt.Errorf("%s: %w", route.TopicPartition, ErrFencedLeaderEpoch)
	}
	return c.Confirm(ctx, m, []string{route.Topic})
}
