package kafka

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fetching is a cluster of one embedded broker, and a session on all of its partitions.
func fetching(t *testing.T, fetchMemory int64) (*kfake.Cluster, *Conn, *Session) {
	t.Helper()
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(fewPartitions+1, "topic"))
	must(t, err)
	t.Cleanup(fake.Close)
	c := NewCluster(Options{Brokers: fake.ListenAddrs(), FetchMemory: fetchMemory})
	t.Cleanup(c.Close)
	meta, err := c.Refresh(t.Context())
	must(t, err)
	var route Route
	s := new(Session)
	for _, tp := range meta.Partitions("topic") {
		route, err = meta.Route(tp)
		must(t, err)
		s.Set(Want{Route: route, LastEpoch: -1, MaxBytes: 1 << 10})
	}
	conn, err := c.Dial(t.Context(), route.Broker)
	must(t, err)
	t.Cleanup(conn.Close)
	return fake, conn, s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAnAnswerThatWasNotThrottledVouchesForIdlePartitions(t *testing.T) {
	fake, conn, s := fetching(t, 1<<20)
	for i, throttled := range []bool{false, false, true} {
		if throttled {
			fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
				return &kmsg.FetchResponse{Version: r.GetVersion(), SessionID: s.id, ThrottleMillis: 1}, nil, true
			})
		}
		must(t, conn.Fetch(t.Context(), FetchOptions{MaxBytes: 1 << 20}, s, func(Want, *Fetched) {}))
		if !s.Incremental() || s.Vouches() == throttled {
			t.Errorf("answer %d, throttled %t: in a session %t, vouches %t", i, throttled, s.Incremental(), s.Vouches())
		}
	}
}

func TestAQuietFetchWaitsForNoMemoryThatABacklogHolds(t *testing.T) {
	const fetchMemory = 1 << 20
	_, conn, s := fetching(t, fetchMemory)
	held, err := conn.cluster.fetches.Borrow(t.Context(), fetchMemory)
	must(t, err)
	defer held.Return()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	answered := 0
	must(t, conn.Fetch(ctx, FetchOptions{Quiet: true, MaxBytes: 1 << 10}, s, func(Want, *Fetched) { answered++ }))
	if answered != s.Len() {
		t.Errorf("%d of %d partitions were answered", answered, s.Len())
	}
}
