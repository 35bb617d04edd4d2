// Command bench measures mirrord beside MirrorMaker 2 on real brokers, and
// prints the tables of docs/performance.md. It needs Linux, Java and Maven.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"mirrord/e2e/internal/link"
)

// part is one table of the benchmark.
type part struct {
	name string
	run  func(*rig, context.Context) error
}

func parts() (all []part) {
	for _, w := range workloads() {
		all = append(all, part{w.name, func(r *rig, ctx context.Context) error { return r.throughput(ctx, w) }})
	}
	return append(all, part{"delay", (*rig).delay}, part{"backlog", (*rig).backlog},
		part{"recompress", (*rig).recompress}, part{"catch-up", (*rig).catchUp}, part{"cleaner", (*rig).cleaner},
		part{"reread", (*rig).reread}, part{"failover", (*rig).failover}, part{"takeover", (*rig).takeover},
		part{"metrics", (*rig).metricsCost}, part{"long-link", (*rig).longLink}, part{"partitions", (*rig).manyPartitions})
}

func main() {
	only := flag.String("only", "", "run the parts whose names match this regular expression")
	scale := flag.Float64("scale", 1, "multiply the record counts; below 1 the peer's JIT has less time to warm up")
	peer := flag.Bool("peer", true, "also run MirrorMaker 2")
	flag.Parse()
	log.SetFlags(log.Ltime)
	if err := run(*only, *scale, *peer); err != nil {
		log.Fatal(err)
	}
}

func run(only string, scale float64, peer bool) error {
	selected, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Hour)
	defer cancel()
	r := &rig{scale: scale, peer: peer}
	defer r.close()
	if err := r.open(ctx); err != nil {
		return err
	}
	if link.Inside() {
		partitions = 16
		return r.acrossTheLink(ctx)
	}
	for _, p := range parts() {
		if selected.MatchString(p.name) {
			if err := p.run(r, ctx); err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
		}
	}
	return nil
}

// table prints Markdown.
func table(title string, rows ...[]string) {
	fmt.Printf("\n### %s\n\n", title)
	for i, row := range rows {
		if fmt.Println("| " + strings.Join(row, " | ") + " |"); i == 0 {
			fmt.Println(strings.Repeat("|---", len(row)) + "|")
		}
	}
}

// against sets a ratio beside its target.
func against(ratio, least float64) string {
	verdict := "met"
	if ratio < least {
		verdict = "MISSED"
	}
	return fmt.Sprintf("%.2f× (target %g×: %s)", ratio, least, verdict)
}

// within sets a figure beside its upper limit.
func within(figure string, met bool, limit string) string {
	return fmt.Sprintf("%s (limit %s: %s)", figure, limit, map[bool]string{true: "met", false: "MISSED"}[met])
}
