package batch

import "hash/crc32"

const legacyMinSize = 26 // a magic 0 message with a null key and value

// message is one magic 0 or 1 entry.
type message struct {
	offset, timestamp int64
	magic, flags      byte
	key, value        []byte
}

func parseMessage(b Batch) (m message, err error) {
	if !b.Legacy() || crc32.ChecksumIEEE(b[magicAt:]) != be.Uint32(b[prefixSize:]) {
		return m, corrupt("CRC mismatch in an old-format message")
	}
	m = message{offset: b.BaseOffset(), timestamp: -1, magic: b[magicAt], flags: b[magicAt+1]}
	rest := b[magicAt+2:]
	if m.magic == 1 {
		m.timestamp, rest = int64(be.Uint64(rest)), rest[8:]
	}
	for _, field := range []*[]byte{&m.key, &m.value} {
		if len(rest) < 4 || int(int32(be.Uint32(rest))) > len(rest)-4 {
			return m, corrupt("key or value overruns an old-format message")
		}
		size := int(int32(be.Uint32(rest)))
		if rest = rest[4:]; size >= 0 {
			*field, rest = rest[:size], rest[size:]
		}
	}
	return m, nil
}

// Upgrade appends to dst a v2 batch with the offsets, times and codec of one
// magic 0 or 1 entry, which it checks first.
func (w *Workspace) Upgrade(dst []byte, entry Batch) ([]byte, error) {
	wrapper, err := parseMessage(entry)
	if err != nil {
		return dst, err
	}
	codec, inner := Codec(wrapper.flags&codecBits), []byte(entry)
	if codec != None {
		if inner, err = w.expand(codec, wrapper.value); err != nil {
			return dst, err
		}
	}
	w.Reset()
	var body []byte
	for len(inner) > 0 {
		var next Batch
		if next, inner, _ = Split(inner); next == nil {
			return dst, corrupt("a message overruns its old-format wrapper")
		}
		m, err := parseMessage(next)
		if err != nil {
			return dst, err
		}
		if m.offset < 0 || w.count > 0 && m.offset <= w.last || !w.Reaches(m.offset) {
			return dst, corrupt("old-format offsets are out of order")
		}
		if wrapper.magic == 1 && wrapper.flags&appendTimeBit != 0 {
			m.timestamp = wrapper.timestamp
		}
		body = appendBody(body[:0], m.key, m.value)
		w.Add(&Record{m.offset, m.timestamp, body})
	}
	// Inner offsets are relative in magic 1 and absolute in magic 0. Either way
	// the wrapper carries the last one.
	w.base, w.last = w.base+wrapper.offset-w.last, wrapper.offset
	if w.count == 0 || w.base < 0 || w.last+1 <= w.base {
		return dst, corrupt("an old-format wrapper is empty or has an impossible offset")
	}
	return w.Finish(dst, Compression{Codec: codec}, nil)
}
