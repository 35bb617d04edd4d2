// Package memfs is a file system for tests. It loses what was not synced when
// it crashes, and fails the calls that a test chooses.
package memfs

import (
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"mirrord/internal/vfs"
)

// FS implements vfs.FS in memory. Paths are absolute.
type FS struct {
	mu    sync.Mutex
	root  *node
	locks map[string]bool
	hook  func(op, name string) error
	open  int
	read  int64
}

// node is a file or, if it has entries, a directory.
type node struct {
	data, synced     []byte
	entries, durable map[string]*node
	unsynced         []map[string]*node // atomic changes of entries; nil removes a name
}

func newDir() *node { return &node{entries: map[string]*node{}, durable: map[string]*node{}} }

func (n *node) change(c map[string]*node) {
	n.unsynced = append(n.unsynced, c)
	apply(n.entries, c)
}

func apply(entries, change map[string]*node) {
	maps.Copy(entries, change)
	maps.DeleteFunc(entries, func(_ string, n *node) bool { return n == nil })
}

// New makes an empty file system.
func New() *FS { return &FS{root: newDir(), locks: map[string]bool{}} }

// Intercept calls hook before each create, write, truncate, sync, rename,
// remove, mkdir and syncdir. An error fails that call; a failed write stores
// half of its bytes, and a failed sync spoils what it should have saved.
func (m *FS) Intercept(hook func(op, name string) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = hook
}

// Crash returns what a power loss could leave: all that was synced, any subset
// of the unsynced changes to each directory, and torn or zeroed unsynced data.
func (m *FS) Crash(rng *rand.Rand) *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.CrashInHook(rng)
}

// CrashInHook is Crash for a hook, which runs with the file system locked.
func (m *FS) CrashInHook(rng *rand.Rand) *FS {
	return &FS{root: m.root.crash(rng), locks: map[string]bool{}}
}

func (n *node) crash(rng *rand.Rand) *node {
	if n.entries == nil {
		data := slices.Clone(n.synced)
		if rng.IntN(3) > 0 && len(n.data) >= len(data) {
			data = slices.Clone(n.data[:len(data)+rng.IntN(len(n.data)-len(data)+1)])
			if tail := data[len(n.synced):]; rng.IntN(2) == 0 {
				from := rng.IntN(len(tail) + 1)
				clear(tail[from : from+rng.IntN(len(tail)-from+1)])
			}
		}
		return &node{data: data, synced: slices.Clone(data)}
	}
	kept := maps.Clone(n.durable)
	for _, change := range n.unsynced {
		if rng.IntN(2) == 0 {
			apply(kept, change)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		kept[name] = kept[name].crash(rng)
	}
	return &node{entries: kept, durable: maps.Clone(kept)}
}

// Usage gives the bytes in all files, the files now open, and the bytes read so far.
func (m *FS) Usage() (stored int64, open int, read int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.root.size(), m.open, m.read
}

func (n *node) size() int64 {
	total := int64(len(n.data))
	for _, child := range n.entries {
		total += child.size()
	}
	return total
}

func (m *FS) find(name string) *node {
	n := m.root
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		if n = n.entries[part]; n == nil {
			return nil
		}
	}
	return n
}

func (m *FS) before(op, name string) error {
	if m.hook == nil {
		return nil
	}
	return m.hook(op, name)
}

func pathError(op, name string, err error) error { return &fs.PathError{Op: op, Path: name, Err: err} }

// add puts a new node in its directory.
func (m *FS) add(op, name string, n *node) error {
	dir := m.find(filepath.Dir(name))
	if dir == nil {
		return pathError(op, name, fs.ErrNotExist)
	}
	if err := m.before(op, name); err != nil {
		return err
	}
	dir.change(map[string]*node{filepath.Base(name): n})
	return nil
}

// Open implements vfs.FS.
func (m *FS) Open(name string, mode vfs.Mode) (vfs.File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.find(name)
	if n == nil {
		if mode != vfs.Create {
			return nil, pathError("open", name, fs.ErrNotExist)
		}
		n = &node{}
		if err := m.add("create", name, n); err != nil {
			return nil, err
		}
	}
	m.open++
	return &file{fs: m, node: n, name: name}, nil
}

// Mkdir implements vfs.FS.
func (m *FS) Mkdir(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.find(name) != nil {
		return pathError("mkdir", name, fs.ErrExist)
	}
	return m.add("mkdir", name, newDir())
}

// mutate runs a change on an existing node, if the hook allows it.
func (m *FS) mutate(op, name string, change func(dir, n *node) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.find(name)
	if n == nil {
		return pathError(op, name, fs.ErrNotExist)
	}
	if err := m.before(op, name); err != nil {
		return err
	}
	return change(m.find(filepath.Dir(name)), n)
}

// Rename implements vfs.FS, within one directory.
func (m *FS) Rename(from, to string) error {
	return m.mutate("rename", from, func(dir, n *node) error {
		dir.change(map[string]*node{filepath.Base(from): nil, filepath.Base(to): n})
		return nil
	})
}

// Remove implements vfs.FS.
func (m *FS) Remove(name string) error {
	return m.mutate("remove", name, func(dir, n *node) error {
		if len(n.entries) > 0 {
			return pathError("remove", name, syscall.ENOTEMPTY)
		}
		dir.change(map[string]*node{filepath.Base(name): nil})
		return nil
	})
}

// SyncDir implements vfs.FS.
func (m *FS) SyncDir(name string) error {
	return m.mutate("syncdir", name, func(_, n *node) error {
		n.durable, n.unsynced = maps.Clone(n.entries), nil
		return nil
	})
}

// List implements vfs.FS.
func (m *FS) List(dir string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch n := m.find(dir); {
	case n == nil:
		return nil, pathError("list", dir, fs.ErrNotExist)
	case n.entries == nil:
		return nil, pathError("list", dir, syscall.ENOTDIR)
	default:
		return slices.Sorted(maps.Keys(n.entries)), nil
	}
}

type lock struct {
	fs   *FS
	name string
}

func (l lock) Close() error {
	l.fs.mu.Lock()
	defer l.fs.mu.Unlock()
	delete(l.fs.locks, l.name)
	return nil
}

// Lock implements vfs.FS.
func (m *FS) Lock(name string) (io.Closer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.locks[name] {
		return nil, vfs.ErrLocked
	}
	m.locks[name] = true
	return lock{m, name}, nil
}
