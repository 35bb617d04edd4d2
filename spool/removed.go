package spool

// A spool whose directories someone removes while it is open.

import (
	"errors"
	"io/fs"
	"path/filepath"

	"mirrord/internal/vfs"
)

// Removed reports that some directory of the spool is gone. What the logs believe of their files
// no longer holds then. Close the spool and open it again, which recovers whatever is left.
func (s *Spool) Removed() bool {
	return s.lostDirectory.Load() || len(s.unformatted()) > 0
}

// noteMissing takes the error of writing a file.
func (s *Spool) noteMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		s.lostDirectory.Store(true)
	}
	return err
}

func (s *Spool) unformatted() (roots []string) {
	for _, root := range s.roots {
		f, err := s.disk.Open(filepath.Join(root, formatName), vfs.ReadOnly)
		if err == nil {
			_ = f.Close()
		} else if errors.Is(err, fs.ErrNotExist) {
			roots = append(roots, root)
		}
	}
	return roots
}

// restoreFormat marks a directory that was emptied as ours again. It may hold files that we
// have written since, and Open would take those for someone else's.
func (s *Spool) restoreFormat() (err error) {
	for _, root := range s.unformatted() {
		if names, _ := s.disk.List(root); len(names) > 0 {
			err = errors.Join(err, vfs.Publish(s.disk, filepath.Join(root, formatName), []byte(formatText)))
		}
	}
	return err
}
