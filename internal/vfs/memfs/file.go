package memfs

import (
	"io"
	"io/fs"
	"slices"
)

type file struct {
	fs     *FS
	node   *node
	name   string
	closed bool
}

func (f *file) ReadAt(p []byte, at int64) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return 0, fs.ErrClosed
	}
	n := copy(p, f.node.data[min(at, int64(len(f.node.data))):])
	f.fs.read += int64(n)
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) WriteAt(p []byte, at int64) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return 0, fs.ErrClosed
	}
	err := f.fs.before("write", f.name)
	if err != nil {
		p = p[:len(p)/2]
	}
	f.extend(at + int64(len(p)))
	return copy(f.node.data[at:], p), err
}

func (f *file) extend(size int64) {
	f.node.data = append(f.node.data, make([]byte, max(0, size-int64(len(f.node.data))))...)
}

func (f *file) Truncate(size int64) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.fs.before("truncate", f.name); err != nil {
		return err
	}
	f.extend(size)
	f.node.data = f.node.data[:size]
	return nil
}

// Sync, when it fails, drops the unsynced bytes as Linux may: a later Sync
// succeeds without having stored them.
func (f *file) Sync() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.fs.before("sync", f.name); err != nil {
		clear(f.node.data[min(len(f.node.synced), len(f.node.data)):])
		return err
	}
	f.node.synced = slices.Clone(f.node.data)
	return nil
}

func (f *file) Size() (int64, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	return int64(len(f.node.data)), nil
}

func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	f.fs.open--
	return nil
}
