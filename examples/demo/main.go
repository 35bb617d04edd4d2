// Command demo mirrors traffic between two embedded Kafka clusters, takes the
// target away and back, and shows that the copy is equal.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"mirrord/config"
	"mirrord/internal/pause"
	"mirrord/mirror"
)

const (
	topic      = "orders"
	partitions = 4
	perStep    = 20_000
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	out        io.Writer
	east, west *kfake.Cluster
	westLink   *link
	daemon     *mirror.Daemon
	cfg        *config.Config
	written    int
}

func run(ctx context.Context, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "mirrord-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	d := &demo{out: out, westLink: &link{}}
	if d.east, err = kfake.NewCluster(kfake.ClusterID("east"), kfake.SeedTopics(partitions, topic)); err != nil {
		return err
	}
	defer d.east.Close()
	if d.west, err = kfake.NewCluster(kfake.ClusterID("west"), kfake.ListenFn(d.westLink.listen)); err != nil {
		return err
	}
	defer d.west.Close()

	flags := map[string]string{"source": d.east.ListenAddrs()[0], "target": d.west.ListenAddrs()[0], "whitelist": topic, "spool-dir": dir}
	fmt.Fprintf(out, "Two embedded clusters are up. Starting the mirror, as with\n  mirrord run --source %s --target %s --whitelist %s\n\n",
		flags["source"], flags["target"], topic)
	if d.cfg, err = config.Load(config.Input{Flags: flags}); err != nil {
		return err
	}
	if d.daemon, err = mirror.Open(d.cfg, slog.New(slog.DiscardHandler)); err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error { return d.daemon.Run(running, false) })
	err = d.play(ctx)
	stop()
	return errors.Join(err, group.Wait(), d.daemon.Close())
}

func (d *demo) play(ctx context.Context) error {
	for _, step := range []struct {
		title    string
		targetUp bool
		write    int
		lag      int64
	}{
		{"Traffic flows.", true, perStep, 0},
		{"The target is gone; the spool takes the traffic.", false, perStep, perStep},
		{"The target is back; the spool drains.", true, 0, 0},
	} {
		d.westLink.set(step.targetUp)
		if err := errors.Join(d.write(ctx, step.write), d.await(ctx, step.title, step.lag)); err != nil {
			return err
		}
	}
	return d.compare(ctx)
}

func (d *demo) write(ctx context.Context, n int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(d.east.ListenAddrs()...), kgo.DefaultProduceTopic(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	var records []*kgo.Record
	for range n {
		d.written++
		records = append(records, kgo.KeyStringRecord(fmt.Sprint("customer-", d.written%997), fmt.Sprintf(`{"order":%d}`, d.written)))
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

// await waits until the daemon's own status shows all but lag records delivered.
func (d *demo) await(ctx context.Context, title string, wantLag int64) error {
	for pause.For(ctx, 20*time.Millisecond) {
		var delivered, lag int64
		report := d.daemon.Status()
		for _, lane := range report.Lanes {
			if delivered += lane.DeliveredRecords; lane.LagRecords != nil {
				lag += *lane.LagRecords
			}
		}
		if lag == wantLag && delivered+lag == int64(d.written) {
			fmt.Fprintf(d.out, "%-50s written %6d  delivered %6d  lag %6d\n", title, d.written, delivered, lag)
			return nil
		}
	}
	return fmt.Errorf("%q did not come about: %w", title, ctx.Err())
}

func (d *demo) compare(ctx context.Context) error {
	source, err := read(ctx, d.east, d.written)
	if err != nil {
		return err
	}
	target, err := read(ctx, d.west, d.written)
	if err != nil {
		return err
	}
	for partition := range int32(partitions) {
		if !slices.EqualFunc(source[partition], target[partition], func(a, b *kgo.Record) bool {
			return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && a.Timestamp.Equal(b.Timestamp)
		}) {
			return fmt.Errorf("partition %d differs", partition)
		}
	}
	found, err := mirror.Translate(ctx, d.cfg, mirror.Query{Scope: mirror.Scope{Topic: topic}, Offsets: []int64{1234}})
	if err == nil {
		fmt.Fprintf(d.out, "\nThe copy is equal: %d records, each once and in order.\n", d.written)
		fmt.Fprintf(d.out, "Asked of the target alone, source offset 1234 of %s-0 is target offset %d.\n", topic, found[0].TargetOffset)
	}
	return err
}

// read consumes at least n records, by partition.
func read(ctx context.Context, cluster *kfake.Cluster, n int) (map[int32][]*kgo.Record, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics(topic))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	records := map[int32][]*kgo.Record{}
	for n > 0 && err == nil {
		fetches := client.PollFetches(ctx)
		fetches.EachRecord(func(r *kgo.Record) { records[r.Partition] = append(records[r.Partition], r) })
		n, err = n-fetches.NumRecords(), fetches.Err()
	}
	return records, err
}
