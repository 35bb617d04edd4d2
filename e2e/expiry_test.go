package e2e

// A broker forgets a producer, and its fence, by the timestamps of its records.

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mirrord/e2e/internal/broker"
	"mirrord/e2e/internal/proxy"
	"mirrord/internal/history"
)

// sendOld commits records of a week ago.
func (tp *topic) sendOld(n int) {
	tp.t.Helper()
	records := tp.records(0, n)
	for _, r := range records {
		r.Timestamp = time.Now().Add(-7 * 24 * time.Hour)
	}
	tp.send(records...)
}

func (c *cluster) awaitForgotten(topic string) {
	c.t.Helper()
	await(c.t, func() error {
		known, err := c.admin.DescribeProducers(c.t.Context(), kadm.TopicsSet{topic: {0: {}}})
		partition, answered := known[topic].Partitions[0]
		return errors.Join(err, partition.Err, wantEqual("answered", answered, true), wantEqual("producers known", len(partition.ActiveProducers), 0))
	})
}

// verifyWithRepeats checks that each record first appears in order, that the last copies
// give every key its last value and that no translation skips a record. It gives the repeats.
func (s *scene) verifyWithRepeats(tp *topic) int {
	s.t.Helper()
	owed, stored := tp.owed(0), s.west.read(tp.name, 0)
	var firsts []history.Record
	lastCopy, want, got := map[string]int64{}, map[string]string{}, map[string]string{}
	for _, r := range stored {
		if _, seen := lastCopy[string(r.Value)]; !seen {
			firsts = append(firsts, r)
		}
		lastCopy[string(r.Value)], got[string(r.Key)] = r.Offset, string(r.Value)
	}
	check(s.t, wantEqual("the first copies", spell(firsts), spell(owed)))
	translations := translateAll(s.west, tp, 0, tp.name)
	for i, r := range owed {
		want[string(r.Key)] = string(r.Value)
		if slices.ContainsFunc(owed[i:], func(unread history.Record) bool { return lastCopy[string(unread.Value)] < translations[r.Offset] }) {
			s.t.Errorf("offset %d translates to %d, which skips a record", r.Offset, translations[r.Offset])
		}
	}
	check(s.t, wantEqual("each key's last value", fmt.Sprint(got), fmt.Sprint(want)))
	return len(stored) - len(owed)
}

func TestABrokerThatForgetsTheProducer(t *testing.T) {
	needsRealKafka(t, "embedded brokers never forget")
	t.Parallel()
	forgetful := ownCluster(t, broker.Options{Settings: []string{"producer.id.expiration.check.interval.ms=100"}})
	begin := func(t *testing.T) (*scene, *topic, *running) {
		s := sceneOn(t, newCluster(t, "east"), connectReal(t, forgetful.real))
		tp := s.topic("old", 1, "retention.ms=-1").inWholeBatches()
		tp.sendOld(30)
		d := s.start()
		d.awaitDelivery(tp)
		s.west.awaitForgotten(tp.name)
		return s, tp, d
	}

	t.Run("gets nothing twice for a lost reply", func(t *testing.T) {
		s, tp, d := begin(t)
		for range 3 {
			before := s.west.end(tp.name, 0)
			// The daemon can look at the target again only once the broker has forgotten the batch.
			s.west.proxy.Refuse(kmsg.ListOffsets, kmsg.Fetch)
			lost := s.west.every(1, proxy.LoseReply, 1)
			tp.sendOld(30)
			await(t, func() error {
				return wantEqual("stored, and the reply lost", s.west.end(tp.name, 0) > before && lost.Load() == 1, true)
			})
			s.west.awaitForgotten(tp.name)
			s.west.proxy.Refuse()
			d.awaitDelivery(tp)
		}
		s.finish(d, []*topic{tp})
	})

	for _, author := range []string{"the same daemon", "a killed daemon"} {
		for _, finder := range []string{"idle", "busy", "down"} {
			t.Run(fmt.Sprintf("stores a late request of %s while the lane is %s", author, finder), func(t *testing.T) {
				s, tp, d := begin(t)
				held := s.west.every(1, proxy.Delay, 1)
				tp.sendOld(30)
				await(t, func() error { return wantEqual("requests held back", held.Load(), 1) })
				if author == "a killed daemon" {
					d.Kill()
					d = s.start()
				}
				tp.sendOld(30) // newer values of the same keys
				d.awaitDelivery(tp)
				s.west.awaitForgotten(tp.name)
				if finder == "down" {
					d.stop(0)
				}
				_, err := s.west.proxy.Release()
				check(t, err)
				switch finder {
				case "down":
					d = s.start()
				case "busy":
					tp.sendOld(5)
				}
				d.awaitRange(1, math.Inf(1), "mirrord_repeated_records_total")
				d.awaitMetric("1", "mirrord_incidents_total", "records_repeated")
				d.awaitDelivery(tp)
				d.stop(1)
				repeats := s.verifyWithRepeats(tp)
				check(t, wantEqual("the late request was stored", repeats >= 30, true))

				s.deleteSpool()
				d = s.start()
				d.awaitMetric(strconv.Itoa(repeats), "mirrord_repeated_records_total")
				d.awaitMetric("0", "mirrord_lost_records_total")
			})
		}
	}
}
