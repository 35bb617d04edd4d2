package e2e

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"mirrord/internal/kafka"
	"mirrord/internal/kafkamodel"
	"mirrord/spool/batch"
)

// scriptClients are the ways to a cluster of one broker.
type scriptClients struct {
	cluster *cluster
	ours    *kafka.Cluster
	// raw is for the coordinator's requests, since ours retries them and so hides answers.
	raw *kgo.Client
}

func newScriptClients(c *cluster) scriptClients {
	ours := kafka.NewCluster(kafka.Options{Name: "scripts", Brokers: c.addrs, FetchMemory: 64 << 20})
	c.t.Cleanup(ours.Close)

	// The first transactional id makes the broker create and load the coordinator's topic.
	await(c.t, func() error {
		_, err := ours.Refresh(c.t.Context())
		if err == nil {
			_, err = ours.NewProducer(c.t.Context(), "first")
		}
		return err
	})

	// These are the versions that mirrord sends. Later ones follow other rules for epochs.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.InitProducerID.Int16(), 1)
	versions.SetMaxKeyVersion(kmsg.AddPartitionsToTxn.Int16(), 2)
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 2)
	return scriptClients{cluster: c, ours: ours, raw: c.client(kgo.MaxVersions(versions))}
}

// realPartition is a topic of one partition, and the transactional id of the same name. Where
// the model is told to do what a broker does by itself, this waits until the broker has.
type realPartition struct {
	scriptClients
	t     *testing.T
	route kafka.Route
	// leaderEpoch is the one from before the latest restart, until ElectLeader has seen the next.
	leaderEpoch int32
}

func newRealPartition(clients scriptClients, topic string, configs []string) *realPartition {
	p := &realPartition{scriptClients: clients, t: clients.cluster.t, leaderEpoch: -1}
	p.route.TopicPartition = kafka.TopicPartition{Topic: topic}

	p.cluster.createTopic(topic, 1, append([]string{"retention.ms=-1"}, configs...)...)
	p.ElectLeader()
	return p
}

// ElectLeader waits for the leader that a restart brings.
func (p *realPartition) ElectLeader() {
	tp := p.route.TopicPartition
	await(p.t, func() error {
		// The route is often known already, and a refresh has to wait for its turn.
		route, err := p.ours.Metadata().Route(tp)
		span := p.ours.Span(p.t.Context(), tp)
		err = errors.Join(err, span.Err, wantEqual("the leader epoch rose", span.LeaderEpoch > p.leaderEpoch, true))
		if err == nil {
			// A fetch also shows that the route's leader epoch is the current one.
			p.route = route
			_, err = p.fetchOnce(span.End)
		}
		if err != nil {
			_, refreshErr := p.ours.Refresh(p.t.Context())
			return errors.Join(err, refreshErr)
		}

		p.leaderEpoch = span.LeaderEpoch
		return nil
	})
}

// LoseTail only waits: the test has cut the segment while the broker was down.
func (p *realPartition) LoseTail(int64) { p.ElectLeader() }

// ReloadProducers was part of the restart.
func (p *realPartition) ReloadProducers() {}

func (p *realPartition) segment() string {
	return filepath.Join(p.cluster.real.DataDir(1), p.route.String(), "00000000000000000000.log")
}

// bytesBefore is the size of the batches that end at or below an offset.
func (p *realPartition) bytesBefore(offset int64) (size int64) {
	batches, err := p.Fetch(0)
	check(p.t, err)

	for _, b := range batches {
		if b.EndOffset() <= offset {
			size += int64(b.Size())
		}
	}
	return size
}

func (p *realPartition) Append(b batch.Batch) (int64, error) {
	return p.ours.ProduceOne(p.t.Context(), p.route, b)
}

// AppendMarker sends what a coordinator sends, which lets a script choose the epoch.
func (p *realPartition) AppendMarker(producer kafka.Producer, _ time.Time) {
	request := kmsg.NewPtrWriteTxnMarkersRequest()
	request.Markers = []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID:    producer.ID,
		ProducerEpoch: producer.Epoch,
		Topics:        []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: p.route.Topic, Partitions: []int32{0}}},
	}}
	response, err := request.RequestWith(p.t.Context(), p.raw.Broker(1))
	check(p.t, err)

	err = codeAsError(response.Markers[0].Topics[0].Partitions[0].ErrorCode)
	if !kafka.Is(err, kafka.ErrInvalidProducerEpoch) {
		check(p.t, err)
	}
}

func (p *realPartition) Fetch(offset int64) ([]batch.Batch, error) {
	var all []batch.Batch
	for {
		batches, err := p.fetchOnce(offset)
		if len(batches) == 0 {
			return all, err
		}
		all = append(all, batches...)
		offset = all[len(all)-1].EndOffset()
	}
}

