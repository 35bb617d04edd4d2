package reader

import (
	"encoding/binary"
	"testing"

	"mirrord/internal/vfs/memfs"
	"mirrord/mirror/internal/claim"
	"mirrord/spool"
	"mirrord/spool/batch"
)

// generation makes a log whose records were written under one leader epoch.
func generation(t *testing.T, id spool.Identity, leaderEpoch uint32, offsets ...int64) *spool.Log {
	s, err := spool.Open(spool.Options{Dir: "/spool", MaxBytes: 1 << 30, SegmentBytes: 1 << 20, FS: memfs.New()})
	must(t, err)
	id.Source = "east"
	id.Topic = "orders"
	log, err := s.Create("", id, id.Fork)
	must(t, err)

	if len(offsets) > 0 {
		b := encode(t, batch.None, 1, offsets...)
		binary.BigEndian.PutUint32(b[12:], leaderEpoch)
		must(t, log.Append(id.Fork, b))
	}
	return log
}

func TestLocate(t *testing.T) {
	old := generation(t, spool.Identity{TopicID: "a"}, 4, 0, 1, 2, 3, 4)
	recreated := generation(t, spool.Identity{TopicID: "b"}, 0, 0, 1)
	onlyOld := []*spool.Log{old}
	both := []*spool.Log{old, recreated}

	// elsewhere is a position that another spool's daemon has left.
	elsewhere := func(next int64, leaderEpoch int32) claim.Position {
		return claim.Position{TopicID: "a", Log: "other", Next: next, Epochs: spool.Epochs{{Epoch: leaderEpoch}}}
	}

	for name, c := range map[string]struct {
		source   fakeSource
		position claim.Position
		log      *spool.Log
		loss     claim.Incident
		next     int64
		waits    bool
	}{
		"before the first fetch":   {waits: true},
		"in its own log":           {source: fakeSource{logs: onlyOld, err: errSourceDown}, position: PositionIn(old, 3), log: old},
		"in an earlier generation": {source: fakeSource{logs: both, err: errSourceDown}, position: PositionIn(old, 9), log: old},
		"past its own log's end":   {source: fakeSource{logs: onlyOld, err: errSourceDown}, position: PositionIn(old, 9), waits: true},
		"by a shared leader epoch": {source: fakeSource{logs: onlyOld, err: errSourceDown}, position: elsewhere(3, 4), log: old},
		"by a replaced topic's id": {source: fakeSource{logs: both, err: errSourceDown}, position: elsewhere(9, 7), log: old},
		"by asking the source":     {source: fakeSource{logs: onlyOld}, position: elsewhere(9, 4), log: old},
		"with the source down":     {source: fakeSource{logs: onlyOld, err: errSourceDown}, position: elsewhere(3, 2), waits: true},
		"before fetching has noticed a truncation": {
			source:   fakeSource{logs: onlyOld, fork: new(int64(2))},
			position: elsewhere(9, 4),
			waits:    true,
		},
		"after a truncation": {
			source:   fakeSource{logs: onlyOld, fork: new(int64(2))},
			position: elsewhere(4, 3),
			loss:     claim.Incident{Kind: claim.SourceTruncated, From: 2, To: 4},
			next:     2,
		},
		"after the topic was created again": {
			source:   fakeSource{logs: []*spool.Log{recreated}, listed: "b"},
			position: elsewhere(4, 3),
			loss:     claim.Incident{Kind: claim.SourceRecreated, From: 4, To: 4},
		},
		"in a spool that is out of date": {
			source:   fakeSource{logs: []*spool.Log{recreated}, listed: "a"},
			position: elsewhere(4, 3),
			waits:    true,
		},
	} {
		log, loss, err := Locate(t.Context(), &c.source, c.position)
		if log != c.log || (err != nil) != c.waits {
			t.Errorf("%s: the expected log: %t, with the error %v", name, log == c.log, err)
		}
		if loss == nil {
			loss = &Loss{}
		}
		if loss.Incident != c.loss || loss.Next != c.next {
			t.Errorf("%s: the loss is %+v", name, loss)
		}
	}
}
