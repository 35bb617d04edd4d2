package fleet

// Offers and assignments as the coordinator gets them. It stores those of all members as
// one record, of 1 MiB at most by default, and they are mostly the names of topics.

import (
	"encoding/json"
	"errors"

	"github.com/klauspost/compress/zstd"
)

const (
	// wireFormat is the first byte. JSON in zstd follows.
	wireFormat   = 1
	maxWireBytes = 64 << 20 // decoded
)

var errWireFormat = errors.New("it is no mirrord daemon, or of a later release")

func encode[T offer | assignment](value T) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	w, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true), zstd.WithWindowSize(2<<20))
	if err != nil {
		return nil, err
	}
	return w.EncodeAll(data, []byte{wireFormat}), w.Close()
}

func decode[T offer | assignment](data []byte) (value T, err error) {
	if len(data) == 0 || data[0] != wireFormat {
		return value, errWireFormat
	}
	r, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxWireBytes))
	if err != nil {
		return value, err
	}
	defer r.Close()

	plain, err := r.DecodeAll(data[1:], nil)
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(plain, &value)
	return value, err
}
