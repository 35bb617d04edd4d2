package kafka

// Getting fresh metadata that is no older than what we have seen.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"mirrord/internal/pause"
)

// ErrStaleMetadata is wrapped by the error for a broker's word that others do not bear out.
var ErrStaleMetadata = errors.New("stale metadata")

// Refresh gives metadata that was asked for after the call began.
func (c *Cluster) Refresh(ctx context.Context) (*Metadata, error) {
	if err := c.refresh.Do(ctx); err != nil {
		return nil, err
	}
	return c.Metadata(), nil
}

// refreshMetadata is the call that concurrent Refreshes share.
func (c *Cluster) refreshMetadata(ctx context.Context) error {
	last := c.Metadata()
	pause.For(ctx, last.refreshGap()-time.Since(last.Taken))

	c.asking.Store(new(time.Now()))
	fresh, err := c.askAnyBroker(ctx, last)
	if err == nil {
		c.meta.Store(c.crossCheck(ctx, fresh, last))
	}
	c.asking.Store(nil)

	// A caller that gave up says nothing about the cluster.
	if ctx.Err() == nil {
		c.outcome.Store(&err)
	}
	return err
}

// refreshGap is the least time between two refreshes. A large cluster's metadata is costly
// for both sides, and failing lanes keep asking.
func (m *Metadata) refreshGap() time.Duration {
	partitions := 0
	for _, topic := range m.Topics {
		partitions += len(topic.Leaders)
	}
	return min(time.Duration(partitions)*20*time.Microsecond, time.Second)
}

// askAnyBroker gives the first answer that is not behind last.
//
// Leader epochs do go back when a cluster is restored from a snapshot. But then every broker
// says so, while a broker that is cut off from its controller is alone.
func (c *Cluster) askAnyBroker(ctx context.Context, last *Metadata) (*Metadata, error) {
	addresses := slices.Concat([]string{c.takePreferred(), last.From}, last.addresses(), c.seeds)
	failures := map[string]error{"": nil} // by address, and nil for one that answered
	var failure error
	var older *Metadata

	for i := 0; i < len(addresses); i++ {
		addr := addresses[i]
		if _, tried := failures[addr]; tried {
			continue
		}

		fresh, err := c.readMetadata(ctx, addr, nil)
		failures[addr] = err
		switch {
		case err != nil:
			// An error that the operator must fix says more than a broker that is down.
			if failure == nil || Classify(err) == Misconfigured {
				failure = err
			}
		case !fresh.isBehind(last):
			return fresh, nil
		case older == nil || older.isBehind(fresh):
			older = fresh
			addresses = append(addresses, fresh.addresses()...)
		}
	}

	if older == nil {
		return nil, fmt.Errorf("cluster %s: %w", c.Name, failure)
	}
	brokers := maps.Clone(last.Brokers)
	maps.Copy(brokers, older.Brokers)
	for id, addr := range brokers {
		if failures[addr] != nil {
			return nil, fmt.Errorf("cluster %s: %w: %s gives older leader epochs than were seen before, and broker %d does not answer; "+
				"bring that back or, if the cluster was restored without it, restart mirrord", c.Name, ErrStaleMetadata, older.From, id)
		}
	}
	return older, nil
}

func (m *Metadata) addresses() []string { return slices.Sorted(maps.Values(m.Brokers)) }

// isBehind reports whether other has a later leader epoch for some partition.
func (m *Metadata) isBehind(other *Metadata) bool {
	for name, theirs := range other.Topics {
		ours := m.Topics[name]
		if ours == nil || ours.ID != theirs.ID {
			continue
		}
		for i := range min(len(ours.Leaders), len(theirs.Leaders)) {
			if epoch := ours.Leaders[i].Epoch; epoch >= 0 && epoch < theirs.Leaders[i].Epoch {
				return true
			}
		}
	}
	return false
}

// prefer makes the next refresh ask a broker first.
func (c *Cluster) prefer(addr string) { c.preferred.Store(&addr) }

func (c *Cluster) takePreferred() string {
	if addr := c.preferred.Swap(nil); addr != nil {
		return *addr
	}
	return ""
}
