package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runIn gives a command's output. The proxy is off, so modules come from the cache.
func runIn(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	cmd.Stderr = &stderr

	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

// buildAsAnotherModule gives a directory with the program in it, built where
// Go's rule on internal packages applies as it does to any user.
func buildAsAnotherModule(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("../..")
	must(t, err)

	// Starting from our go.mod pins the versions that the cache is known to hold.
	dir := t.TempDir()
	for _, file := range []string{"main.go", "../../go.mod", "../../go.sum"} {
		data, err := os.ReadFile(file)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, filepath.Base(file)), data, 0o600))
	}

	runIn(t, dir, "go", "mod", "edit", "-module=example.com/embed", "-require=mirrord@v0.0.0", "-replace=mirrord="+root)
	runIn(t, dir, "go", "build", "-o", "embed")
	return dir
}

func startCluster(t *testing.T, id string, options ...kfake.Opt) (addr string) {
	t.Helper()
	cluster, err := kfake.NewCluster(append(options, kfake.ClusterID(id), kfake.NumBrokers(1))...)
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster.ListenAddrs()[0]
}

func connect(t *testing.T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(options...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func TestTheProgramMirrorsFromAnotherModule(t *testing.T) {
	dir := buildAsAnotherModule(t)
	east := startCluster(t, "east", kfake.SeedTopics(1, "orders"))
	west := startCluster(t, "west")

	producer := connect(t, kgo.SeedBrokers(east), kgo.DefaultProduceTopic("orders"))
	must(t, producer.ProduceSync(t.Context(), kgo.StringRecord("a"), kgo.StringRecord("b")).FirstErr())

	out := runIn(t, dir, "./embed", "-source", east, "-target", west, "-topics", "orders")
	if out != "orders-0: 2 records delivered\n" {
		t.Errorf("it printed %q", out)
	}

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	consumer := connect(t, kgo.SeedBrokers(west), kgo.ConsumeTopics("orders"))
	copied := ""
	for len(copied) < 2 {
		fetches := consumer.PollFetches(ctx)
		must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { copied += string(r.Value) })
	}
	if copied != "ab" {
		t.Errorf("the target holds %q", copied)
	}
}
