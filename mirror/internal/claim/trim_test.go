package claim

import (
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"mirrord/internal/kafka"
)

func TestWhichClaimsAreObsolete(t *testing.T) {
	unlinked := ID{Producer: kafka.Producer{ID: 7}}

	for name, c := range map[string]struct {
		older    *Epoch
		logStart int64
		want     []int16 // producer epochs
	}{
		"while the target has all":             {},
		"while it has some of the first claim": {logStart: 5},
		"while it has all of the second":       {logStart: 10},
		"once the second has begun to expire":  {logStart: 11, want: []int16{1}},
		"once all has expired":                 {logStart: 1000, want: []int16{1}},
		"one that never started":               {older: &Epoch{Claim: Claim{ID: unlinked}, Claimed: true}, want: []int16{0}},
		"one that was closed and replaced":     {older: epochOf(Claim{ID: unlinked, Closed: true}), want: []int16{0}},
		"one that may yet leave a stray":       {older: epochOf(Claim{ID: unlinked})},
	} {
		history := twoClaims()
		if c.older != nil {
			history.Epochs = slices.Insert(history.Epochs, 0, c.older)
		}

		var got []int16
		for _, obsolete := range history.Obsolete(c.logStart).Claims {
			got = append(got, obsolete.ID.Producer.Epoch)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the epochs %v are obsolete, want %v", name, got, c.want)
		}
	}
}

func TestOnlyTheOldestIncidentsAreObsolete(t *testing.T) {
	history := twoClaims()
	for i := range int64(maxIncidents + 2) {
		history.Incidents = append(history.Incidents, Incident{From: i})
	}

	if got := history.Obsolete(0).Incidents; !slices.Equal(got, history.Incidents[:2]) {
		t.Errorf("got %+v", got)
	}
}

func TestDroppingCleanedChunksMovesNoRecordThatIsLeft(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const records = 3000
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		whole := epochOf(Claim{Base: 7, Settled: records, Checked: 7 + records})
		source := make([]int64, records) // by sequence
		for seq := int64(1); seq < records; seq++ {
			source[seq] = source[seq-1] + 1 + random.Int64N(3)
			whole.Plan.Set(seq, source[seq])
		}
		whole.Position.Next = source[records-1] + 1

		cleanable := (&History{Epochs: []*Epoch{whole}}).Cleanable()
		if len(cleanable) < 3 {
			t.Fatalf("only %d chunks can go", len(cleanable))
		}
		dropped := slices.DeleteFunc(cleanable, func(Cleanable) bool { return random.IntN(2) == 0 })
		trimmed := epochOf(whole.Claim)
		for _, chunk := range whole.Plan.Chunks() {
			if slices.ContainsFunc(dropped, func(c Cleanable) bool { return c.FirstSeq == chunk.FirstSeq }) {
				continue
			}
			if err := trimmed.Plan.Put(chunk); err != nil {
				t.Fatal(err)
			}
		}

		m := (&History{Epochs: []*Epoch{trimmed}}).StoredMap()
		lastLeft := int64(-1) // a target offset
		for seq, offset := range source {
			target := whole.Base + int64(seq)
			cleaned := slices.ContainsFunc(dropped, func(c Cleanable) bool { return c.From <= target && target < c.To })
			got, known := m.Translate(offset)
			nextLeft := target
			for _, c := range dropped {
				if c.From <= nextLeft && nextLeft < c.To {
					nextLeft = c.To
				}
			}
			if !known || got.Offset <= lastLeft || got.Offset > nextLeft || !cleaned && got.Offset != target {
				t.Fatalf("source offset %d, which went to %d, translates to %d (%t)", offset, target, got.Offset, known)
			}
			if !cleaned {
				lastLeft = target
			}
		}
	})
}
