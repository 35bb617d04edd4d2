// Package e2e drives the built binary against Kafka. The scenarios run on
// embedded brokers by default, and on Apache Kafka with -real.
package e2e

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"mirrord/e2e/internal/broker"
	"mirrord/e2e/internal/daemon"
)

var (
	realKafka = flag.Bool("real", false, "run on Apache Kafka, which needs Java 17 and Maven")
	withRace  = flag.Bool("race-binary", false, "build mirrord with the race detector")
	seed      = flag.Uint64("seed", 1, "seed of the random faults")
	prebuilt  = flag.String("binary", "", "run this mirrord, by its absolute path, instead of building one")

	program string
)

func TestMain(m *testing.M) {
	flag.DurationVar(&patience, "patience", patience, "how long any condition may take")
	flag.Parse()
	os.Exit(run(m))
}

func run(m *testing.M) int {
	dir, err := os.MkdirTemp("", "mirrord-e2e-")
	if err == nil {
		defer os.RemoveAll(dir)
		program = *prebuilt
	}
	if err == nil && program == "" {
		program, err = daemon.Build(context.Background(), dir, fmt.Sprintf("-race=%t", *withRace))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() {
		for _, c := range shared.clusters {
			c.Close()
		}
	}()
	return m.Run()
}

// shared holds the real clusters, which are slow to start, by role.
var shared struct {
	sync.Mutex
	clusters map[string]*broker.Real
}

func sharedCluster(t *testing.T, role string, opt broker.Options) *broker.Real {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.clusters[role] == nil {
		if shared.clusters == nil {
			shared.clusters = map[string]*broker.Real{}
		}
		shared.clusters[role] = startReal(t, opt)
	}
	return shared.clusters[role]
}

func startReal(t *testing.T, opt broker.Options) *broker.Real {
	t.Helper()
	opt.Release, opt.Nodes, opt.JVM = cmp.Or(opt.Release, broker.Current), max(opt.Nodes, 1), append(broker.Quick(), opt.JVM...)
	opt.Settings = append(opt.Settings, "log.cleaner.backoff.ms=200", "log.cleaner.dedupe.buffer.size=16777216")
	c, err := broker.StartReal(t.Context(), opt)
	check(t, err)
	return c
}

func needsRealKafka(t *testing.T, why string) {
	t.Helper()
	if !*realKafka {
		t.Skip("needs real Kafka (make e2e): " + why)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
