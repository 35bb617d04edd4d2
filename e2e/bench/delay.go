package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"mirrord/internal/pause"
	"mirrord/spool/batch"
)

const (
	steadyRate = 10_000
	// The first half of a steady run is the peer's warm-up, and is not counted.
	steadyTime = 60 * time.Second
)

// delay measures the time from a producer's call to a consumer on the target.
func (r *rig) delay(ctx context.Context) error {
	contenders := []contender{ours()}
	if r.peer {
		contenders = append(contenders, shipped())
	}
	rows := [][]string{{"Mirror", "p50", "p99"}}
	for _, c := range contenders {
		delays, err := r.steady(ctx, c)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		slices.Sort(delays)
		at := func(percent int) string {
			return fmt.Sprintf("%.1f ms", delays[len(delays)*percent/100].Seconds()*1000)
		}
		rows = append(rows, []string{c.name, at(50), at(99)})
	}
	table(fmt.Sprintf("Delay at a steady %d records a second", steadyRate), rows...)
	return nil
}

func (r *rig) steady(ctx context.Context, c contender) ([]time.Duration, error) {
	topic := fmt.Sprint("steady-", r.runs)
	producer, err := kgo.NewClient(kgo.SeedBrokers(r.source.Addrs()...), kgo.DefaultProduceTopic(topic),
		kgo.ProducerLinger(5*time.Millisecond), kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	if err := r.source.create(ctx, topic, int32(partitions), nil); err != nil {
		return nil, err
	}
	j, p, err := r.launch(ctx, c, topic, batch.LZ4)
	if err != nil {
		return nil, err
	}
	defer p.Kill()
	delays, err := j.timeRecords(ctx, producer, steadyRate, int64(steadyTime.Seconds()*r.scale*steadyRate))
	return delays[len(delays)/2:], err
}

// timeRecords produces at a rate, once the mirror is under way, and gives each record's delay.
func (j job) timeRecords(ctx context.Context, producer *kgo.Client, rate float64, total int64) ([]time.Duration, error) {
	err := errors.Join(producer.ProduceSync(ctx, kgo.StringRecord("first")).FirstErr(), j.awaitCount(ctx, j.topic, 1))
	if err != nil {
		return nil, err
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, steadyTime*time.Duration(2+j.scale))
	defer cancel()
	var group errgroup.Group
	group.Go(func() error { return produceSteadily(ctx, producer, began, rate, total) })
	var delays []time.Duration
	err = j.target.consume(ctx, j.targetTopic(), func(record *kgo.Record) bool {
		if len(record.Headers) > 0 {
			delays = append(delays, time.Since(began)-time.Duration(binary.BigEndian.Uint64(record.Headers[0].Value)))
		}
		return int64(len(delays)) < total
	})
	return delays, errors.Join(err, group.Wait())
}

func produceSteadily(ctx context.Context, producer *kgo.Client, began time.Time, rate float64, total int64) error {
	source := newOrders()
	for sent := int64(0); sent < total && pause.For(ctx, time.Millisecond); {
		for due := min(total, int64(time.Since(began).Seconds()*rate)); sent < due; sent++ {
			key, value := source.next(sent, time.Now().UnixMilli())
			stamp := kgo.RecordHeader{Key: "sent", Value: binary.BigEndian.AppendUint64(nil, uint64(time.Since(began)))}
			producer.Produce(ctx, &kgo.Record{Key: slices.Clone(key), Value: slices.Clone(value), Headers: []kgo.RecordHeader{stamp}}, nil)
		}
	}
	return producer.Flush(ctx) // a record that fails leaves the consumer waiting until it times out
}
