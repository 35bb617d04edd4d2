package spool

import (
	"os"
	"path/filepath"
	"testing"
)

func openOnDisk(t *testing.T, dir string) *Spool {
	t.Helper()
	s, err := Open(Options{Dir: dir, MaxBytes: 1 << 20, SegmentBytes: 4 << 10})
	must(t, err)
	return s
}

func TestASpoolNoticesThatItWasRemovedAndOpensAgain(t *testing.T) {
	for _, removed := range []string{"", "east", "east/orders-0", formatName} {
		dir := filepath.Join(t.TempDir(), "spool")
		s := openOnDisk(t, dir)
		l, err := s.Create("", identity(0), 0)
		must(t, err)
		must(t, grow(l, 10, 1000))
		if s.Removed() {
			t.Fatal("it is removed already")
		}

		must(t, os.RemoveAll(filepath.Join(dir, removed)))
		_ = grow(l, 10, 1000) // which fails where its directory is gone
		if !s.Removed() {
			t.Errorf("the removal of %q went unnoticed", removed)
		}

		_ = s.Close()
		s = openOnDisk(t, dir)
		if s.Removed() {
			t.Errorf("without %q, it is still removed", removed)
		}
		must(t, s.Close())
	}
}

func TestALogWithADamagedManifestCountsUntilItsRoomIsNeeded(t *testing.T) {
	const damagedBytes = 500_000
	dir := t.TempDir()
	s := openOnDisk(t, dir)
	l, err := s.Create("", identity(0), 0)
	must(t, err)
	must(t, grow(l, 1, damagedBytes))
	must(t, s.Close())
	must(t, os.WriteFile(filepath.Join(l.dir, "manifest.json"), []byte("{}"), 0o600))

	for _, when := range []string{"it is set aside", "the spool is opened again"} {
		s = openOnDisk(t, dir)
		if used, _ := s.Usage(); used < damagedBytes {
			t.Errorf("%d bytes are used when %s", used, when)
		}
		must(t, s.Close())
	}

	s = openOnDisk(t, dir)
	other, err := s.Create("", identity(1), 0)
	must(t, err)
	must(t, grow(other, 1, 400_000))
	must(t, other.Release(0, -1))
	left, err := filepath.Glob(l.dir + "*" + damagedSuffix)
	must(t, err)
	if used, _ := s.Usage(); used >= damagedBytes || len(left) > 0 {
		t.Errorf("%d bytes are used, and %q is left", used, left)
	}
	must(t, s.Close())
}
