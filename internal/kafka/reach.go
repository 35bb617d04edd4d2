package kafka

// Which brokers can be reached, and for how long their certificates last.

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// seedID stands for the broker id of a bootstrap address.
const seedID = -1

var (
	// ErrNotReached is why a cluster is Down before its first answer or failure.
	ErrNotReached = errors.New("not reached yet")
	errSilent     = errors.New("it does not answer")
)

// Reachability is how a cluster answered when it was last asked for metadata.
type Reachability struct {
	// Err is nil only if it did answer.
	Err error
	// LastContact is zero if it never has.
	LastContact time.Time
	Brokers     []BrokerReach
}

// BrokerReach is how the last attempt to connect to one address went.
type BrokerReach struct {
	ID      int32 // -1 for a seed
	Address string
	Tried   bool
	Err     error

	// Only Probe gives the negotiated versions.
	FetchVersion   int16
	ProduceVersion int16
}

// CertificateExpiry is when certificates expire. A time is zero if it is not known.
type CertificateExpiry struct {
	Client time.Time
	Trust  time.Time
	Broker time.Time // the earliest of all brokers
}

// Reachability reports what is already known, and sends nothing.
func (c *Cluster) Reachability() Reachability {
	meta := c.Metadata()
	brokers := c.addresses(meta, len(meta.Brokers) == 0)

	c.mu.Lock()
	for i := range brokers {
		b := &brokers[i]
		b.Err, b.Tried = c.reach[b.Address]
	}
	c.mu.Unlock()

	return Reachability{Err: c.Down(), LastContact: meta.Taken, Brokers: brokers}
}

// addresses lists the advertised brokers, and the seeds if asked to, by address.
func (c *Cluster) addresses(meta *Metadata, withSeeds bool) []BrokerReach {
	ids := map[string]int32{}
	if withSeeds {
		for _, seed := range c.seeds {
			ids[seed] = seedID
		}
	}
	for id, addr := range meta.Brokers {
		ids[addr] = id
	}

	var all []BrokerReach
	for _, addr := range slices.Sorted(maps.Keys(ids)) {
		all = append(all, BrokerReach{ID: ids[addr], Address: addr})
	}
	return all
}

// Probe opens a connection to every seed and every advertised broker.
func (c *Cluster) Probe(ctx context.Context) []BrokerReach {
	all := c.addresses(c.Metadata(), true)

	var wg sync.WaitGroup
	for i := range all {
		wg.Go(func() { c.probe(ctx, &all[i]) })
	}
	wg.Wait()
	return all
}

func (c *Cluster) probe(ctx context.Context, b *BrokerReach) {
	b.Tried = true
	conn, err := c.dial(ctx, b.Address)
	if err != nil {
		b.Err = err
		return
	}
	defer conn.Close()

	b.FetchVersion = conn.version(kmsg.Fetch, newestFetch)
	b.ProduceVersion = conn.version(kmsg.Produce, newestProduce)
}

// Certificates says when the certificates of the connections' two ends expire.
func (c *Cluster) Certificates() CertificateExpiry {
	var expiry CertificateExpiry
	expiry.Client, expiry.Trust = c.TLS.Expiry()

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, addr := range c.Metadata().Brokers {
		ends := c.certificates[addr]
		if ends.IsZero() {
			continue
		}
		if expiry.Broker.IsZero() || ends.Before(expiry.Broker) {
			expiry.Broker = ends
		}
	}
	return expiry
}
