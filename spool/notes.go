package spool

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"strings"

	"mirrord/internal/vfs"
)

const maxNoteBytes = 64 << 20

var errChecksum = errors.New("checksum mismatch")

// envelope guards a JSON document against flipped bytes.
type envelope struct {
	CRC  uint32          `json:"crc"`
	Data json.RawMessage `json:"data"`
}

func (s *Spool) publishJSON(name string, data []byte) error {
	enveloped := fmt.Appendf(nil, "{\"crc\":%d,\"data\":%s}\n", crc32.ChecksumIEEE(data), data)
	return s.noteMissing(vfs.Publish(s.disk, name, enveloped))
}

func (s *Spool) readJSON(name string) ([]byte, error) {
	raw, err := vfs.ReadFile(s.disk, name, maxNoteBytes)
	if err != nil {
		return nil, err
	}
	var e envelope
	if json.Unmarshal(raw, &e) != nil || len(e.Data) == 0 || e.CRC != crc32.ChecksumIEEE(e.Data) {
		return nil, fmt.Errorf("%s: %w", name, errChecksum)
	}
	return e.Data, nil
}

func (s *Spool) notePath(source, name string) string {
	return filepath.Join(s.opt.Dir, source, name+".json")
}

// Note reads a small JSON document kept beside a source's logs. It is nil if
// there is none.
func (s *Spool) Note(source, name string) ([]byte, error) {
	data, err := s.readJSON(s.notePath(source, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	s.quota.setNote(s.notePath(source, name), len(data))
	return data, err
}

// SaveNote durably replaces a note.
func (s *Spool) SaveNote(source, name string, data []byte) error {
	path := s.notePath(source, name)
	if first := s.quota.setNote(path, len(data)); first {
		if err := vfs.MkdirAll(s.disk, s.opt.Dir, filepath.Dir(path)); err != nil {
			s.quota.setNote(path, 0)
			return err
		}
	}
	return s.publishJSON(path, data)
}

// Notes lists the names of a source's notes.
func (s *Spool) Notes(source string) (notes []string, err error) {
	names, err := s.disk.List(filepath.Join(s.opt.Dir, source))
	for _, name := range names {
		if note, ok := strings.CutSuffix(name, ".json"); ok {
			notes = append(notes, note)
		}
	}
	return notes, err
}

// Recount finds a source's notes whose names begin with prefix, and charges for those
// alone. It is for notes that pile up, and that an operator may delete.
func (s *Spool) Recount(source, prefix string) (count int, bytes int64) {
	s.quota.forgetNotes(filepath.Join(s.opt.Dir, source, prefix))
	names, _ := s.Notes(source) // a directory that cannot be read takes no new note either
	for _, name := range names {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		if f, err := s.disk.Open(s.notePath(source, name), vfs.ReadOnly); err == nil {
			size, _ := f.Size()
			_ = f.Close()
			s.quota.setNote(s.notePath(source, name), int(size))
			count, bytes = count+1, bytes+size
		}
	}
	return count, bytes
}
