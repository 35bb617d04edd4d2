package e2e

// A fetch that comes back empty, or late, is not the end of a log.

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"mirrord/internal/status"
)

// emptyAnswers take over a second, at the pace at which a reader asks again.
const emptyAnswers = 9

func TestEmptyFetchesOnlySlowCommandsDown(t *testing.T) {
	s := newScene(t)
	tp := s.topic("tiered", 1)
	tp.fill(100)
	s.runOnce().expect(0)

	for _, side := range []*cluster{s.east, s.west} {
		side.proxy.Withhold(emptyAnswers)
		s.command("verify", "--json").expect(0, `"equal": 100`)
		check(t, wantEqual("empty answers that were not given", side.proxy.Withhold(0), 0))
	}

	// A daemon that took the state topic for empty would refuse the partition.
	tp.fill(10)
	s.west.proxy.Withhold(emptyAnswers)
	s.runOnce().expect(0)
	check(t, wantEqual("empty answers that were not given", s.west.proxy.Withhold(0), 0))

	tp.fill(10)
	s.command("failover", "--topic", tp.name).expect(0)
	s.east.proxy.Withhold(emptyAnswers)
	s.command("failback", "--topic", tp.name, "--dry-run", "--json").expect(0, `"records": 10`)
	check(t, wantEqual("empty answers that were not given", s.east.proxy.Withhold(0), 0))
}

func TestAnOffsetThatTieredStorageCannotServeIsNotTakenForATruncation(t *testing.T) {
	s := newScene(t)
	tp := s.topic("tiered", 1)
	tp.fill(100)
	d := s.start()
	d.awaitDelivery(tp)

	s.east.proxy.DenyOffsets(true)
	tp.fill(10)
	d.awaitLane(tp, 0, func(l status.Lane) error {
		return wantEqual("it has waited for long", l.State == status.Waiting && l.LagSeconds != nil && *l.LagSeconds > 8, true)
	})
	s.east.proxy.DenyOffsets(false)

	d.awaitDelivery(tp)
	s.awaitStatus(0)
	s.verify(tp)
}

func TestAStartWaitsForAnOffsetThatIsBeingCommitted(t *testing.T) {
	needsRealKafka(t, "it is about the group coordinator")
	s := newScene(t)
	group := s.prefix + "app"
	s.mirrors = []string{s.mirror("east", "west", "start: 'group:"+group+"'")}
	tp := s.topic("consumed", 1)
	tp.fill(10)
	s.east.commit(group, tp.name, 0, 5)
	finish := s.east.beginCommit(group, tp.name, 8)

	var asked atomic.Int64
	s.east.proxy.Before(kmsg.OffsetFetch, func() { asked.Add(1) })
	d := s.start()
	await(t, func() error {
		return wantEqual("it has asked again", asked.Load() > 1 || len(d.lanesOf(tp)) > 0 && d.lanesOf(tp)[0].DeliveredRecords > 0, true)
	})
	finish()

	d.awaitDelivery(tp)
	check(t, wantEqual("records on the target", len(s.west.read(tp.name, 0)), 2))
}

// beginCommit commits an offset in a transaction, which stays open until finish is called.
func (c *cluster) beginCommit(group, topic string, offset int64) (finish func()) {
	ctx := c.t.Context()
	client := c.client(kgo.TransactionalID(group), kgo.MaxVersions(kversion.V3_7_0()))
	producer, epoch, err := client.ProducerID(ctx)
	check(c.t, err)

	add := kmsg.AddOffsetsToTxnRequest{TransactionalID: group, ProducerID: producer, ProducerEpoch: epoch, Group: group}
	added, err := add.RequestWith(ctx, client)
	check(c.t, err)
	check(c.t, kerr.ErrorForCode(added.ErrorCode))

	commit := kmsg.TxnOffsetCommitRequest{TransactionalID: group, ProducerID: producer, ProducerEpoch: epoch, Group: group, Generation: -1}
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}}}
	committed, err := commit.RequestWith(ctx, client)
	check(c.t, err)
	check(c.t, kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode))

	return func() {
		end := kmsg.EndTxnRequest{TransactionalID: group, ProducerID: producer, ProducerEpoch: epoch, Commit: true}
		ended, err := end.RequestWith(ctx, client)
		check(c.t, err)
		check(c.t, kerr.ErrorForCode(ended.ErrorCode))
	}
}

func TestVerifyGoesOnWhenTheSourceIsPurgedDuringItsRead(t *testing.T) {
	s := sceneOn(t, newCluster(t, "spare"), newCluster(t, "west"))
	tp := s.topic("repartition", 1).inWholeBatches()
	tp.fill(60)
	tp.fill(40)
	s.runOnce().expect(0)

	// The source's own state topic, if it has one, is read before its offsets are.
	var offsetsAsked atomic.Bool
	s.east.proxy.Before(kmsg.DescribeConfigs, func() { offsetsAsked.Store(true) })
	purge := sync.OnceFunc(func() { s.east.deleteRecords(tp.name, 0, 60) })
	s.east.proxy.Before(kmsg.Fetch, func() {
		if offsetsAsked.Load() {
			purge()
		}
	})
	s.command("verify", "--json").expect(0, `"equal": 40`, `"excused": 60`)
}
