package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Input is everything that a configuration comes from.
type Input struct {
	// Flags holds the short flags that were given, by name.
	Flags map[string]string
	// Getenv looks up MIRRORD_* variables.
	Getenv func(string) string
	// Partial excuses a missing source, target or whitelist, for commands that
	// work on one side alone.
	Partial bool
}

// Flag is a setting that the command line and the environment can give.
type Flag struct {
	Name, Usage string
	path        []string // "*" stands for the only mirror
}

// Flags lists the short flags.
func Flags() []Flag {
	return []Flag{
		{"config", "configuration `FILE` (YAML)", nil},
		{"source", "source brokers, as `HOST:PORT[,...]`", nil},
		{"target", "target brokers, as `HOST:PORT[,...]`", nil},
		{"whitelist", "topics to mirror, as a Java `PATTERN` or a list", []string{"mirrors", "*", "whitelist"}},
		{"blacklist", "topics to leave out, as a Java `PATTERN` or a list", []string{"mirrors", "*", "blacklist"}},
		{"groups", "consumer groups whose positions follow, as a Java `PATTERN` or a list", []string{"mirrors", "*", "groups"}},
		{"compression", "`CODEC` to write: keep, none, gzip, snappy, lz4 or zstd (default keep)", []string{"mirrors", "*", "compression"}},
		{"spool-dir", "spool `DIR` (default ./mirrord-spool)", []string{"spool", "dir"}},
		{"listen", "HTTP `ADDR`, or off (default 127.0.0.1:9464)", []string{"http", "listen"}},
	}
}

// lookup gives a flag's value and where it came from. Flags beat variables.
func (in Input) lookup(flag string) (text, place string, ok bool) {
	if text, ok := in.Flags[flag]; ok {
		return text, "--" + flag, true
	}
	variable := "MIRRORD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
	if in.Getenv != nil {
		text = in.Getenv(variable)
	}
	return text, variable, text != ""
}

// Load reads and validates a configuration. The error names every fault found,
// each with its place.
func Load(in Input) (*Config, error) {
	t := newTree()
	file, _, hasFile := in.lookup("config")
	if hasFile {
		if err := t.loadFile(file); err != nil {
			return nil, err
		}
	} else if err := t.sketchMirror(in); err != nil {
		return nil, err
	}
	t.checkKeys(t.root(), "")
	for _, flag := range Flags() {
		if text, place, ok := in.lookup(flag.Name); ok && flag.Name != "config" {
			t.override(flag, text, place)
		}
	}
	cfg := readConfig(t.root(), in.Partial && !hasFile)
	if len(t.faults) > 0 {
		return nil, errors.Join(t.faults[:min(len(t.faults), maxFaults)]...)
	}
	return cfg, nil
}

// sketchMirror lays out the one mirror that short flags describe.
func (t *tree) sketchMirror(in Input) error {
	var missing []string
	for _, flag := range []string{"source", "target", "whitelist"} {
		if _, _, ok := in.lookup(flag); !ok {
			missing = append(missing, "--"+flag)
		}
	}
	if len(missing) > 0 && !in.Partial {
		return fmt.Errorf("missing %s: give --source, --target and --whitelist, or --config FILE", strings.Join(missing, " and "))
	}
	const place = "the command line"
	t.lists["mirrors"] = true
	t.set([]string{"mirrors", "0", "source"}, "source", place)
	t.set([]string{"mirrors", "0", "targets"}, "target", place)
	t.set([]string{"mirrors", "0", "whitelist"}, "*", place)
	return nil
}

// override lays a flag or a variable over the file.
func (t *tree) override(flag Flag, text, place string) {
	mirrors := t.root().key("mirrors").items()
	if flag.path != nil && !slices.Contains(flag.path, "*") {
		t.set(flag.path, text, place)
		return
	}
	if len(mirrors) != 1 {
		t.faults = append(t.faults, fmt.Errorf("%s: applies to one mirror and the file has %d; set it in the file", place, len(mirrors)))
		return
	}
	if flag.path != nil {
		t.set(append(slices.Clone(mirrors[0].path), flag.path[2:]...), text, place)
		return
	}
	clusters := mirrors[0].key("source").words()
	if flag.Name == "target" {
		clusters = mirrors[0].key("targets").words()
	}
	if len(clusters) != 1 {
		t.faults = append(t.faults, fmt.Errorf("%s: applies to one cluster and the mirror has %d; set it in the file", place, len(clusters)))
		return
	}
	t.set([]string{"clusters", clusters[0], "brokers"}, text, place)
}
