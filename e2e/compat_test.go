package e2e

// What the compatibility tests share. docs/compatibility.md describes them.

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"mirrord/e2e/internal/compat"
)

const releasesDir = "testdata/releases"

var pinName = flag.String("pin", "", "record this build as the release with this name, instead of checking it")

// eachRelease runs a subtest on the directory of each pinned release.
func eachRelease(t *testing.T, test func(t *testing.T, dir string)) {
	t.Helper()
	releases, err := os.ReadDir(releasesDir)
	check(t, err)
	if len(releases) == 0 {
		t.Fatalf("%s has no release", releasesDir)
	}

	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) { test(t, filepath.Join(releasesDir, release.Name())) })
	}
}

// pin writes a file of the release that is being recorded.
func pin(t *testing.T, file, text string) {
	t.Helper()
	dir := filepath.Join(releasesDir, *pinName)
	check(t, os.MkdirAll(dir, 0o750))
	check(t, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600))
}

// holdFacts checks this build's facts against each release's file or, with -pin, records them.
func holdFacts(t *testing.T, file string, facts compat.Facts) {
	t.Helper()
	if *pinName != "" {
		pin(t, file, facts.String())
		return
	}

	eachRelease(t, func(t *testing.T, dir string) {
		check(t, wantFacts(filepath.Join(dir, file), facts))
	})
}

func wantFacts(file string, facts compat.Facts) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}

	pinned := compat.ParseFacts(string(text))
	if len(pinned) == 0 {
		return errors.New(file + " pins nothing")
	}
	lost := pinned.Without(facts)
	if len(lost) > 0 {
		return fmt.Errorf("these lines of %s no longer hold; see docs/compatibility.md\n%s", file, lost)
	}
	return nil
}
