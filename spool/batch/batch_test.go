package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

var allCodecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

type plain struct {
	offset, timestamp int64
	key, value        []byte
}

func encode(t rapid.TB, c Compression, records []plain) Batch {
	var w Workspace
	for _, r := range records {
		w.Add(new(NewRecord(r.offset, r.timestamp, r.key, r.value)))
	}
	b, err := w.Finish(nil, c, nil)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func decodeAll(w *Workspace, b Batch) (all []plain, err error) {
	it, err := w.Decode(b)
	for r := (Record{}); err == nil && it.Next(&r); {
		key, value, _ := r.KeyValue()
		all, err = append(all, plain{r.Offset, r.Timestamp, bytes.Clone(key), bytes.Clone(value)}), r.Headers(func(_, _ []byte) {})
	}
	return all, errors.Join(err, it.Err())
}

// byAnotherClient decodes with franz-go, which shares no framing code with ours.
func byAnotherClient(t rapid.TB, b Batch) (all []plain) {
	got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: b}, kgo.DefaultDecompressor(), nil)
	if got.Err != nil {
		t.Fatal(got.Err)
	}
	for _, r := range got.Records {
		all = append(all, plain{r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value})
	}
	return all
}

func drawRecords(t *rapid.T) (records []plain) {
	field := rapid.Custom(func(t *rapid.T) []byte {
		if rapid.IntRange(0, 4).Draw(t, "null") == 0 {
			return nil
		}
		return bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"), rapid.SampledFrom([]int{0, 1, 9000}).Draw(t, "repeats"))
	})
	offset := rapid.Int64Range(0, 1<<50).Draw(t, "base")
	for range rapid.IntRange(1, 8).Draw(t, "count") {
		offset += rapid.Int64Range(1, 300).Draw(t, "step")
		records = append(records, plain{offset, rapid.Int64Range(0, 1<<42).Draw(t, "time"), field.Draw(t, "key"), field.Draw(t, "value")})
	}
	return records
}

func TestWhatWeWriteIsReadAlikeByUsAndAnotherClient(t *testing.T) {
	w := NewWorkspace(64 << 20)
	rapid.Check(t, func(t *rapid.T) {
		records := drawRecords(t)
		b := encode(t, Compression{rapid.SampledFrom(allCodecs).Draw(t, "codec"), rapid.IntRange(0, 3).Draw(t, "level")}, records)
		got, err := decodeAll(w, b)
		if err = errors.Join(err, b.Check()); err != nil || !reflect.DeepEqual(got, records) || !reflect.DeepEqual(byAnotherClient(t, b), records) {
			t.Fatalf("records changed (%v)", err)
		}
	})
}

func TestHeaderEditsKeepTheCRCRight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := encode(t, Compression{}, []plain{{7, 1, nil, make([]byte, rapid.IntRange(0, 300_000).Draw(t, "size"))}})
		b[attributesAt+1] |= transactionalBit | 0x40
		b.setCRC()
		if b.Seal(); b.Check() != nil || !b.Sealed() {
			t.Fatal("sealing broke the batch")
		}
		damaged := Batch(bytes.Clone(b))
		if damaged[rapid.IntRange(0, crcAt-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit"); damaged.Sealed() {
			t.Fatal("the seal missed a flipped bit")
		}
		id, sequence := rapid.Int64Min(0).Draw(t, "id"), rapid.Int32Min(0).Draw(t, "sequence")
		if b.Stamp(id, 3, sequence); b.Check() != nil || b.BaseOffset() != 0 || b.flags() != 0 || b.ProducerID() != id || b.Sequence() != sequence {
			t.Fatalf("bad stamp: %x", b[:HeaderSize])
		}
	})
}

