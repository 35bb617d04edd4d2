package kafka

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
)

func TestEveryConnectionGoesThroughTheDialer(t *testing.T) {
	fake, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	defer fake.Close()

	errCut := errors.New("the link is cut")
	var cut atomic.Bool
	var dials atomic.Int32
	dialer := func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		if cut.Load() {
			return nil, errCut
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	c := NewCluster(Options{Brokers: fake.ListenAddrs(), Dialer: dialer})
	defer c.Close()

	if err := c.Reachability().Err; !errors.Is(err, ErrNotReached) {
		t.Errorf("before any request: %v", err)
	}

	meta, err := c.Refresh(t.Context())
	must(t, err)
	must(t, c.Reachability().Err)
	if dials.Load() != 1 {
		t.Errorf("one request took %d dials", dials.Load())
	}

	cut.Store(true)
	_, err = c.Dial(t.Context(), meta.Controller)
	failure, ok := errors.AsType[*ConnectError](err)
	if !ok || failure.Stage != StageTCP || !errors.Is(err, errCut) {
		t.Errorf("over a cut link: %v", err)
	}
	if b := c.Reachability().Brokers[0]; !b.Tried || !errors.Is(b.Err, errCut) {
		t.Errorf("the broker is reported as %+v", b)
	}
}
