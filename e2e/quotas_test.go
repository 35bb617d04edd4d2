package e2e

// No loss, no repeat and no reordering, whatever fails.

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"mirrord/e2e/internal/broker"
)

func (c *cluster) setQuota(name string, bytes float64) {
	c.t.Helper()
	answers, err := c.admin.AlterClientQuotas(c.t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("mirrord")}}, Ops: []kadm.AlterClientQuotaOp{{Key: name, Value: bytes, Remove: bytes == 0}},
	}})
	check(c.t, err)
	check(c.t, answers[0].Err)
}

func TestBrokerQuotasAreWaitedOut(t *testing.T) {
	needsRealKafka(t, "embedded brokers do not throttle")
	t.Parallel()
	strict := ownCluster(t, broker.Options{Settings: []string{"quota.window.num=2"}})
	t.Run("by a takeover", func(t *testing.T) {
		s := sceneOn(t, newCluster(t, "east"), connectReal(t, strict.real))
		s.mirrors = []string{strings.Replace(s.mirrors[0], "300ms", "1h", 1)}
		tp := s.topic("quota", 1)
		tp.send(tp.padded(0, 1200, 10_000)...)
		d := s.start()
		await(t, func() error { return wantEqual("end", s.west.end(tp.name, 0), 1200) })
		d.Kill() // before it has stored its progress
		s.west.setQuota("consumer_byte_rate", 4<<20)
		s.runOnce().expect(0)
		check(t, wantEqual("records and one marker", s.west.end(tp.name, 0), 1201))
	})
	t.Run("on the source", func(t *testing.T) {
		s := sceneOn(t, connectReal(t, strict.real), newCluster(t, "west"))
		s.east.setQuota("consumer_byte_rate", 4<<20)
		tp := s.topic("quota", 4)
		for partition := range tp.partitions {
			tp.send(tp.padded(partition, 500, 10_000)...)
		}
		s.copiesUnderAQuota(tp, 2*time.Second)
		s.command("verify").expect(0)
	})
	t.Run("for longer than a connection may be silent", func(t *testing.T) {
		s := sceneOn(t, newCluster(t, "east"), connectReal(t, strict.real))
		s.west.setQuota("producer_byte_rate", 45_000)
		tp := s.topic("quota", 1)
		// The first batch shows that the broker knows us, so the third goes behind the second.
		tp.fill(1)
		tp.sendWith(s.east.client(), tp.padded(0, 2, 950_000)...)
		s.copiesUnderAQuota(tp, 15*time.Second)
	})
}

// copiesUnderAQuota checks that the quota held, and that no connection was given up over it.
func (s *scene) copiesUnderAQuota(tp *topic, least time.Duration) {
	began, d := time.Now(), s.start()
	d.awaitDelivery(tp)
	check(s.t, wantEqual("it was held back", time.Since(began) > least, true))
	d.stop(0)
	check(s.t, wantEqual("a connection timed out", strings.Contains(d.Output(), "timeout"), false))
	s.verify(tp)
}
