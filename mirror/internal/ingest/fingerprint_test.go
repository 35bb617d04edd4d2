package ingest

import (
	"testing"

	"mirrord/internal/kafka"
	"mirrord/spool/batch"
)

func TestWhichBatchesAFingerprintAllows(t *testing.T) {
	ours := fingerprint{Base: 100, End: 110, Producer: 7, Sequence: 50, Count: 10, CRC: 1}
	tests := []struct {
		name             string
		change           func(*fingerprint)
		plain, compacted bool
	}{
		{name: "the same", change: func(*fingerprint) {}, plain: true, compacted: true},
		{name: "other records", change: func(f *fingerprint) { f.CRC = 2 }},
		{name: "other bounds", change: func(f *fingerprint) { f.End = 120 }},
		{name: "another producer", change: func(f *fingerprint) { f.Producer = 8 }},
		{name: "thinned", change: func(f *fingerprint) { f.Count, f.CRC = 4, 2 }, compacted: true},
		{name: "thinned, but another's", change: func(f *fingerprint) { f.Count, f.Sequence = 4, 0 }},
		{name: "given a delete horizon", change: func(f *fingerprint) { f.DeleteHorizon, f.CRC = true, 2 }, compacted: true},
		{name: "a later one", change: func(f *fingerprint) { f.Base, f.End = 110, 120 }, compacted: true},
	}
	for _, test := range tests {
		found := ours
		test.change(&found)
		if plain, compacted := ours.allows(found, false), ours.allows(found, true); plain != test.plain || compacted != test.compacted {
			t.Errorf("%s: allowed on a plain topic %t, and on a compacted one %t", test.name, plain, compacted)
		}
	}
}

func TestAProbeIsJudgedByTheBatchThatItAskedFor(t *testing.T) {
	workspace := batch.NewWorkspace(1 << 10)
	workspace.Add(new(batch.NewRecord(7, 1, nil, []byte("value"))))
	fetched, err := workspace.Finish(nil, batch.Compression{}, nil)
	if err != nil {
		t.Fatal(err)
	}

	a := &asked{Partition: &Partition{source: &Source{}, last: fingerprintOf(fetched)}, check: probing}
	a.probe(kafka.Route{})
	a.last = fingerprint{Base: 8, End: 9} // another fetcher's answer comes first

	new(fetcher).handleProbe(a, &kafka.Fetched{Batches: fetched, Stable: 9, HighWatermark: 9})
	if a.check != checked {
		t.Errorf("the check is at %d", a.check)
	}
}
