package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"syscall"
	"time"

	"mirrord/e2e/internal/daemon"
)

// result is one copy of a backlog. CPU and rate are taken from a fifth of the
// records on, which leaves out start-up and the JIT's warm-up.
type result struct {
	cpu         float64 // seconds a million records
	wholeCPU    float64 // the same, from the start of the process
	rate        float64 // millions a second
	peak        int64
	firstRecord time.Duration
	stored      int64 // bytes on the target
}

func (r *rig) copyOnce(ctx context.Context, c contender, data *dataset, checked bool) (res result, err error) {
	syscall.Sync() // so that no run pays for the writes of the one before
	began := time.Now()
	j, p, err := r.launch(ctx, c, data.topic, data.codec)
	if err != nil {
		return res, err
	}
	defer p.Kill()
	if res, err = j.follow(ctx, p, began, data.records); err != nil {
		return res, fmt.Errorf("%s: %w\n%.4000s", c.name, err, p.Output())
	}
	p.Kill()
	log.Printf("%s on %s: %s", c.name, data.topic, strings.Join(res.row("")[1:], ", "))
	if checked {
		err = data.check(ctx, r.target, j.targetTopic())
	}
	res.stored, _ = r.target.stored(j.targetTopic())
	return res, errors.Join(err, r.target.remove(ctx, j.targetTopic()), os.RemoveAll(j.dir))
}

func (j job) follow(ctx context.Context, p *daemon.Process, began time.Time, total int64) (res result, err error) {
	var fromTime time.Time
	var fromCount int64
	var fromCPU time.Duration
	err = until(ctx, func() (bool, error) {
		count, now := j.target.count(ctx, j.targetTopic()), time.Now()
		cpu, err := p.CPU()
		if count > 0 && res.firstRecord == 0 {
			res.firstRecord = now.Sub(began)
		}
		if count >= total/5 && fromTime.IsZero() {
			fromTime, fromCount, fromCPU = now, count, cpu
		}
		millions := float64(count-fromCount) / 1e6
		res.cpu, res.rate = (cpu-fromCPU).Seconds()/millions, millions/now.Sub(fromTime).Seconds()
		res.wholeCPU = cpu.Seconds() / float64(total) * 1e6
		return count >= total, err
	})
	if err == nil {
		res.peak, err = p.PeakMemory()
	}
	return res, err
}

// copyThrice gives mirrord's median of three, since its runs are too short for
// one to be steady, and the worst of its memory and start-up. It is charged all
// its CPU, because ingest runs ahead and would slip out of the measured part.
func (r *rig) copyThrice(ctx context.Context, c contender, data *dataset) (res result, err error) {
	var cpus, rates []float64
	for run := range 3 {
		one, err := r.copyOnce(ctx, c, data, run == 2)
		if err != nil {
			return res, err
		}
		cpus, rates = append(cpus, one.wholeCPU), append(rates, one.rate)
		res.peak, res.firstRecord, res.stored = max(res.peak, one.peak), max(res.firstRecord, one.firstRecord), one.stored
	}
	res.cpu, res.rate = median(cpus), median(rates)
	return res, nil
}

var resultHeader = []string{"Mirror", "CPU-s per million records", "Million records a second", "Peak memory", "First record"}

func (res result) row(name string) []string {
	return []string{
		name, fmt.Sprintf("%.3f", res.cpu), fmt.Sprintf("%.3f", res.rate),
		fmt.Sprintf("%d MiB", res.peak>>20), fmt.Sprintf("%.2f s", res.firstRecord.Seconds()),
	}
}

func (r *rig) throughput(ctx context.Context, w workload) error {
	data, err := r.load(ctx, w)
	if err != nil {
		return err
	}
	own, err := r.copyThrice(ctx, ours(), data)
	if err != nil {
		return err
	}
	rows := [][]string{resultHeader, own.row("mirrord")}
	if r.peer {
		var peer result
		for _, c := range []contender{shipped(), tuned()} {
			if peer, err = r.copyOnce(ctx, c, data, true); err != nil {
				return err
			}
			rows = append(rows, peer.row(c.name))
		}
		rows = append(rows, []string{
			"mirrord's lead over tuned", against(peer.cpu/own.cpu, w.cpu), against(own.rate/peer.rate, w.rate),
			against(float64(peer.peak)/float64(own.peak), 10), "target: under 1 s",
		})
	}
	table(fmt.Sprintf("%s (%d records)", w.title, data.records), rows...)
	return r.source.remove(ctx, data.topic)
}

// backlog shows how mirrord's costs change with ten times the records.
func (r *rig) backlog(ctx context.Context) error {
	rows := [][]string{resultHeader}
	var results []result
	for _, records := range []int64{10e6, 100e6} {
		w := workloads()[0]
		w.records = records
		data, err := r.load(ctx, w)
		if err != nil {
			return err
		}
		res, err := r.copyThrice(ctx, ours(), data)
		if err = errors.Join(err, r.source.remove(ctx, data.topic)); err != nil {
			return err
		}
		results, rows = append(results, res), append(rows, res.row(fmt.Sprintf("mirrord, %d records", data.records)))
	}
	small, large := results[0], results[1]
	table("Ten times the backlog ("+workloads()[0].title+")", append(rows, []string{
		"Change", within(fmt.Sprintf("%+.0f%%", 100*(large.cpu/small.cpu-1)), large.cpu <= 1.1*small.cpu, "+10%"), "",
		fmt.Sprintf("%+d MiB (target: the same)", (large.peak-small.peak)>>20), "",
	})...)
	return nil
}
