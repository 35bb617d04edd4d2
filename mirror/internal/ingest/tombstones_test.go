package ingest

import "testing"

func TestWhichBatchesShowTheSourcesCleaner(t *testing.T) {
	for name, c := range map[string]struct {
		offsets  []int64
		expected int64
		want     bool
	}{
		"the next batch":              {offsets: []int64{10, 11, 12}, expected: 10},
		"one that is partly fetched":  {offsets: []int64{10, 11, 12}, expected: 11},
		"one behind emptied offsets":  {offsets: []int64{12, 13}, expected: 10, want: true},
		"one that has lost a record":  {offsets: []int64{10, 12}, expected: 10, want: true},
		"one that was fetched before": {offsets: []int64{10, 12}, expected: 13},
	} {
		if got := ShowsCleaning(makeBatch(t, -1, 0, nil, c.offsets...), c.expected); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
