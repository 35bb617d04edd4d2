package ingest

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/policy"
)

func TestThinnedArrivalsStillCoverEachOffsetsTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var all []arrival
		times := []int64{0}
		for end := range int64(rapid.IntRange(1, 500).Draw(t, "arrivals")) {
			times = append(times, times[end]+rapid.Int64Range(1, 1000).Draw(t, "gap"))
			all = thin(append(all, arrival{1, end + 1, times[end], times[end+1]}))
		}
		for offset, at := range times[1:] {
			a := all[slices.IndexFunc(all, func(a arrival) bool { return a.End > int64(offset) })]
			if got := (Span{a.From, a.At}).Time(at).UnixMilli(); got != at || len(all) > maxArrivals {
				t.Fatalf("offset %d came at %d and reads %d, among %d arrivals", offset, at, got, len(all))
			}
		}
	})
}

// A partition that the source had stopped answering for must not be dated by the others.
func TestAfterARestartEachPartitionsNewRecordsDateFromWhenItWasLastSeen(t *testing.T) {
	now, before := time.Now(), &Source{Options: Options{Refresh: time.Second}, partitions: map[kafka.TopicPartition]*Partition{}}
	seen := []time.Time{now, now.Add(-time.Hour), now.Add(-24 * time.Hour)}
	for i, at := range seen {
		p := &Partition{TopicPartition: kafka.TopicPartition{Topic: "topic", Partition: int32(i)}, view: View{Seen: at}}
		before.partitions[p.TopicPartition] = p
	}
	for restart := range 2 { // the second run never reaches the source
		after := &Source{Options: before.Options, earlier: before.currentArrivals(), policies: map[string]*policy.Policy{"topic": {}}, partitions: map[kafka.TopicPartition]*Partition{}}
		for tp := range before.partitions {
			after.partitions[tp] = after.newPartition(tp, nil)
			if got, want := after.partitions[tp].Arrival(nil, 0).From, seen[tp.Partition].UnixMilli(); got != want {
				t.Errorf("restart %d, %s: from %d, want %d", restart, tp, got, want)
			}
		}
		before = after
	}
}

func TestTheNoteLeavesOutPartitionsThatAnotherDaemonFetches(t *testing.T) {
	s := &Source{partitions: map[kafka.TopicPartition]*Partition{}}
	for i := range int32(10) {
		p := &Partition{TopicPartition: kafka.TopicPartition{Topic: "topic", Partition: i}, arrivals: []arrival{{End: 1}}}
		p.fetching.Store(i == 3)
		s.partitions[p.TopicPartition] = p
	}
	if noted := s.currentArrivals().Partitions; len(noted) != 1 || noted["topic-3"] == nil {
		t.Error(noted)
	}
}
