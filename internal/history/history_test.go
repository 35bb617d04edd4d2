package history

import (
	"slices"
	"testing"
)

func good() Partition {
	source := []Record{
		{Offset: 0, Timestamp: 1, Key: []byte("a"), Value: []byte("1")},
		{Offset: 1, Timestamp: 2, Key: []byte("b"), Value: []byte{}, Headers: []Header{{"h", nil}}},
		{Offset: 5, Timestamp: 3, Value: []byte("3")},
		{Offset: 6, Timestamp: 4, Key: []byte("a")},
	}
	target := slices.Clone(source)
	for i := range target {
		target[i].Offset = int64(i)
	}
	return Partition{Source: source, Target: target, Translations: map[int64]int64{0: 0, 2: 2, 5: 2, 6: 3, 7: 4, 99: 4}}
}

func TestCheckerNamesTheBrokenPromise(t *testing.T) {
	without := func(p *Partition, i int) { p.Target, p.Translations = slices.Delete(p.Target, i, i+1), nil }
	cases := map[string]struct {
		spoil func(*Partition)
		want  Promise
	}{
		"nothing wrong":             {func(*Partition) {}, ""},
		"superseded and compacted":  {func(p *Partition) { without(p, 0); p.Compacted = true }, ""},
		"superseded, not compacted": {func(p *Partition) { without(p, 0) }, NoLoss},
		"keyless and compacted":     {func(p *Partition) { without(p, 2); p.Compacted = true }, NoLoss},
		"tombstone and compacted":   {func(p *Partition) { without(p, 3); p.Compacted = true }, NoLoss},
		"repeat":                    {func(p *Partition) { p.Target = append(p.Target, p.Target[3]) }, NoRepeat},
		"swap":                      {func(p *Partition) { p.Target[0], p.Target[1] = p.Target[1], p.Target[0] }, InOrder},
		"empty became null":         {func(p *Partition) { p.Target[1].Value = nil }, SameRecords},
		"null header became empty":  {func(p *Partition) { p.Target[1].Headers = []Header{{"h", []byte{}}} }, SameRecords},
		"timestamp":                 {func(p *Partition) { p.Target[2].Timestamp++ }, SameRecords},
		"aborted record":            {func(p *Partition) { p.Target = append(p.Target, Record{Offset: 4}) }, SameRecords},
		"translation skips":         {func(p *Partition) { p.Translations[2] = 3 }, ExactOffsets},
		"translation repeats":       {func(p *Partition) { p.Translations[6] = 2 }, ExactOffsets},
		"translation past the end":  {func(p *Partition) { p.Translations[7] = 5 }, ExactOffsets},
		"no traffic":                {func(p *Partition) { *p = Partition{} }, Meaningful},
		"twin source records":       {func(p *Partition) { p.Source = append(p.Source, p.Source[0]) }, Meaningful},
	}
	for name, c := range cases {
		p := good()
		c.spoil(&p)
		if got := p.Check(); c.want == "" && len(got) > 0 || c.want != "" && (len(got) == 0 || got[0].Promise != c.want) {
			t.Errorf("%s: got %v, want %q", name, got, c.want)
		}
	}
}