func TestExpansionIsBounded(t *testing.T) {
	for _, codec := range allCodecs[1:] {
		b := encode(t, Compression{Codec: codec}, []plain{{value: make([]byte, 8<<20)}})
		w := NewWorkspace(1 << 20)
		if _, err := w.Decode(b); !errors.Is(err, ErrTooLarge) || cap(w.decoded) > 2<<20 {
			t.Errorf("%s: %v with a buffer of %d", codec, err, cap(w.decoded))
		}
		if _, err := NewWorkspace(9 << 20).Decode(b); err != nil {
			t.Errorf("%s within the limit: %v", codec, err)
		}
	}
}

func TestAppendTimeOverridesRecordTimes(t *testing.T) {
	b := encode(t, Compression{}, []plain{{0, 10, nil, nil}, {1, 30, nil, nil}, {2, 20, nil, nil}})
	b[attributesAt+1] |= appendTimeBit
	trimmed, err := NewWorkspace(0).Trim(nil, b, 1)
	if got, want := byAnotherClient(t, trimmed), []plain{{1, 30, nil, nil}, {2, 30, nil, nil}}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func legacyMessage(offset int64, magic, flags byte, timestamp int64, value []byte) []byte {
	body := []byte{magic, flags}
	if magic == 1 {
		body = be.AppendUint64(body, uint64(timestamp))
	}
	body = append(be.AppendUint32(be.AppendUint32(body, ^uint32(0)), uint32(len(value))), value...)
	head := be.AppendUint32(be.AppendUint64(nil, uint64(offset)), uint32(4+len(body)))
	return append(be.AppendUint32(head, crc32.ChecksumIEEE(body)), body...)
}

func TestOldFormatsKeepTheirOffsetsAndTimes(t *testing.T) {
	wrap := func(magic, flags byte, first, second int64) []byte {
		inner := append(legacyMessage(first, magic, 0, 5, []byte("a")), legacyMessage(second, magic, 0, 6, []byte("b"))...)
		frame, _ := new(codecs).lz4(nil, inner, 0)
		frame[len(lz4Header)-1]++ // the wrong checksum of old writers
		return legacyMessage(103, magic, flags|byte(LZ4), 99, frame)
	}
	for name, c := range map[string]struct {
		entry []byte
		times [2]int64
	}{
		"magic 0, absolute":    {wrap(0, 0, 100, 103), [2]int64{-1, -1}},
		"magic 1, relative":    {wrap(1, 0, 0, 3), [2]int64{5, 6}},
		"magic 1, append time": {wrap(1, appendTimeBit, 0, 3), [2]int64{99, 99}},
	} {
		w := NewWorkspace(1 << 20)
		b, err := w.Upgrade(nil, c.entry)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got, _ := decodeAll(w, b); !reflect.DeepEqual(got, []plain{{100, c.times[0], nil, []byte("a")}, {103, c.times[1], nil, []byte("b")}}) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

// FuzzDecode repairs the CRCs, so that the fuzzer reaches the parsers behind them.
func FuzzDecode(f *testing.F) {
	for _, codec := range allCodecs {
		f.Add([]byte(encode(f, Compression{Codec: codec}, []plain{{3, 1, []byte("key"), bytes.Repeat([]byte("value"), 40)}, {9, 2, nil, nil}})))
	}
	f.Add(legacyMessage(4, 1, byte(Snappy), 7, snappy(nil, legacyMessage(0, 1, 0, 7, []byte("old")))))
	w := NewWorkspace(1 << 20)
	f.Fuzz(func(t *testing.T, data []byte) {
		b, _, _ := Split(bytes.Clone(data))
		if b == nil {
			return
		}
		var err error
		if b.Legacy() {
			binary.BigEndian.PutUint32(b[prefixSize:], crc32.ChecksumIEEE(b[magicAt:]))
			if b, err = w.Upgrade(nil, b); err != nil {
				return
			} else if err = b.Check(); err != nil {
				t.Fatal(err)
			}
		}
		if b.setCRC(); b.Check() != nil {
			return
		}
		records, err := decodeAll(w, b)
		if err == nil && len(records) != b.Count() {
			t.Fatalf("%d records in a batch of %d", len(records), b.Count())
		}
	})
}
