package e2e

// A fetch that comes back empty, or late, is not the end of a log.

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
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
