package ingest

import (
	"testing"
	"time"

	"mirrord/internal/kafka"
	"mirrord/spool"
)

func TestWhereAMismatchedLogForks(t *testing.T) {
	// We fetched up to offset 100, and the source's log now starts at 10.
	ours := spool.Epochs{{Epoch: 1, From: 0}, {Epoch: 3, From: 60}}
	tests := []struct {
		name      string
		diverges  *kafka.Divergence
		epoch     int32
		lowestEnd int64
		age       time.Duration
		want      int64
	}{
		{name: "our last epoch ends sooner", epoch: 4, diverges: &kafka.Divergence{Epoch: 3, End: 80}, want: 80},
		{name: "the leader never had our last epoch", epoch: 4, diverges: &kafka.Divergence{Epoch: 1, End: 70}, want: 60},
		{name: "the divergence lies before the start", epoch: 4, diverges: &kafka.Divergence{Epoch: 1, End: 5}, want: 10},
		{name: "the leader's own epoch ends sooner", epoch: 3, diverges: &kafka.Divergence{Epoch: 3, End: 80}, want: unknownFork},
		{name: "a leader that is behind for a moment", epoch: 4, lowestEnd: 90, age: mismatchGrace - 1, want: noFork},
		{name: "a leader that stays behind", epoch: 4, lowestEnd: 90, age: mismatchGrace, want: unknownFork},
		{name: "a leader from before our last epoch", epoch: 2, lowestEnd: 200, age: mismatchGrace, want: unknownFork},
		{name: "a leader that refuses an offset in its range", epoch: 3, lowestEnd: 200, age: time.Hour, want: noFork},
	}
	for _, test := range tests {
		m := mismatch{offset: 100, epoch: test.epoch, diverges: test.diverges, since: time.Now(), lowestEnd: test.lowestEnd}
		if got := m.fork(ours, 10, m.since.Add(test.age)); got != test.want {
			t.Errorf("%s: the fork is at %d, want %d", test.name, got, test.want)
		}
	}
}
