package e2e

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mirrord/internal/history"
)

// topic is a source topic, with the record of all that was committed to it.
type topic struct {
	*cluster
	name       string
	partitions int32
	compacted  bool
	producer   *kgo.Client
	serial     atomic.Int64

	mu        sync.Mutex
	committed map[int32][]history.Record
}

func (c *cluster) newTopic(name string, partitions int32, settings ...string) *topic {
	c.t.Helper()
	c.createTopic(name, partitions, settings...)
	return &topic{
		cluster: c, name: name, partitions: partitions, producer: c.client(), committed: map[int32][]history.Record{},
		compacted: slices.Contains(settings, "cleanup.policy=compact"),
	}
}

// records makes n unique records for a partition, over a few keys.
func (tp *topic) records(partition int32, n int) []*kgo.Record {
	records := make([]*kgo.Record, n)
	for i := range records {
		id := tp.serial.Add(1)
		records[i] = &kgo.Record{Partition: partition, Key: fmt.Appendf(nil, "key-%d", id%23), Value: fmt.Appendf(nil, "record %d of %s", id, tp.name)}
	}
	return records
}

// padded is records with size bytes each that hardly compress.
func (tp *topic) padded(partition int32, n, size int) []*kgo.Record {
	records := tp.records(partition, n)
	for _, r := range records {
		noise := make([]byte, size)
		_, _ = rand.Read(noise)
		r.Value = base64.RawStdEncoding.AppendEncode(r.Value, noise)[:size]
	}
	return records
}

// fill commits n records to every partition.
func (tp *topic) fill(n int) {
	tp.t.Helper()
	var records []*kgo.Record
	for partition := range tp.partitions {
		records = append(records, tp.records(partition, n)...)
	}
	tp.send(records...)
}

func (tp *topic) send(records ...*kgo.Record) {
	tp.t.Helper()
	tp.sendWith(tp.producer, records...)
}

// inWholeBatches makes each later send one batch a partition, however slowly it runs.
func (tp *topic) inWholeBatches() *topic {
	tp.producer = tp.client(kgo.ProducerLinger(time.Second))
	return tp
}

func (tp *topic) sendWith(client *kgo.Client, records ...*kgo.Record) {
	tp.t.Helper()
	check(tp.t, tp.produce(client, records))
	tp.remember(records)
}

func (tp *topic) produce(client *kgo.Client, records []*kgo.Record) error {
	for _, r := range records {
		r.Topic = tp.name
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(tp.t.Context()), patience)
	defer cancel()
	return client.ProduceSync(ctx, records...).FirstErr()
}

func (tp *topic) remember(records []*kgo.Record) {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	for _, r := range records {
		tp.committed[r.Partition] = append(tp.committed[r.Partition], toHistory(r))
	}
}

// forget releases the mirror from its duty for the offsets [from, to).
func (tp *topic) forget(partition int32, from, to int64) {
	tp.committed[partition] = slices.DeleteFunc(tp.committed[partition], func(r history.Record) bool { return r.Offset >= from && r.Offset < to })
}

// owed gives a partition's committed records in the order of their offsets.
func (tp *topic) owed(partition int32) []history.Record {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	return slices.SortedFunc(slices.Values(tp.committed[partition]), func(a, b history.Record) int { return cmp.Compare(a.Offset, b.Offset) })
}

// transactor writes transactions to a topic.
type transactor struct {
	topic  *topic
	client *kgo.Client
	open   []*kgo.Record
}

func (tp *topic) transactor(opts ...kgo.Opt) *transactor {
	return &transactor{topic: tp, client: tp.client(append(opts, kgo.TransactionalID(rand.Text()), kgo.TransactionTimeout(15*time.Minute))...)}
}

func (x *transactor) begin(records []*kgo.Record) error {
	x.open = records
	return errors.Join(x.client.BeginTransaction(), x.topic.produce(x.client, records))
}

func (x *transactor) end(commit bool) error {
	err := x.client.EndTransaction(context.WithoutCancel(x.topic.t.Context()), kgo.TransactionEndTry(commit))
	if err == nil && commit {
		x.topic.remember(x.open)
	}
	return err
}

// run writes one transaction to partition 0, and waits for its marker.
func (x *transactor) run(commit bool, n int) {
	x.topic.t.Helper()
	check(x.topic.t, x.begin(x.topic.records(0, n)))
	x.finish(commit)
}

func (x *transactor) finish(commit bool) {
	tp := x.topic
	tp.t.Helper()
	before := tp.end(tp.name, 0)
	check(tp.t, x.end(commit))
	await(tp.t, func() error { return wantEqual("end after the marker", tp.end(tp.name, 0), before+1) })
}
