package main

// A long link, which runs in a child process on the link's near side.

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mirrord/e2e/internal/link"
	"mirrord/internal/pause"
	"mirrord/spool/batch"
)

const (
	// MirrorMaker 2 would take many minutes over the backlog, so it is sampled.
	peerWarmUp, peerSample = 8 * time.Second, 12 * time.Second
	quietTime              = 12 * time.Second
)

func (r *rig) longLink(ctx context.Context) error {
	return link.Run(ctx, os.Stdout, os.Args[0], fmt.Sprint("-scale=", r.scale), fmt.Sprint("-peer=", r.peer))
}

// acrossTheLink measures with the far cluster as the target, and then as the source.
func (r *rig) acrossTheLink(ctx context.Context) error {
	for _, far := range []string{"target", "source"} {
		w := workloads()[0]
		w.records = 5e6
		data, err := r.load(ctx, w)
		if err == nil {
			err = errors.Join(r.linkRates(ctx, far, data), r.quietBeside(ctx, far, data), r.source.remove(ctx, data.topic))
		}
		if r.source, r.target = r.target, r.source; err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) linkRates(ctx context.Context, far string, data *dataset) error {
	own, err := r.copyOnce(ctx, ours(), data, true)
	if err != nil {
		return err
	}
	rows := [][]string{{"Mirror", "Thousand records a second", "mirrord's lead"}, {"mirrord", fmt.Sprintf("%.1f", own.rate*1000), ""}}
	for i, c := range []contender{shipped(), tuned(), tunedWith(int(partitions))} {
		if !r.peer {
			break
		}
		rate, err := r.sampleRate(ctx, c, data)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		rows = append(rows, []string{c.name, fmt.Sprintf("%.1f", rate*1000), against(own.rate/rate, []float64{5, 2, 2}[i])})
	}
	table(fmt.Sprintf("%s to the %s (%s, %d partitions)", link.RoundTrip, far, data.title, partitions), rows...)
	return nil
}

// sampleRate gives millions of records a second.
func (r *rig) sampleRate(ctx context.Context, c contender, data *dataset) (float64, error) {
	j, p, err := r.launch(ctx, c, data.topic, data.codec)
	if err != nil {
		return 0, err
	}
	defer p.Kill()
	if err := until(ctx, func() (bool, error) { return r.target.count(ctx, j.targetTopic()) > 0, nil }); err != nil {
		return 0, err
	}
	first := time.Now()
	pause.For(ctx, peerWarmUp)
	from, began, to := r.target.count(ctx, j.targetTopic()), time.Now(), int64(0)
	err = until(ctx, func() (bool, error) {
		to = r.target.count(ctx, j.targetTopic())
		return time.Since(began) > peerSample || to >= data.records, nil
	})
	if err == nil && to == from {
		// One fetch takes longer than the sample. Count from the first to the start of the
		// next, which is how often it delivers that much.
		err = until(ctx, func() (bool, error) { return r.target.count(ctx, j.targetTopic()) > to, nil })
		from, began = 0, first
	}
	rate := float64(to-from) / 1e6 / time.Since(began).Seconds()
	log.Printf("%s: %.4f million records a second", c.name, rate)
	p.Kill()
	return rate, errors.Join(err, r.target.remove(ctx, j.targetTopic()))
}

func (r *rig) quietBeside(ctx context.Context, far string, data *dataset) error {
	alone, err := r.quietDelay(ctx, nil)
	if err != nil {
		return err
	}
	beside, err := r.quietDelay(ctx, data)
	limit, ms := 2*alone+link.RoundTrip, func(d time.Duration) string { return fmt.Sprint(d.Milliseconds(), " ms") }
	table("A quiet topic, "+link.RoundTrip.String()+" from the "+far, []string{"p99 alone", "p99 beside the backlog"},
		[]string{ms(alone), within(ms(beside), beside <= limit, ms(limit))})
	return err
}

// quietDelay gives the p99 of 100 records a second, beside a backlog if there is one.
func (r *rig) quietDelay(ctx context.Context, backlog *dataset) (time.Duration, error) {
	topic := fmt.Sprint("quiet-", r.runs)
	whitelist := topic
	if backlog != nil {
		whitelist += "|" + backlog.topic
	}
	producer, err := kgo.NewClient(kgo.SeedBrokers(r.source.Addrs()...), kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0))
	if err = errors.Join(err, r.source.create(ctx, topic, 1, nil)); err != nil {
		return 0, err
	}
	defer producer.Close()
	j, p, err := r.launch(ctx, ours(), whitelist, batch.LZ4)
	if err != nil {
		return 0, err
	}
	defer p.Kill()
	j.topic = topic
	delays, err := j.timeRecords(ctx, producer, 100, int64(100*quietTime.Seconds()*r.scale))
	if err != nil {
		return 0, err
	} else if backlog != nil && r.target.count(ctx, j.alias+"."+backlog.topic) >= backlog.records {
		return 0, errors.New("the backlog ran out before the quiet topic's records did")
	}
	delays = delays[len(delays)/6:] // its connection is still being opened
	slices.Sort(delays)
	return delays[len(delays)*99/100], nil
}
