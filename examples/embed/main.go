// Command embed runs a mirror inside its own process, from a Config built in code.
// It copies what the source's topics hold now, and then exits.
//
//	go run ./examples/embed -source east:9092 -target west:9092 -topics orders
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"

	"mirrord/config"
	"mirrord/filter"
	"mirrord/mirror"
)

func main() {
	source := flag.String("source", "", "a source broker, as `HOST:PORT`")
	target := flag.String("target", "", "a target broker, as `HOST:PORT`")
	topics := flag.String("topics", "*", "a `PATTERN` for the topics to mirror")
	flag.Parse()

	err := run(*source, *target, *topics)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(source, target, topics string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	whitelist, err := filter.Compile(topics)
	if err != nil {
		return err
	}

	// Whatever is left out gets its default, such as the spool in ./mirrord-spool.
	cfg := &config.Config{
		Clusters: map[string]config.Cluster{
			"east": {Brokers: []string{source}},
			"west": {Brokers: []string{target}},
		},
		Mirrors: []config.Mirror{{
			Source:  "east",
			Targets: []string{"west"},
			Topics:  filter.Topics{Whitelist: whitelist},
		}},
	}

	daemon, err := mirror.Open(cfg, slog.Default())
	if err != nil {
		return err
	}

	const once = true // with false, it mirrors until ctx ends
	err = daemon.Run(ctx, once)
	report(daemon.Status())

	return errors.Join(err, daemon.Close())
}

func report(status mirror.Status) {
	for _, lane := range status.Lanes {
		fmt.Printf("%s-%d: %d records delivered\n", lane.Topic, lane.Partition, lane.DeliveredRecords)
	}
}
