package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/knadh/koanf/v2"
	"go.yaml.in/yaml/v3"
)

const (
	maxFileBytes = 4 << 20
	maxNodes     = 200_000 // after aliases are expanded
	maxDepth     = 16
	maxFaults    = 20

	// separator joins paths. Dots would not do: topic settings have them.
	separator = "\x1f"
)

// tree is the layered settings. koanf holds each as text, with lists keyed by
// index, and the tree remembers where each came from.
type tree struct {
	values *koanf.Koanf
	places map[string]string
	lists  map[string]bool
	faults []error
	nodes  int

	getenv func(string) string
	keys   []Key
	hidden []string // what providers gave, which is never shown
}

func newTree() *tree {
	return &tree{values: koanf.New(separator), places: map[string]string{}, lists: map[string]bool{}, getenv: func(string) string { return "" }}
}

func (t *tree) root() value { return value{tree: t} }

func (t *tree) set(path []string, text, place string) {
	key := strings.Join(path, separator)
	t.values.Delete(key)
	delete(t.lists, key)
	t.places[key] = place
	if err := t.values.Set(key, text); err != nil {
		t.faults = append(t.faults, fmt.Errorf("%s: %w", place, err))
	}
}

func readFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", name, maxFileBytes>>20)
	}
	return data, err
}

// loadFile tells YAML from MirrorMaker 2's properties by the name, or else by the content.
func (t *tree) loadFile(name string, targets []string) error {
	data, err := readFile(name)
	if err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	extension := strings.ToLower(filepath.Ext(name))
	if extension == ".properties" || extension != ".yaml" && extension != ".yml" && mm2Key.Match(data) {
		return t.loadMM2(name, data, targets)
	} else if len(targets) > 0 {
		return errors.New("--clusters: applies to a MirrorMaker 2 file only")
	}
	return t.loadYAML(name, data)
}

var mm2Key = regexp.MustCompile(`(?m)^[ \t]*[\w.-]*bootstrap\.servers[ \t]*[=:]`)

const noBreakSpace = '\u00a0'

func (t *tree) loadYAML(name string, data []byte) error {
	var document, another yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%s is empty; it needs clusters and mirrors", name)
	case err != nil && bytes.Contains(data, []byte("```")):
		return fmt.Errorf("%s: %w (remove the lines of backticks that were pasted with it)", name, err)
	case err != nil && bytes.ContainsRune(data, noBreakSpace):
		return fmt.Errorf("%s: %w (it has no-break spaces, as text from a web page does; type those spaces again)", name, err)
	case err != nil:
		return fmt.Errorf("%s: %w (indent with spaces, and put patterns in single quotes)", name, err)
	case document.Content[0].Kind != yaml.MappingNode:
		return fmt.Errorf("%s is not a YAML map; it needs the keys clusters and mirrors", name)
	}
	for err := decoder.Decode(&another); !errors.Is(err, io.EOF); err = decoder.Decode(&another) {
		if err != nil || another.Content[0].Tag != "!!null" {
			return fmt.Errorf("%s holds more than one YAML document; remove the --- between them", name)
		}
	}
	t.places[""] = name
	settings := map[string]any{}
	if err := t.convertMap(name, document.Content[0], nil, settings); err != nil {
		return err
	}
	return t.values.Load(parsed(settings), nil)
}

// parsed offers converted YAML to koanf.
type parsed map[string]any

func (p parsed) Read() (map[string]any, error) { return p, nil }
func (p parsed) ReadBytes() ([]byte, error)    { return nil, errors.ErrUnsupported }

func placeOf(file string, node *yaml.Node) string {
	return fmt.Sprintf("%s:%d:%d", file, node.Line, node.Column)
}

// convert stores node in parent under the last element of path.
func (t *tree) convert(file string, node *yaml.Node, path []string, parent map[string]any) error {
	if t.nodes++; t.nodes > maxNodes || len(path) > maxDepth {
		return fmt.Errorf("%s: more than %d values or %d levels; check the aliases", placeOf(file, node), maxNodes, maxDepth)
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	name, children := path[len(path)-1], map[string]any{}
	if node.Kind == yaml.ScalarNode && node.Tag != "!!null" {
		parent[name] = node.Value
		return nil
	}
	parent[name] = children
	if node.Kind == yaml.MappingNode {
		return t.convertMap(file, node, path, children)
	}
	t.lists[strings.Join(path, separator)] = node.Kind == yaml.SequenceNode
	for i, item := range node.Content {
		at := append(slices.Clip(path), strconv.Itoa(i))
		t.places[strings.Join(at, separator)] = placeOf(file, item)
		if err := t.convert(file, item, at, children); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) convertMap(file string, node *yaml.Node, path []string, into map[string]any) error {
	seen := map[string]bool{}
	var merged []*yaml.Node
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, child := node.Content[i], node.Content[i+1]
		switch {
		case seen[key.Value]:
			return fmt.Errorf("%s: key %q appears twice; remove one", placeOf(file, key), key.Value)
		case key.Kind != yaml.ScalarNode || key.Value == "" || strings.Contains(key.Value, separator):
			return fmt.Errorf("%s: a key must be plain text; put a value that starts with { in single quotes", placeOf(file, key))
		case key.Tag == "!!merge" && cmp.Or(child.Alias, child).Kind == yaml.MappingNode:
			merged = append(merged, cmp.Or(child.Alias, child))
		case into[key.Value] == nil:
			at := append(slices.Clip(path), key.Value)
			t.places[strings.Join(at, separator)] = placeOf(file, key)
			if err := t.convert(file, child, at, into); err != nil {
				return err
			}
		}
		seen[key.Value] = true
	}
	for _, base := range merged {
		if t.nodes += maxNodes / 1000; t.nodes > maxNodes {
			return fmt.Errorf("%s: too many merges; check the aliases", placeOf(file, node))
		}
		if err := t.convertMap(file, base, path, into); err != nil {
			return err
		}
	}
	return nil
}
