package e2e

// The target loses a last batch that held none of the mirror's records, and the
// mirror's next batch lands in its place, below the offset that the lane expects.

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"mirrord/e2e/internal/proxy"
	"mirrord/internal/history"
	"mirrord/internal/status"
)

// recordsBeforeTail is how many records are mirrored first, and so the offset of the tail.
const recordsBeforeTail = 100

// tailKind is what takes the one target offset that is lost.
type tailKind string

const (
	fenceMarker tailKind = "a fence marker"
	// The lane's claim begins after this one.
	foreignBeforeStart tailKind = "a foreign record before a start"
	// This one lies within the lane's claim.
	foreignWhileRunning tailKind = "a foreign record while running"
)

// lostTail is one variant of the scenario.
type lostTail struct {
	tail tailKind
	// following is the size of the batch that lands in the tail's place. One record
	// brings the log's end back to where the lane expects it, and more take it past.
	following int
	// killed says that the daemon dies before it learns where that batch landed.
	killed bool
}

func lostTails() []lostTail {
	var all []lostTail
	for _, tail := range []tailKind{fenceMarker, foreignBeforeStart, foreignWhileRunning} {
		for _, following := range []int{10, 1} {
			all = append(all, lostTail{tail: tail, following: following, killed: false})
			all = append(all, lostTail{tail: tail, following: following, killed: true})
		}
	}
	return all
}

func (v lostTail) String() string {
	fate := "lives"
	if v.killed {
		fate = "is killed"
	}
	return fmt.Sprintf("%s, %d follow, the daemon %s", v.tail, v.following, fate)
}

func TestABatchThatLandsWhereTheTargetLostItsTailArrivesOnce(t *testing.T) {
	needsRealKafka(t, "embedded brokers never truncate")
	target := newCluster(t, "spare")
	sizesWithoutTail := map[string]int64{} // by segment file

	for _, variant := range lostTails() {
		t.Run(variant.String(), func(t *testing.T) {
			s := sceneOn(t, newCluster(t, "east"), newCluster(t, "spare"))
			tp := s.topic("tail", 1).inWholeBatches()
			tp.fill(recordsBeforeTail)
			d := s.start()
			d.awaitDelivery(tp)

			segment := filepath.Join(s.west.real.DataDir(1), tp.name+"-0", "00000000000000000000.log")
			info, err := os.Stat(segment)
			check(t, err)
			sizesWithoutTail[segment] = info.Size()
			d = s.appendTail(d, tp, variant.tail)

			// Without the target's end offsets, the daemon cannot find the loss before it sends.
			// Frozen, it does not see the restart, nor disturb the next variant's fence.
			s.west.proxy.Refuse(kmsg.ListOffsets)
			d.Signal(syscall.SIGSTOP)

			// Every variant waits here until the enclosing test has restarted the broker.
			t.Parallel()

			s.landInPlaceOfTail(d, tp, variant)
			if variant.killed {
				d.Kill()
				s.expectExactCopy(tp)
				s.west.proxy.Judge(nil)
				s.west.proxy.Refuse()
				d = s.start()
			} else {
				s.west.proxy.Refuse()
			}
			s.expectToGoOn(d, tp)

			// What the lane has stored about all this must also be right for its successor.
			d.Kill()
			s.expectToGoOn(s.start(), tp)
		})
	}

	target.real.Stop(1, syscall.SIGKILL)
	for segment, size := range sizesWithoutTail {
		check(t, os.Truncate(segment, size))
	}
	check(t, target.real.Start(t.Context(), 1))
}

// appendTail has one more offset taken on the target, and waits until the state topic
// accounts for it. It gives the daemon that runs afterwards.
func (s *scene) appendTail(d *running, tp *topic, tail tailKind) *running {
	s.t.Helper()
	switch tail {
	case fenceMarker:
		d.Kill()
		d = s.start()
	case foreignBeforeStart:
		d.stop(0)
		s.native(tp).fill(1)
		d = s.start()
	case foreignWhileRunning:
		s.native(tp).fill(1)
	}

	if tail != fenceMarker {
		s.awaitStoredIncident(tp)
	}
	d.awaitDelivery(tp)
	check(s.t, wantEqual("the target's end with the tail", s.west.end(tp.name, 0), recordsBeforeTail+1))

	// A lane that was frozen while it still reconciled would find the loss before it sent.
	// Once it is done, only the periodic check goes on asking for the target's end.
	s.west.awaitRequests(kmsg.ListOffsets, 3)
	return d
}

func (s *scene) awaitStoredIncident(tp *topic) {
	s.t.Helper()
	isIncident := func(r history.Record) bool {
		return bytes.HasPrefix(r.Key, []byte("1/incident/")) && bytes.Contains(r.Key, []byte(tp.name))
	}
	await(s.t, func() error {
		stored := slices.ContainsFunc(s.west.read("__mirrord_state", 0), isIncident)
		return wantEqual("the foreign writer is in the state topic", stored, true)
	})
}

// awaitRequests waits until the daemon has sent count more requests of a kind.
func (c *cluster) awaitRequests(key kmsg.Key, count int64) {
	c.t.Helper()
	var seen atomic.Int64
	c.proxy.Before(key, func() { seen.Add(1) })
	defer c.proxy.Before(key, nil)

	await(c.t, func() error { return wantEqual("enough requests", seen.Load() >= count, true) })
}

// landInPlaceOfTail wakes the daemon with records to send, and waits until the target has them.
func (s *scene) landInPlaceOfTail(d *running, tp *topic, variant lostTail) {
	s.t.Helper()
	check(s.t, wantEqual("the target's end without the tail", s.west.end(tp.name, 0), recordsBeforeTail))
	s.west.awaitPartitions("__mirrord_state", 1)

	// A broken connection would make the lane reconcile first. In production, it has none
	// to break once it has been idle for a minute.
	check(s.t, s.west.proxy.Redial())
	if variant.killed {
		s.west.every(1, proxy.LoseReply, 1)
	}
	tp.fill(variant.following)
	d.Signal(syscall.SIGCONT)

	want := int64(recordsBeforeTail + variant.following)
	await(s.t, func() error { return wantEqual("the target's end after the batch", s.west.end(tp.name, 0), want) })
}

// expectToGoOn checks that the daemon settles what it has, delivers more, and counts no harm.
func (s *scene) expectToGoOn(d *running, tp *topic) {
	s.t.Helper()

	// Before any more records, which could push a stalled lane on.
	d.awaitDelivery(tp)
	s.expectExactCopy(tp)

	tp.fill(5)
	d.awaitDelivery(tp)
	s.expectExactCopy(tp)
	d.awaitMetric("0", "mirrord_lost_records_total")
	d.awaitMetric("0", "mirrord_repeated_records_total")
}

// expectExactCopy checks, from the target alone, each record, the translation of each
// offset, and the boundary that a failover would report.
func (s *scene) expectExactCopy(tp *topic) {
	s.t.Helper()
	s.verify(tp)

	printed := invoke(s.t, "failover", "--dry-run", "--json", "--target", s.west.addrs[0], "--topic", tp.name).expect(0)
	boundaries := decode[status.Failover](s.t, printed.stdout).Partitions
	check(s.t, wantEqual("partitions in the failover", len(boundaries), 1))
	check(s.t, errors.Join(
		wantEqual("source boundary", boundaries[0].SourceOffset, tp.end(tp.name, 0)),
		wantEqual("target boundary", boundaries[0].TargetOffset, s.west.end(tp.name, 0)),
		wantEqual("missing ranges", len(boundaries[0].Missing), 0),
	))
}
