package sink

import "encoding/binary"

// partitionOf partitions a key as Java's producer does, by MurmurHash2.
func partitionOf(key []byte, partitions int32) int32 {
	const (
		seed = 0x9747b28c
		m    = 0x5bd1e995
	)

	h := uint32(seed) ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := binary.LittleEndian.Uint32(key) * m
		h = h*m ^ (k^k>>24)*m
	}
	for i, b := range key {
		h ^= uint32(b) << (8 * i)
	}
	if len(key) > 0 {
		h *= m
	}

	h = (h ^ h>>13) * m
	return int32((h^h>>15)&0x7fffffff) % partitions
}
