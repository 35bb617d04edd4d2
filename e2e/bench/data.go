package main

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"log"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mirrord/internal/kafka"
	"mirrord/spool/batch"
)

// workload is a source topic's shape, and what mirrord should achieve on it.
type workload struct {
	name       string
	title      string
	codec      batch.Codec
	batchBytes int // as stored
	records    int64
	keys       int64 // how many different ones, or 0 for no repeats
	cpu, rate  float64
}

func workloads() []workload {
	return []workload{
		{name: "lz4-256k", title: "lz4, 256 KiB", codec: batch.LZ4, batchBytes: 256 << 10, records: 10e6, cpu: 20, rate: 4},
		{name: "lz4-16k", title: "lz4, 16 KiB", codec: batch.LZ4, batchBytes: 16 << 10, records: 10e6, cpu: 10, rate: 2.5},
		{name: "none-16k", title: "uncompressed, 16 KiB", batchBytes: 16 << 10, records: 10e6, cpu: 5, rate: 1.5},
		{name: "none-single", title: "uncompressed, one record each", records: 3e6, cpu: 4, rate: 1.5},
	}
}

// digest sums up each partition's records, in order.
type digest [16]uint32

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (d *digest) add(partition int32, timestamp int64, key, value []byte) {
	sum := d[partition]*31 + uint32(timestamp)
	d[partition] = crc32.Update(crc32.Update(sum, castagnoli, key), castagnoli, value)
}

// dataset is a loaded topic.
type dataset struct {
	workload
	topic  string
	digest digest
	final  map[string]string // each key's last value, if keys repeat
}

// orders makes keyed JSON orders of about 260 bytes.
type orders struct {
	rng        *rand.Rand
	key, value []byte
}

func newOrders() *orders { return &orders{rng: rand.New(rand.NewPCG(1, 2))} }

func (o *orders) next(id, timestamp int64) (key, value []byte) {
	number := func(text string, n int64) { o.value = strconv.AppendInt(append(o.value, text...), n, 10) }
	word := func(text string, options ...string) {
		o.value = append(append(o.value, text...), options[o.rng.IntN(len(options))]...)
	}
	o.key, o.value = strconv.AppendInt(append(o.key[:0], "order-"...), id, 10), o.value[:0]
	number(`{"order_id":`, id)
	number(`,"customer":"customer-`, o.rng.Int64N(1e6))
	word(`","status":"`, "created", "paid", "packed", "shipped", "delivered")
	number(`","items":[{"sku":"SKU-`, o.rng.Int64N(1e5))
	number(`","quantity":`, 1+o.rng.Int64N(5))
	number(`,"price_cents":`, o.rng.Int64N(1e5))
	word(`}],"currency":"`, "EUR", "USD", "GBP")
	word(`","shipping":{"city":"`, "Lisbon", "Hamburg", "Toronto", "Osaka", "Nairobi", "Santiago", "Melbourne")
	number(`","postcode":"`, 10000+o.rng.Int64N(9e4))
	word(`","method":"`, "standard", "express", "collect")
	number(`"},"updated_at":`, timestamp)
	o.value = append(o.value, '}')
	return o.key, o.value
}

// load fills a new source topic with batches of exactly the workload's shape.
func (r *rig) load(ctx context.Context, w workload) (*dataset, error) {
	r.runs++
	w.records = int64(float64(w.records)*r.scale) / partitions * partitions
	data := &dataset{workload: w, topic: fmt.Sprintf("%s-%d", w.name, r.runs), final: map[string]string{}}
	log.Printf("loading %d records into %s", w.records, data.topic)
	var settings map[string]*string
	if w.keys > 0 {
		// It all fits the active segment, which the source never cleans, so both mirrors see the same.
		settings = map[string]*string{"cleanup.policy": new("compact")}
	}
	if err := r.source.create(ctx, data.topic, int32(partitions), settings); err != nil {
		return nil, err
	}
	cluster := kafka.NewCluster(kafka.Options{Name: "source", Brokers: r.source.Addrs()})
	defer cluster.Close()
	if _, err := cluster.Refresh(ctx); err != nil {
		return nil, err
	}
	conn, err := cluster.Dial(ctx, 1)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return data, data.write(ctx, conn, cluster.Metadata())
}

func (d *dataset) write(ctx context.Context, conn *kafka.Conn, meta *kafka.Metadata) (err error) {
	var w batch.Workspace
	source, scratch := newOrders(), make([]byte, 4<<20)
	var unanswered []*kafka.Produce
	perBatch := int64(max(1, d.batchBytes/280))
	for done, each := int64(0), d.records/partitions; done < each || len(unanswered) > 0; {
		if done < each && len(unanswered) < 8 {
			p, n, now := &kafka.Produce{}, min(perBatch, each-done), time.Now().UnixMilli()
			size := 0
			for partition := range int32(partitions) {
				for i := range n {
					key, value := source.next(d.keyOf((done+i)*partitions+int64(partition), source), now)
					if d.digest.add(partition, now, key, value); d.keys > 0 {
						d.final[string(key)] = string(value)
					}
					w.Add(new(batch.NewRecord(i, now, key, value)))
				}
				out := kafka.Outgoing{}
				out.Route, _ = meta.Route(kafka.TopicPartition{Topic: d.topic, Partition: partition})
				if out.Batch, err = w.Finish(nil, batch.Compression{Codec: d.codec}, nil); err != nil {
					return err
				}
				p.Batches, size = append(p.Batches, out), len(out.Batch)
			}
			done, perBatch = done+n, max(1, n*int64(d.batchBytes)/int64(size))
			unanswered = append(unanswered, p)
			err = conn.Send(p, scratch)
		} else {
			err = conn.Receive(ctx, unanswered[0])
			for _, out := range unanswered[0].Batches {
				err = cmp.Or(err, out.Err)
			}
			unanswered = unanswered[1:]
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keyOf keeps a key in its serial number's partition.
func (d *dataset) keyOf(serial int64, source *orders) int64 {
	if d.keys == 0 {
		return serial
	}
	return source.rng.Int64N(d.keys/partitions)*partitions + serial%partitions
}

// consume calls visit for each record of a topic, until it returns false.
func (s side) consume(ctx context.Context, topic string, visit func(*kgo.Record) bool) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Addrs()...), kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		for record := range fetches.RecordsAll() {
			if !visit(record) {
				return nil
			}
		}
		if err := fetches.Err(); err != nil {
			return err
		}
	}
}

// check compares a copy with what was loaded, using an independent client.
func (d *dataset) check(ctx context.Context, target side, topic string) error {
	var got digest
	left := target.count(ctx, topic)
	if left != d.records {
		return fmt.Errorf("%s has %d records, not %d", topic, left, d.records)
	}
	err := target.consume(ctx, topic, func(r *kgo.Record) bool {
		got.add(r.Partition, r.Timestamp.UnixMilli(), r.Key, r.Value)
		left--
		return left > 0
	})
	if err == nil && got != d.digest {
		err = fmt.Errorf("%s differs from its source", topic)
	}
	return err
}
