package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a compression type, numbered as on the wire.
type Codec uint8

// Kafka's codecs.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = []string{"none", "gzip", "snappy", "lz4", "zstd"}

func (c Codec) String() string {
	if int(c) >= len(codecNames) {
		return fmt.Sprintf("codec %d", uint8(c))
	}
	return codecNames[c]
}

// ParseCodec finds a codec by the name that String gives it.
func ParseCodec(name string) (Codec, bool) {
	i := slices.Index(codecNames, name)
	return Codec(max(i, 0)), i >= 0
}

// Compression is a codec and its level. Level 0 is the codec's default.
type Compression struct {
	Codec Codec
	Level int
}

const (
	// Brokers accept zstd windows up to 128 MiB, so we must read those. We write
	// small ones, which every consumer can afford.
	zstdReadWindow  = 128 << 20
	zstdWriteWindow = 1 << 20
)

// codecs holds each library's state, made on first use.
type codecs struct {
	input       bytes.Reader
	output      appender
	gzipReader  *gzip.Reader
	gzipWriters map[int]*gzip.Writer
	zstdReader  *zstd.Decoder
	zstdWriters map[zstd.EncoderLevel]*zstd.Encoder
	lz4Fast     *lz4.Compressor
	lz4High     *lz4.CompressorHC
}

type appender []byte

func (a *appender) Write(p []byte) (int, error) {
	*a = append(*a, p...)
	return len(p), nil
}

// decompress fills the empty dst with at most limit bytes.
func (c *codecs) decompress(codec Codec, dst, src []byte, limit int) (out []byte, err error) {
	switch codec {
	case Gzip:
		out, err = c.gunzip(dst, src, limit)
	case Snappy:
		out, err = unsnappy(dst, src, limit)
	case LZ4:
		out, err = unlz4(dst, src, limit)
	case Zstd:
		out, err = c.unzstd(dst, src, limit)
	default:
		err = errors.New("unknown to this release")
	}
	switch {
	case errors.Is(err, ErrTooLarge) || len(out) > limit:
		return out, ErrTooLarge
	case err != nil:
		return out, fmt.Errorf("%w: %s: %w", ErrCorrupt, codec, err)
	}
	return out, nil
}

func (c *codecs) compress(with Compression, dst, src []byte) ([]byte, error) {
	switch with.Codec {
	case None:
		return append(dst, src...), nil
	case Gzip:
		return c.gzip(dst, src, with.Level)
	case Snappy:
		return snappy(dst, src), nil
	case LZ4:
		return c.lz4(dst, src, with.Level)
	case Zstd:
		return c.zstd(dst, src, with.Level)
	}
	return dst, fmt.Errorf("cannot write %s", with.Codec)
}

// grow makes room for n more bytes. It doubles, but not far past limit.
func grow(dst []byte, n, limit int) []byte {
	if cap(dst)-len(dst) >= n {
		return dst
	}
	return append(make([]byte, 0, max(len(dst)+n, min(2*cap(dst), limit+n))), dst...)
}

func (c *codecs) gunzip(dst, src []byte, limit int) ([]byte, error) {
	if c.gzipReader == nil {
		c.gzipReader = new(gzip.Reader)
	}
	c.input.Reset(src)
	if err := c.gzipReader.Reset(&c.input); err != nil {
		return dst, err
	}
	for len(dst) <= limit {
		dst = grow(dst, 32<<10, limit)
		n, err := c.gzipReader.Read(dst[len(dst):cap(dst)])
		dst = dst[:len(dst)+n]
		if errors.Is(err, io.EOF) {
			return dst, nil
		} else if err != nil {
			return dst, err
		}
	}
	return dst, ErrTooLarge
}

func (c *codecs) gzip(dst, src []byte, level int) ([]byte, error) {
	if level == 0 {
		level = gzip.DefaultCompression
	}
	w := c.gzipWriters[level]
	if w == nil {
		var err error
		if w, err = gzip.NewWriterLevel(nil, level); err != nil {
			return dst, err
		}
		if c.gzipWriters == nil {
			c.gzipWriters = map[int]*gzip.Writer{}
		}
		c.gzipWriters[level] = w
	}
	c.output = dst
	w.Reset(&c.output)
	_, err := w.Write(src)
	err = errors.Join(err, w.Close())
	dst, c.output = c.output, nil
	return dst, err
}

// unzstd decodes into dst's capacity and retries with more, because Java's
// frames do not state their size and a streaming decoder would allocate the
// whole declared window.
func (c *codecs) unzstd(dst, src []byte, limit int) ([]byte, error) {
	if c.zstdReader == nil {
		var err error
		c.zstdReader, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1),
			zstd.WithDecoderMaxWindow(zstdReadWindow), zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return dst, err
		}
	}
	for dst = grow(dst, min(4*len(src), limit)+1, 0); ; dst = make([]byte, 0, min(4*cap(dst), limit+1)) {
		out, err := c.zstdReader.DecodeAll(src, dst)
		if !errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return out, err
		}
		if cap(dst) > limit {
			return dst, ErrTooLarge
		}
	}
}

func (c *codecs) zstd(dst, src []byte, level int) ([]byte, error) {
	speed := zstd.SpeedDefault
	if level != 0 {
		speed = zstd.EncoderLevelFromZstd(level)
	}
	w := c.zstdWriters[speed]
	if w == nil {
		var err error
		w, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(speed), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(zstdWriteWindow), zstd.WithEncoderCRC(false))
		if err != nil {
			return dst, err
		}
		if c.zstdWriters == nil {
			c.zstdWriters = map[zstd.EncoderLevel]*zstd.Encoder{}
		}
		c.zstdWriters[speed] = w
	}
	return w.EncodeAll(src, dst), nil
}