// fetchOnce gives no more than one segment's batches.
func (p *realPartition) fetchOnce(offset int64) (batches []batch.Batch, err error) {
	want := kafka.Want{Route: p.route, Offset: offset, LastEpoch: -1}
	err = p.ours.FetchOne(p.t.Context(), kafka.FetchOptions{MaxBytes: 1 << 20}, want, func(f *kafka.Fetched) error {
		data := slices.Clone(f.Batches)
		for {
			b, rest, err := batch.Split(data)
			if b == nil {
				return err
			}
			batches = append(batches, b)
			data = rest
		}
	})
	return batches, err
}

func (p *realPartition) Span() kafka.Span {
	span := p.ours.Span(p.t.Context(), p.route.TopicPartition)
	check(p.t, span.Err)
	return span
}

func (p *realPartition) EpochEnd(epoch int32) int64 {
	tp := p.route.TopicPartition
	answer := p.ours.EpochEnds(p.t.Context(), p.route.Broker, map[kafka.TopicPartition]int32{tp: epoch})[tp]
	check(p.t, answer.Err)
	return answer.Offset
}

func (p *realPartition) DeleteBefore(offset int64) {
	p.cluster.deleteRecords(p.route.Topic, 0, offset)
}

// Clean turns compaction on only now, so that one pass of the cleaner sees the whole log.
func (p *realPartition) Clean(emptied func(batch.Batch) bool) {
	p.cluster.configure(p.route.Topic, "cleanup.policy", "compact")

	await(p.t, func() error {
		batches, err := p.Fetch(0)
		uncleaned := slices.ContainsFunc(batches, func(b batch.Batch) bool { return emptied(b) && b.Count() > 0 })
		return errors.Join(err, wantEqual(p.route.Topic+" has superseded records", uncleaned, false))
	})
}

// ExpireProducers waits until the broker has no producer that it takes for old itself.
// A sweep may have come before the call, so the result says nothing.
func (p *realPartition) ExpireProducers(now time.Time) bool {
	cutoff := now.Add(-kafkamodel.ProducerExpiry).UnixMilli()
	await(p.t, func() error {
		described, err := p.cluster.admin.DescribeProducers(p.t.Context(), kadm.TopicsSet{p.route.Topic: {0: {}}})
		partition, answered := described[p.route.Topic].Partitions[0]

		oldest := int64(math.MaxInt64)
		for _, producer := range partition.ActiveProducers {
			oldest = min(oldest, producer.LastTimestamp)
		}
		return errors.Join(err, partition.Err, wantEqual("answered", answered, true), wantEqual("an old producer is left", oldest <= cutoff, false))
	})
	return false
}

func (p *realPartition) Producers() (ids []int64) {
	active, err := p.ours.ActiveProducers(p.t.Context(), p.route)
	check(p.t, err)

	for _, producer := range active {
		ids = append(ids, producer.ID)
	}
	slices.Sort(ids)
	return ids
}

func (p *realPartition) InitProducerID() (kafka.Producer, error) {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID = &p.route.Topic
	request.TransactionTimeoutMillis = int32((10 * time.Minute).Milliseconds())
	response, err := request.RequestWith(p.t.Context(), p.raw.Broker(1))
	check(p.t, err)

	return kafka.Producer{ID: response.ProducerID, Epoch: response.ProducerEpoch}, codeAsError(response.ErrorCode)
}

func (p *realPartition) AddPartition(producer kafka.Producer) error {
	request := kmsg.NewPtrAddPartitionsToTxnRequest()
	request.TransactionalID = p.route.Topic
	request.ProducerID = producer.ID
	request.ProducerEpoch = producer.Epoch
	request.Topics = []kmsg.AddPartitionsToTxnRequestTopic{{Topic: p.route.Topic, Partitions: []int32{0}}}
	response, err := request.RequestWith(p.t.Context(), p.raw.Broker(1))
	check(p.t, err)

	return codeAsError(response.Topics[0].Partitions[0].ErrorCode)
}

func (p *realPartition) Abort(producer kafka.Producer) error {
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID = p.route.Topic
	request.ProducerID = producer.ID
	request.ProducerEpoch = producer.Epoch
	response, err := request.RequestWith(p.t.Context(), p.raw.Broker(1))
	check(p.t, err)

	return codeAsError(response.ErrorCode)
}

// WriteMarker waits until the coordinator has no abort under way.
func (p *realPartition) WriteMarker(time.Time) {
	await(p.t, func() error {
		described, err := p.cluster.admin.DescribeTransactions(p.t.Context(), p.route.Topic)
		transaction := described[p.route.Topic]
		if strings.HasPrefix(transaction.State, "Prepare") {
			return fmt.Errorf("the transaction is in state %s", transaction.State)
		}
		return errors.Join(err, transaction.Err)
	})
}

func codeAsError(code int16) error {
	if code == 0 {
		return nil
	}
	return kafka.Code(code)
}
