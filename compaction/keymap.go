package compaction

import (
	"math/bits"
	"math/rand/v2"

	"github.com/dchest/siphash"
)

const (
	entryBytes = 24
	// A map starts small, where it stays in the processor's cache, and grows by
	// this factor. The last two sizes together fill its budget.
	growth      = 8
	fewestSlots = 1 << 14
)

// entry is a key's 128-bit hash and its latest offset.
type entry struct {
	high, low uint64
	after     int64 // the offset plus one, so that zero is an empty slot
}

// keyMap finds the latest offset of each key. It does not keep the keys, so the
// hash has a secret of its own: a producer cannot make two keys collide, which
// would delete a live record.
type keyMap struct {
	secret    [2]uint64
	slots     []entry
	used      int
	mostSlots int
}

func newKeyMap(budget int64) *keyMap {
	m := &keyMap{secret: [2]uint64{rand.Uint64(), rand.Uint64()}, mostSlots: max(2, int(budget/entryBytes*growth/(growth+1)))}
	size := m.mostSlots
	for size/growth >= fewestSlots {
		size /= growth
	}
	m.slots = make([]entry, size)
	return m
}

// slot finds a hash's entry, or the empty one where it belongs.
func (m *keyMap) slot(high, low uint64) *entry {
	i, _ := bits.Mul64(high, uint64(len(m.slots)))
	for ; ; i++ {
		if i == uint64(len(m.slots)) {
			i = 0
		}
		if e := &m.slots[i]; e.after == 0 || e.high == high && e.low == low {
			return e
		}
	}
}

// put stores a key's offset, and gives the one that it replaces, or -1. It
// reports false if the key is new and the map is full.
func (m *keyMap) put(key []byte, offset int64) (replaced int64, ok bool) {
	high, low := siphash.Hash128(m.secret[0], m.secret[1], key)
	e := m.slot(high, low)
	if e.after == 0 {
		if m.used >= len(m.slots)*9/10 {
			if !m.grow() {
				return -1, false
			}
			e = m.slot(high, low)
		}
		m.used++
	}
	replaced, *e = e.after-1, entry{high, low, offset + 1}
	return replaced, true
}

func (m *keyMap) has(key []byte) bool {
	return m.slot(siphash.Hash128(m.secret[0], m.secret[1], key)).after != 0
}

func (m *keyMap) grow() bool {
	old := m.slots
	if len(old)*growth > m.mostSlots {
		return false
	}
	m.slots = make([]entry, len(old)*growth)
	for _, e := range old {
		if e.after != 0 {
			*m.slot(e.high, e.low) = e
		}
	}
	return true
}

// maxMarks bounds the offsets that one round covers, and so its marks to 8 MiB.
const maxMarks = 1 << 26

// marks has a bit for each offset from base on, set if its record survives.
type marks struct {
	base  int64
	words []uint64
}

func (m *marks) set(offset int64) {
	i := offset - m.base
	for int64(len(m.words)) <= i/64 {
		m.words = append(m.words, 0)
	}
	m.words[i/64] |= 1 << (i % 64)
}

func (m *marks) unset(offset int64) { m.words[(offset-m.base)/64] &^= 1 << ((offset - m.base) % 64) }

func (m *marks) has(offset int64) bool {
	i := offset - m.base
	return i >= 0 && i/64 < int64(len(m.words)) && m.words[i/64]&(1<<(i%64)) != 0
}

// count gives the marks in [from, to).
func (m *marks) count(from, to int64) (n int) {
	from, to = max(from-m.base, 0), min(to-m.base, int64(len(m.words))*64)
	for ; from < to; from = from/64*64 + 64 {
		word := m.words[from/64] >> (from % 64)
		if to-from < 64 {
			word &= 1<<(to-from) - 1
		}
		n += bits.OnesCount64(word)
	}
	return n
}
