package mirror_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"mirrord/config"
	"mirrord/filter"
	"mirrord/mirror"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// twoClusters starts two embedded clusters, with three records in east's topic
// orders, and gives a configuration that mirrors that topic to west.
func twoClusters(ctx context.Context) (cfg *config.Config, stop func()) {
	east, err := kfake.NewCluster(kfake.ClusterID("east"), kfake.SeedTopics(1, "orders"))
	check(err)
	west, err := kfake.NewCluster(kfake.ClusterID("west"))
	check(err)
	dir, err := os.MkdirTemp("", "mirror-example-")
	check(err)

	producer, err := kgo.NewClient(kgo.SeedBrokers(east.ListenAddrs()...), kgo.DefaultProduceTopic("orders"))
	check(err)
	defer producer.Close()
	check(producer.ProduceSync(ctx, kgo.StringRecord("a"), kgo.StringRecord("b"), kgo.StringRecord("c")).FirstErr())

	whitelist, err := filter.Compile("orders")
	check(err)

	cfg = &config.Config{
		Clusters: map[string]config.Cluster{
			"east": {Brokers: east.ListenAddrs()},
			"west": {Brokers: west.ListenAddrs()},
		},
		Mirrors: []config.Mirror{{Source: "east", Targets: []string{"west"}, Topics: filter.Topics{Whitelist: whitelist}}},
		Spool:   config.Spool{Dir: dir},
	}
	stop = func() {
		east.Close()
		west.Close()
		os.RemoveAll(dir)
	}
	return cfg, stop
}

// A daemon runs in the background while the program waits for it and checks the copy.
func Example() {
	ctx := context.Background()
	cfg, stopClusters := twoClusters(ctx)
	defer stopClusters()

	daemon, err := mirror.Open(cfg, nil)
	check(err)

	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- daemon.Run(running, false) }()

	_, err = mirror.Wait(ctx, cfg, mirror.Scope{}, time.Minute, nil)
	check(err)
	comparisons, err := mirror.Verify(ctx, cfg, mirror.VerifyOptions{})
	check(err)
	for _, c := range comparisons {
		fmt.Printf("%s-%d: %d equal, %d different\n", c.Topic, c.Partition, c.Equal, c.Different)
	}

	stop()
	check(<-stopped)
	check(daemon.Close())
	// Output: orders-0: 3 equal, 0 different
}

// Failover promotes the target's topics, and says where the mirrored records end.
func ExampleFailover() {
	ctx := context.Background()
	cfg, stopClusters := twoClusters(ctx)
	defer stopClusters()

	daemon, err := mirror.Open(cfg, nil)
	check(err)
	check(daemon.Run(ctx, true))
	check(daemon.Close())

	result, err := mirror.Failover(ctx, cfg, mirror.FailoverOptions{})
	check(err)
	for _, p := range result.Partitions {
		fmt.Printf("%s-%d has the source's records below offset %d\n", p.TargetTopic, p.Partition, p.SourceOffset)
	}
	// Output: orders-0 has the source's records below offset 3
}
