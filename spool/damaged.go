package spool

// The directories of logs whose manifests were damaged. They are kept for inspection, count
// against the limit, and go when damaged segments do.

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"mirrord/internal/vfs"
)

type damagedLogs struct {
	mu    sync.Mutex
	sizes map[string]int64 // by directory
}

func (s *Spool) keepDamaged(dir string) {
	names, _ := s.disk.List(dir) // what cannot be read cannot be counted
	var total int64
	for _, name := range names {
		if f, err := s.disk.Open(filepath.Join(dir, name), vfs.ReadOnly); err == nil {
			size, _ := f.Size()
			_ = f.Close()
			total += size
		}
	}

	s.damaged.mu.Lock()
	defer s.damaged.mu.Unlock()
	if s.damaged.sizes == nil {
		s.damaged.sizes = map[string]int64{}
	}
	s.damaged.sizes[dir] = total
	s.quota.used.Add(total)
}

// discardDamaged deletes those in a partition's directory or, for none, all.
func (s *Spool) discardDamaged(partitionDir string) {
	s.damaged.mu.Lock()
	defer s.damaged.mu.Unlock()

	for dir, size := range s.damaged.sizes {
		if partitionDir != "" && filepath.Dir(dir) != partitionDir {
			continue
		}
		names, err := s.disk.List(dir)
		if err == nil {
			err = s.removeDir(dir, names)
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			delete(s.damaged.sizes, dir)
			s.quota.used.Add(-size)
		}
	}
}
