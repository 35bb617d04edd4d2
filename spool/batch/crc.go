package batch

import "hash/crc32"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// patchThreshold is the size up to which a fresh CRC is cheaper than a patch.
const patchThreshold = 4096

// covered is the CRC of just the header's covered part, for patchCRC.
func (b Batch) covered() uint32 {
	if len(b) <= patchThreshold {
		return 0
	}
	return crc32.Checksum(b[attributesAt:HeaderSize], castagnoli)
}

// patchCRC repairs the CRC after a header edit without reading the records.
// A CRC is linear: the change in the header's CRC, carried across the length of
// the records, is the change in the whole batch's CRC.
func (b Batch) patchCRC(before uint32) {
	if len(b) <= patchThreshold {
		b.setCRC()
		return
	}
	change := before ^ b.covered()
	for bit, n := 0, len(b)-HeaderSize; n != 0; bit, n = bit+1, n>>1 {
		if n&1 != 0 {
			change = multiply(change, byteShifts[bit])
		}
	}
	be.PutUint32(b[crcAt:], be.Uint32(b[crcAt:])^change)
}

func (b Batch) setCRC() { be.PutUint32(b[crcAt:], crc32.Checksum(b[attributesAt:], castagnoli)) }

// byteShifts[i] is x^(8 * 2^i) modulo the CRC's polynomial.
var byteShifts = func() (shifts [32]uint32) {
	shifts[0] = 1 << (31 - 8)
	for i := 1; i < len(shifts); i++ {
		shifts[i] = multiply(shifts[i-1], shifts[i-1])
	}
	return shifts
}()

// multiply multiplies two polynomials in the CRC's reflected bit order.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
