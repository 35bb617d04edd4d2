package kafka

// Keeping what we say of a cluster fresh. A broker that hangs fails no request for a long time,
// and an idle mirror sends it few.

import (
	"context"
	"fmt"
	"slices"
	"time"

	"mirrord/internal/pause"
)

const pingEvery = 5 * time.Second

// Watch asks each broker for a sign of life until ctx ends. If none gives one, the refresh that
// follows makes the cluster Down within brokerTimeout.
func (c *Cluster) Watch(ctx context.Context) {
	for pause.For(ctx, pingEvery) {
		addresses := c.Metadata().addresses()
		silent := slices.Clone(addresses)
		for _, answer := range c.askEach(ctx, addresses, []string{}) {
			silent = slices.DeleteFunc(silent, func(addr string) bool { return addr == answer.From })
		}
		c.noteSilent(silent)

		// A refresh also ends a failure or a doubt, which may otherwise stand for a whole refresh_interval.
		if len(silent) == len(addresses) || c.Down() != nil || c.aloneSince.Load() != nil {
			_, _ = c.Refresh(ctx) // Down gives the outcome
		}
	}
}

// noteSilent keeps the error of a failed attempt to connect, which says more.
func (c *Cluster) noteSilent(addresses []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, addr := range addresses {
		if c.reach[addr] == nil {
			c.reach[addr] = errSilent
		}
	}
}

// Down is nil only while the cluster is known to answer. It does not let an old success stand
// while a newer request hangs, and sends nothing.
func (c *Cluster) Down() error {
	outcome := c.outcome.Load()
	askedAt := c.asking.Load()
	switch {
	case outcome != nil && *outcome != nil:
		return *outcome
	case askedAt != nil && time.Since(*askedAt) > brokerTimeout:
		return fmt.Errorf("cluster %s: %w", c.Name, errSilent)
	case outcome == nil:
		return ErrNotReached
	default:
		return c.doubt()
	}
}

// Throttled is not nil while a broker holds us back for a quota, or has a moment ago.
func (c *Cluster) Throttled() error {
	if time.Since(time.UnixMilli(c.throttledUntil.Load())) > pingEvery {
		return nil
	}
	return fmt.Errorf("a quota on %s throttles client id %q", c.Name, c.clientID)
}
