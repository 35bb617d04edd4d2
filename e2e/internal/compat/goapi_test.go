package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	publicSource = `package mirror

import (
	"time"

	"example/internal/status"
)

const Limit = 10

type Daemon struct {
	Started time.Time
	lanes   []int
}

func Open(name string) *Daemon { return nil }

func (d *Daemon) Status() status.Report { return status.Report{} }
`
	internalSource = `package status

type Figures struct{ Lag int64 }

type Report struct {
	Figures
	Topic string
}

func Unreachable() {}
`
)

// apiAfter gives the API of a small module, after replacements in its files and their names.
func apiAfter(t *testing.T, replacements ...string) string {
	t.Helper()
	dir := t.TempDir()
	edit := strings.NewReplacer(replacements...)
	for name, text := range map[string]string{
		"go.mod":                    "module example\n\ngo 1.26\n",
		"mirror/mirror.go":          publicSource,
		"internal/status/status.go": internalSource,
	} {
		file := filepath.Join(dir, edit.Replace(name))
		must(t, os.MkdirAll(filepath.Dir(file), 0o750))
		must(t, os.WriteFile(file, []byte(edit.Replace(text)), 0o600))
	}

	api, err := GoAPI(dir)
	must(t, err)
	return api
}

func TestOnlyBreakingChangesOfTheGoAPIAreReported(t *testing.T) {
	release := apiAfter(t)
	for _, c := range []struct {
		name         string
		replacements []string
		want         string // empty for a compatible change
	}{
		{name: "a function is gone", replacements: []string{"func Open", "func open"}, want: "Example_mirror_Open: removed"},
		{name: "a parameter changes", replacements: []string{"name string", "name []byte"}, want: "Example_mirror_Open: changed"},
		{name: "a method is gone", replacements: []string{") Status(", ") status("}, want: "Status: removed"},
		{name: "a constant changes", replacements: []string{"= 10", "= 11"}, want: "Limit: value changed"},
		{name: "a field of an internal type is gone", replacements: []string{"Lag ", "lag "}, want: "Lag: removed"},
		{name: "an embedded type is gone", replacements: []string{"\tFigures\n", ""}, want: "Figures: removed"},
		{name: "the module path changes", replacements: []string{"example", "other"}, want: "Example_mirror_Open: removed"},
		{name: "a field is added", replacements: []string{"Topic string", "Topic, Group string"}},
		{name: "what nobody can reach changes", replacements: []string{"Unreachable", "Other", "lanes ", "links "}},
		{name: "an internal package becomes public", replacements: []string{"internal/status", "status"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			changes, err := BreakingChanges(".", release, apiAfter(t, c.replacements...))
			must(t, err)
			wantReport(t, changes, c.want)
		})
	}
}
