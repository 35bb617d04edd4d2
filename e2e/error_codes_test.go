package e2e

// Answers of a broker that are easy to misread.

import (
	"bytes"
	"crypto/rand"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mirrord/e2e/internal/proxy"
)

func TestARecordThatIsDamagedOnTheWayIsSentAgainAndNotSkipped(t *testing.T) {
	s := newScene(t, "on_refusal: skip")
	tp := s.topic("flipped", 1)
	tp.fill(1)

	var damaged atomic.Int64
	s.west.proxy.Judge(func(request *kmsg.ProduceRequest) proxy.Verdict {
		records := request.Topics[0].Partitions[0].Records
		if bytes.Contains(records, tp.owed(0)[0].Value) && damaged.Add(1) <= 3 {
			records[len(records)-2] ^= 1
		}
		return proxy.Pass
	})
	s.runOnce().expect(0)
	check(t, wantEqual("times sent", damaged.Load(), 4))
	s.verify(tp)
}

func TestAMirrorMakerOnTheNewConsumerProtocolIsSeen(t *testing.T) {
	needsRealKafka(t, "it is about how Kafka describes such a group")
	group := "mirrormaker-" + rand.Text()
	s := newScene(t, "commit_group: "+group)
	tp := s.topic("modern", 1)
	tp.fill(1)

	member := s.east.client(kgo.ServerSideBalancer(), kgo.ConsumerGroup(group), kgo.ConsumeTopics(tp.name))
	check(t, member.PollFetches(t.Context()).Err())
	described, err := s.east.admin.DescribeConsumerGroups(t.Context(), group)
	check(t, err)
	check(t, wantEqual("members on the new protocol", len(described[group].Members), 1))

	s.command("check").expect(0, "it has members")
}
