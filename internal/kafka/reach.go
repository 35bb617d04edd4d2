package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"mirrord/internal/status"
)

// addresses gives the advertised brokers' ids by address, or else the seeds with -1.
func (c *Cluster) addresses(seeds bool) map[string]int32 {
	all := map[string]int32{}
	for _, seed := range c.seeds {
		if seeds || len(c.Metadata().Brokers) == 0 {
			all[seed] = -1
		}
	}
	for id, addr := range c.Metadata().Brokers {
		all[addr] = id
	}
	return all
}

func brokerStatus(id int32, addr string, err error) status.Broker {
	b := status.Broker{ID: id, Address: addr, Reachable: new(err == nil)}
	if err != nil {
		b.Stage, b.Error = StageKafka, err.Error()
	}
	if failure, ok := errors.AsType[*ConnectError](err); ok {
		b.Stage = failure.Stage
	}
	return b
}

// Status says how the cluster answered when it was last asked for metadata.
func (c *Cluster) Status() status.Cluster {
	s := status.Cluster{Name: c.Name, ID: c.ID(), Error: "not reached yet", Brokers: c.brokers(), Certificates: c.Certificates()}
	if taken := c.Metadata().Taken; !taken.IsZero() {
		s.LastContact = &taken
	}
	switch outcome, since := c.outcome.Load(), c.asking.Load(); {
	case outcome != nil && *outcome != nil:
		s.Error = (*outcome).Error()
	case since != nil && time.Since(*since) > brokerTimeout:
		s.Error = "it does not answer"
	case outcome != nil:
		s.Up, s.Error = true, ""
	}
	return s
}

// brokers says how the last attempt to reach each broker went.
func (c *Cluster) brokers() (all []status.Broker) {
	addresses := c.addresses(false)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, addr := range slices.Sorted(maps.Keys(addresses)) {
		err, tried := c.reach[addr]
		if all = append(all, brokerStatus(addresses[addr], addr, err)); !tried {
			all[len(all)-1].Reachable = nil
		}
	}
	return all
}

// Probe opens a connection to every seed and every advertised broker.
func (c *Cluster) Probe(ctx context.Context) []status.Broker {
	addresses := c.addresses(true)
	all := make([]status.Broker, len(addresses))
	var wg sync.WaitGroup
	for i, addr := range slices.Sorted(maps.Keys(addresses)) {
		wg.Go(func() {
			conn, err := c.dial(ctx, addr)
			if all[i] = brokerStatus(addresses[addr], addr, err); err == nil {
				all[i].Fetch, all[i].Produce = conn.version(kmsg.Fetch, newestFetch), conn.version(kmsg.Produce, newestProduce)
				conn.Close()
			}
		})
	}
	wg.Wait()
	return all
}

// Certificates lists when the certificates of this connection's two ends run out.
func (c *Cluster) Certificates() (all []status.Certificate) {
	identity, trust := c.TLS.Expiry()
	c.mu.Lock()
	defer c.mu.Unlock()
	var broker time.Time
	for _, addr := range c.Metadata().Brokers {
		if ends := c.certificates[addr]; !ends.IsZero() && ends.Before(cmp.Or(broker, ends.Add(1))) {
			broker = ends
		}
	}
	for _, certificate := range []status.Certificate{{Role: "client", Expires: identity}, {Role: "trust", Expires: trust}, {Role: "broker", Expires: broker}} {
		if !certificate.Expires.IsZero() {
			all = append(all, certificate)
		}
	}
	return all
}
