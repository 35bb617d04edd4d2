package batch

// Kafka's framing around snappy and lz4 blocks. The libraries' own frame
// readers cannot bound their output, and lz4's refuses the wrong header checksum
// that magic 0 writers made. The batch's CRC makes the frames' checksums redundant.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"
)

var errShortFrame = errors.New("frame is cut short")

const (
	xerialHeader = "\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01"
	xerialMagic  = 8
	snappyBlock  = 32 << 10
)

func snappy(dst, src []byte) []byte {
	dst = append(dst, xerialHeader...)
	for block := range slices.Chunk(src, snappyBlock) {
		dst = slices.Grow(dst, 4+s2.MaxEncodedLen(len(block)))
		n := len(s2.EncodeSnappy(dst[len(dst)+4:cap(dst)], block))
		dst = be.AppendUint32(dst, uint32(n))[:len(dst)+4+n]
	}
	return dst
}

// unsnappy reads xerial framing, or one bare block as librdkafka writes.
func unsnappy(dst, src []byte, limit int) ([]byte, error) {
	if len(src) < len(xerialHeader) || string(src[:xerialMagic]) != xerialHeader[:xerialMagic] {
		return unsnappyBlock(dst, src, limit)
	}
	for src = src[len(xerialHeader):]; len(src) > 0; {
		if len(src) < 4 || int64(be.Uint32(src)) > int64(len(src)-4) {
			return dst, errShortFrame
		}
		end := 4 + int(be.Uint32(src))
		var err error
		if dst, err = unsnappyBlock(dst, src[4:end], limit); err != nil {
			return dst, err
		}
		src = src[end:]
	}
	return dst, nil
}

func unsnappyBlock(dst, block []byte, limit int) ([]byte, error) {
	n, err := s2.DecodedLen(block)
	if err != nil {
		return dst, err
	}
	if n > limit-len(dst) {
		return dst, ErrTooLarge
	}
	dst = grow(dst, n, limit)
	_, err = s2.Decode(dst[len(dst):len(dst)+n], block)
	return dst[:len(dst)+n], err
}

const (
	// lz4Header declares independent 64 KiB blocks and no optional field, as Java does.
	lz4Header = "\x04\x22\x4d\x18\x60\x40\x82"
	lz4Block  = 64 << 10
	lz4Stored = 1 << 31 // marks a block that is not compressed

	lz4ContentSize   = 0x08
	lz4BlockChecksum = 0x10
	lz4Independent   = 0x20
)

func (c *codecs) lz4(dst, src []byte, level int) ([]byte, error) {
	le := binary.LittleEndian
	dst = append(dst, lz4Header...)
	for block := range slices.Chunk(src, lz4Block) {
		dst = slices.Grow(dst, 4+lz4.CompressBlockBound(len(block)))
		n, err := c.lz4Block(dst[len(dst)+4:cap(dst)], block, level)
		switch {
		case err != nil:
			return dst, err
		case n == 0 || n >= len(block):
			dst = append(le.AppendUint32(dst, uint32(len(block))|lz4Stored), block...)
		default:
			dst = le.AppendUint32(dst, uint32(n))[:len(dst)+4+n]
		}
	}
	return le.AppendUint32(dst, 0), nil
}

func (c *codecs) lz4Block(dst, src []byte, level int) (int, error) {
	if level == 0 {
		if c.lz4Fast == nil {
			c.lz4Fast = new(lz4.Compressor)
		}
		return c.lz4Fast.CompressBlock(src, dst)
	}
	if c.lz4High == nil {
		c.lz4High = new(lz4.CompressorHC)
	}
	c.lz4High.Level = lz4.CompressionLevel(1 << level) // the search depth
	return c.lz4High.CompressBlock(src, dst)
}

func unlz4(dst, src []byte, limit int) ([]byte, error) {
	if len(src) < len(lz4Header) || !bytes.HasPrefix(src, []byte(lz4Header[:4])) || src[4]&lz4Independent == 0 {
		return dst, errors.New("not a frame of independent blocks")
	}
	flags, blockSize := src[4], 1<<(8+2*(src[5]>>4&7))
	at := len(lz4Header)
	if flags&lz4ContentSize != 0 {
		at += 8
	}
	for len(dst) <= limit {
		if len(src)-at < 4 {
			return dst, errShortFrame
		}
		word := binary.LittleEndian.Uint32(src[at:])
		size := int(word &^ lz4Stored)
		if at += 4; size == 0 {
			return dst, nil
		}
		if size > len(src)-at || size > blockSize {
			return dst, errShortFrame
		}
		dst = grow(dst, blockSize, limit)
		if block := src[at : at+size]; word&lz4Stored != 0 {
			dst = append(dst, block...)
		} else if n, err := lz4.UncompressBlock(block, dst[len(dst):len(dst)+blockSize]); err != nil {
			return dst, err
		} else {
			dst = dst[:len(dst)+n]
		}
		if at += size; flags&lz4BlockChecksum != 0 {
			at += 4
		}
	}
	return dst, ErrTooLarge
}
