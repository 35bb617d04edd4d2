package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Input is everything that a configuration comes from.
type Input struct {
	// Flags holds the short flags, and those of MirrorMaker 1, that were given, by name.
	Flags map[string]string
	// Getenv looks up MIRRORD_* variables.
	Getenv func(string) string
	// Partial excuses a missing source, target or whitelist, for commands that
	// work on one side alone.
	Partial bool
	// Clusters narrows a MirrorMaker 2 file to the flows into these.
	Clusters []string
}

// Flag is a setting that the command line and the environment can give.
type Flag struct {
	Name, Usage string
	path        []string // "*" stands for the only mirror
}

// Flags lists the short flags.
func Flags() []Flag {
	return []Flag{
		{"config", "configuration `FILE`: YAML, or MirrorMaker 2's properties", nil},
		{"source", "source brokers, as `HOST:PORT[,...]`", nil},
		{"target", "target brokers, as `HOST:PORT[,...]`", nil},
		{"whitelist", "topics to mirror, as a Java `PATTERN` or a list", []string{"mirrors", "*", "whitelist"}},
		{"blacklist", "topics to leave out, as a Java `PATTERN` or a list", []string{"mirrors", "*", "blacklist"}},
		{"groups", "consumer groups whose positions follow, as a Java `PATTERN` or a list", []string{"mirrors", "*", "groups"}},
		{"compression", "`CODEC` to write: keep, none, gzip, snappy, lz4 or zstd (default keep)", []string{"mirrors", "*", "compression"}},
		{"fleet", "share the mirrors with the other daemons of this `NAME`", []string{"fleet"}},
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
	if in.Getenv != nil {
		t.getenv = in.Getenv
	}
	file, _, hasFile := in.lookup("config")
	var err error
	switch isMM1 := in.namesMM1(); {
	case isMM1 && in.Flags["config"] != "":
		err = errors.New("--config does not go with MirrorMaker 1's flags; give one or the other")
	case isMM1:
		hasFile, err = true, t.loadMM1(in.Flags)
	case hasFile:
		err = t.loadFile(file, in.Clusters)
	default:
		err = t.sketchMirror(in)
	}
	if err != nil || len(t.faults) > 0 {
		return nil, t.verdict(err)
	}
	t.checkKeys(t.root(), "")
	t.loadClientFiles(filepath.Dir(file))
	for _, flag := range Flags() {
		if text, place, ok := in.lookup(flag.Name); ok && flag.Name != "config" && (flag.Name != "whitelist" || !in.namesMM1()) {
			t.override(flag, text, place)
		}
	}
	cfg := readConfig(t.root(), in.Partial && !hasFile)
	if cfg.Keys = t.keys; len(t.faults) > 0 {
		return nil, t.verdict(nil)
	}
	return cfg, nil
}

// verdict joins the faults, each once, without what providers gave.
func (t *tree) verdict(last error) error {
	var lines []string
	for _, fault := range append(t.faults, last) {
		if fault != nil && len(lines) < maxFaults && !slices.Contains(lines, fault.Error()) {
			lines = append(lines, fault.Error())
		}
	}
	text := strings.Join(lines, "\n")
	for _, secret := range t.hidden {
		if len(secret) > 3 { // anything shorter would blank out the message
			text = strings.NewReplacer(secret, hiddenText, strings.ToLower(secret), hiddenText).Replace(text)
		}
	}
	if len(t.faults) == 0 && text == last.Error() {
		return last
	}
	return errors.New(text)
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
