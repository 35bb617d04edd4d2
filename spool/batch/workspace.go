package batch

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
)

// ErrTooLarge reports records that expand past a workspace's limit.
var ErrTooLarge = errors.New("record batch expands past the limit")

// Workspace decodes one batch at a time while it builds another. Once its
// buffers have grown it allocates nothing. It is not safe for concurrent use.
type Workspace struct {
	limit   int
	codecs  codecs
	decoded []byte
	current Record // here so that handing it to a callback allocates nothing

	records           []byte
	own               []byte // the workspace's buffer for them, while they lie in the caller's
	lent              bool
	count             int
	base, last        int64
	baseTime, maxTime int64
}

// NewWorkspace makes a workspace that refuses to decompress a batch to more
// than limit bytes.
func NewWorkspace(limit int) *Workspace { return &Workspace{limit: limit} }

// Decode opens a checked batch. It ends the life of records decoded earlier.
func (w *Workspace) Decode(b Batch) (Records, error) {
	data, err := w.expand(b.Codec(), b[HeaderSize:])
	if err != nil {
		return Records{}, err
	}
	it := Records{
		data: data, left: b.Count(), base: b.BaseOffset(), floor: b.BaseOffset(), end: b.EndOffset(),
		baseTime: b.baseTimestamp(), appendTime: b.AppendTime(),
	}
	if it.appendTime {
		it.baseTime = b.MaxTimestamp()
	}
	return it, nil
}

func (w *Workspace) expand(codec Codec, data []byte) ([]byte, error) {
	if codec == None {
		return data, nil
	}
	out, err := w.codecs.decompress(codec, w.decoded[:0], data, w.limit)
	if cap(out) > cap(w.decoded) {
		w.decoded = out
	}
	return out, err
}

// Reset discards the records added so far.
func (w *Workspace) Reset() {
	if w.lent {
		w.records, w.lent = w.own, false
	}
	w.records, w.count = w.records[:0], 0
}

// BuildIn is Reset, and puts the next batch's records where Finish would copy
// them if given dst and no codec. That saves the copy.
func (w *Workspace) BuildIn(dst []byte) {
	if w.Reset(); cap(dst)-len(dst) > HeaderSize {
		w.own, w.lent = w.records, true
		w.records = dst[len(dst)+HeaderSize : len(dst)+HeaderSize]
	}
}

// Count is the number of records added.
func (w *Workspace) Count() int { return w.count }

// Size is the size that the batch being built would have uncompressed.
func (w *Workspace) Size() int { return HeaderSize + len(w.records) }

// Reaches reports whether offset is near enough to the first record added for
// the two to share a batch.
func (w *Workspace) Reaches(offset int64) bool {
	return w.count == 0 || offset-w.base < math.MaxInt32
}

// Add copies a record into the batch being built. Offsets must rise.
func (w *Workspace) Add(r *Record) {
	if w.count == 0 {
		w.base, w.baseTime, w.maxTime = r.Offset, r.Timestamp, r.Timestamp
	}
	w.count++
	w.last, w.maxTime = r.Offset, max(w.maxTime, r.Timestamp)
	timeDelta, offsetDelta := r.Timestamp-w.baseTime, r.Offset-w.base
	out := binary.AppendVarint(w.records, int64(1+varintSize(timeDelta)+varintSize(offsetDelta)+len(r.body)))
	out = binary.AppendVarint(append(out, 0), timeDelta)
	w.records = append(binary.AppendVarint(out, offsetDelta), r.body...)
}

func varintSize(v int64) int { return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7 }

// Finish appends the batch being built to dst and starts another. The batch has
// CreateTime stamps. It takes its leader epoch and producer from origin, or has
// none if origin is nil. At least one record must have been added.
func (w *Workspace) Finish(dst []byte, c Compression, origin Batch) ([]byte, error) {
	start := len(dst)
	dst = append(dst, make([]byte, HeaderSize)...)
	dst, err := w.codecs.compress(c, dst, w.records)
	if err != nil {
		return dst[:start], err
	}
	b := Batch(dst[start:])
	for i := range countAt {
		b[i] = 0xff
	}
	if origin != nil {
		copy(b[leaderEpochAt:magicAt], origin[leaderEpochAt:])
		copy(b[producerAt:sequenceAt], origin[producerAt:])
	}
	be.PutUint64(b, uint64(w.base))
	be.PutUint32(b[lengthAt:], uint32(len(b)-prefixSize))
	b[magicAt] = 2
	be.PutUint16(b[attributesAt:], uint16(c.Codec))
	be.PutUint32(b[lastDeltaAt:], uint32(w.last-w.base))
	be.PutUint64(b[baseTimeAt:], uint64(w.baseTime))
	be.PutUint64(b[maxTimeAt:], uint64(w.maxTime))
	be.PutUint32(b[countAt:], uint32(w.count))
	b.setCRC()
	w.Reset()
	return dst, nil
}

// Collect adds the records of b that keep accepts to the batch being built.
func (w *Workspace) Collect(b Batch, keep func(*Record) bool) error {
	it, err := w.Decode(b)
	if err != nil {
		return err
	}
	for it.Next(&w.current) {
		if keep(&w.current) {
			w.Add(&w.current)
		}
	}
	return it.Err()
}

// Trim appends to dst a batch with b's records from an offset on, if it has any.
func (w *Workspace) Trim(dst []byte, b Batch, from int64) ([]byte, error) {
	if err := w.Collect(b, func(r *Record) bool { return r.Offset >= from }); err != nil || w.count == 0 {
		return dst, err
	}
	return w.Finish(dst, Compression{Codec: b.Codec()}, b)
}

// AppendStub appends to dst a batch that covers the offsets [from, to), which
// must be fewer than 2^31, and holds no record.
func AppendStub(dst []byte, from, to int64, leaderEpoch int32) []byte {
	w := Workspace{base: from, last: to - 1, baseTime: -1, maxTime: -1}
	dst, _ = w.Finish(dst, Compression{}, nil) // only a codec can fail
	be.PutUint32(dst[len(dst)-HeaderSize+leaderEpochAt:], uint32(leaderEpoch))
	return dst
}
