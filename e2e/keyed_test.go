package e2e

// Different partition counts.

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"mirrord/e2e/internal/proxy"
	"mirrord/internal/history"
	"mirrord/internal/status"
)

// verifyByKey checks that every record is where Java would put it, that each key's
// records first appear in order and that its last one is last. It gives the repeats.
func (s *scene) verifyByKey(tp *topic, partitions int) (repeats int) {
	s.t.Helper()
	java, want, got, last := kgo.StickyKeyPartitioner(nil).ForTopic(""), map[string][]string{}, map[string][]string{}, map[string]string{}
	for partition := range tp.partitions {
		for _, r := range tp.owed(partition) {
			want[string(r.Key)] = append(want[string(r.Key)], fmt.Sprint(r.Timestamp, string(r.Value), r.Headers))
		}
	}
	for partition := range partitions {
		for _, r := range s.west.read(tp.name, int32(partition)) {
			if r.Key != nil {
				check(s.t, wantEqual("partition of "+string(r.Key), partition, java.Partition(&kgo.Record{Key: r.Key}, partitions)))
			}
			key := string(r.Key)
			if last[key] = fmt.Sprint(r.Timestamp, string(r.Value), r.Headers); slices.Contains(got[key], last[key]) {
				repeats++
			} else {
				got[key] = append(got[key], last[key])
			}
		}
	}
	check(s.t, wantEqual("keys", len(got), len(want)))
	for key, records := range want {
		if !slices.Equal(got[key], records) || last[key] != records[len(records)-1] {
			s.t.Errorf("key %q has %d records of %d, or in another order", key, len(got[key]), len(records))
		}
	}
	return repeats
}

func TestPlacingByKeyKeepsOrderAndLosesNothing(t *testing.T) {
	s := newScene(t).withGroups("partitioning: key")
	tp, group := s.topic("keyed", 4), s.prefix+"group"
	s.west.createTopic(tp.name, 3)
	keyless := tp.records(2, 30)
	for _, r := range keyless {
		r.Key = nil
	}
	tp.send(keyless...)
	stop := tp.trickle()
	s.west.every(7, proxy.LoseReply, 10)
	d := s.start()
	s.west.awaitGrowth(tp.name)
	for range 3 {
		d.Kill()
		d = s.start()
		s.west.awaitGrowth(tp.name)
	}
	stop()
	d.awaitDelivery(tp)
	s.verifyByKey(tp, 3)

	// One group is among the kills, and the other past the mark that a clean stop leaves.
	unread, late := map[string]map[string]bool{}, s.prefix+"late"
	commit := func(group string, at func(records int) int) {
		unread[group] = map[string]bool{}
		for partition := range tp.partitions {
			rest := tp.owed(partition)
			rest = rest[at(len(rest)):]
			s.east.commit(group, tp.name, partition, rest[0].Offset)
			for _, r := range rest {
				unread[group][string(r.Value)] = true
			}
		}
	}
	commit(group, func(records int) int { return records * 3 / 4 })
	d.stop(0)
	tp.fill(20)
	commit(late, func(records int) int { return records - 10 })
	d = s.start()
	d.awaitDelivery(tp)
	d.awaitSync()
	s.command("wait").expect(0)
	s.command("verify").expect(3, "placed by key")
	check(t, wantEqual("translations", len(strings.Fields(translate(s.west, tp.name, 3, []int64{10}).expect(0, "2:").stdout)), 3))
	s.command("failover", "--topic", tp.name).expect(0, "may read some records again")
	for group, unread := range unread {
		commits, err := s.west.admin.FetchOffsets(t.Context(), group)
		check(t, err)
		for partition := range int32(3) {
			commit, committed := commits[tp.name][partition]
			check(t, wantEqual(group+" is committed, and the late one past the start", committed && (commit.At > 0 || group != late), true))
			for _, r := range slices.DeleteFunc(s.west.read(tp.name, partition), func(r history.Record) bool { return r.Offset < commit.At }) {
				delete(unread, string(r.Value))
			}
		}
		check(t, wantEqual("records that "+group+" skips", len(unread), 0))
	}
	d.awaitState(tp, 3, status.Promoted)
}

func TestMirrorMaker1ModePlacesByKeyOnlyWhereCountsDiffer(t *testing.T) {
	s := newScene(t)
	other, same := s.topic("other", 1), s.topic("same", 2)
	s.west.createTopic(other.name, 5, "max.message.bytes=20000")
	s.west.createTopic(same.name, 2)
	same.fill(50)
	other.send(slices.Concat(other.records(0, 500), other.padded(0, 1, 50_000))...)
	d := s.startWith(append(s.ownFlags(), s.mm1Flags(s.prefix+".*", "auto.offset.reset=earliest")...)...)
	d.awaitState(other, 0, status.Blocked, "source offset 500")
	other.fill(100)
	s.west.configure(other.name, "max.message.bytes", "100000")
	d.awaitDeliveryTo("target", other, same)
	d.stop(0)
	check(t, wantEqual("repeats", s.verifyByKey(other, 5), 0))
	s.verify(same)

	// Our own commits must not keep a reseed from starting over.
	s.west.deleteTopic(other.name)
	s.west.createTopic(other.name, 5)
	d = s.startWith(append(s.ownFlags(), s.mm1Flags(s.prefix+".*", "auto.offset.reset=earliest")...)...)
	d.awaitState(other, 0, status.Halted)
	invoke(t, "lane", "reseed", "--spool-dir", s.spoolDir()).expect(0)
	await(t, func() error {
		ends, err := s.west.ends(other.name)
		return errors.Join(err, wantEqual("refilled", slices.Max(append(ends, 0)) > 0, true))
	})
	d.awaitDeliveryTo("target", other)
	s.verifyByKey(other, 5)
	check(t, wantText(translate(s.west, other.name, 0, []int64{500}).expect(0).stdout, "0:0\n"))
}
