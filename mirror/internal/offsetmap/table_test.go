package offsetmap

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAStoredTableEqualsAListOfItsOffsets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var draft Draft
		var table Table
		store := func(keepFrom int64) {
			for _, c := range draft.TakeChanged(keepFrom) {
				if err := table.Put(c); err != nil {
					t.Fatal(err)
				}
			}
		}

		var offsets []int64
		next := int64(0)
		storeEvery := rapid.Int64Range(1, 700).Draw(t, "store every")
		for seq := range rapid.SampledFrom([]int64{1, 10, 900}).Draw(t, "records") {
			gap := rapid.SampledFrom([]int64{0, 1, 1 << 20}).Draw(t, "gap")
			next += gap
			if stepped := draft.Set(seq, next); stepped != (gap > 0) {
				t.Fatalf("a gap of %d took a step: %t", gap, stepped)
			}
			offsets = append(offsets, next)
			next++
			if seq%storeEvery == 0 {
				store(seq)
			}
		}
		store(0)

		for seq, offset := range offsets {
			if got := table.At(int64(seq)); got != offset {
				t.Fatalf("sequence %d is at %d, want %d", seq, got, offset)
			}
			for _, asked := range []int64{offset - 1, offset, offset + 1} {
				want, _ := slices.BinarySearch(offsets, asked)
				if got := table.Search(asked); got != int64(want) {
					t.Fatalf("offset %d gives sequence %d, want %d", asked, got, want)
				}
			}
		}
	})
}

func varints(values ...uint64) []byte {
	var data []byte
	for _, value := range values {
		data = binary.AppendUvarint(data, value)
	}
	return data
}

func TestMalformedChunksAreRefused(t *testing.T) {
	for name, c := range map[string]Chunk{
		"empty":                     {Data: []byte{}},
		"a negative sequence":       {FirstSeq: -1, Data: varints(5)},
		"half a number":             {Data: []byte{0x80}},
		"half a step":               {Data: varints(5, 1)},
		"too long a number":         {Data: bytes.Repeat([]byte{0xff}, 11)},
		"too large an offset":       {Data: varints(math.MaxInt64 + 1)},
		"an offset that overflows":  {Data: varints(math.MaxInt64, 1, 1)},
		"a sequence that overflows": {FirstSeq: math.MaxInt64, Data: varints(5, 1, 1)},
	} {
		var table Table
		if err := table.Put(c); err == nil || !table.Empty() {
			t.Errorf("%s: got %v, and the table %+v", name, err, table)
		}
	}
}

func TestASnapshotIgnoresLaterChunks(t *testing.T) {
	var table Table
	table.Set(3, 10)
	snapshot := table.Snapshot(Step{})

	if err := table.Put(Chunk{FirstSeq: 3}); err != nil {
		t.Fatal(err)
	}
	if table.At(3) != 3 || snapshot.At(3) != 10 {
		t.Errorf("the table has %d, and the snapshot %d", table.At(3), snapshot.At(3))
	}
}

func FuzzChunk(f *testing.F) {
	f.Add(int64(3), varints(9, 2, 1))
	f.Add(int64(0), varints(1<<40, 0, 7, 300, 1<<30))

	f.Fuzz(func(t *testing.T, firstSeq int64, data []byte) {
		var table Table
		if table.Put(Chunk{FirstSeq: firstSeq, Data: data}) != nil || data == nil {
			return
		}
		if stored := table.Chunks(); len(stored) != 1 || !bytes.Equal(stored[0].Data, data) {
			t.Fatalf("it is stored as %v", stored)
		}

		var last Step
		table.Steps(func(step Step) {
			if step.Seq < last.Seq || step.Offset < last.Offset {
				t.Fatalf("%+v follows %+v", step, last)
			}
			if table.At(step.Seq) < step.Offset || table.Search(step.Offset) < step.Seq {
				t.Fatalf("a look-up falls short of %+v", step)
			}
			last = step
		})
	})
}
