package config

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML gives the settings that were loaded as one file, with secrets hidden. With
// origins, a comment on each value says where it came from.
func (c *Config) YAML(origins bool) string {
	if c.tree == nil {
		return ""
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(c.tree.root().node("", origins)); err != nil {
		return fmt.Sprintln("#", err)
	}
	return out.String()
}

// Hash tells configurations apart by all but their secrets.
func (c *Config) Hash() string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(c.YAML(false)))) }

func (v value) node(section string, origins bool) *yaml.Node {
	if text, ok := v.scalar(); ok {
		n := &yaml.Node{Kind: yaml.ScalarNode, Value: strings.ToValidUTF8(v.shown(text), "?")}
		if text == "" || text == "~" || strings.EqualFold(text, "null") {
			n.Style = yaml.SingleQuotedStyle
		}
		if origins {
			n.LineComment = v.place()
		}
		return n
	}
	n := &yaml.Node{Kind: yaml.MappingNode}
	if v.isList() {
		n.Kind = yaml.SequenceNode
		for _, item := range v.items() {
			n.Content = append(n.Content, item.node(section+"[]", origins))
		}
		return n
	}
	keys, known := v.keys(), sections[section]
	slices.SortStableFunc(keys, func(a, b string) int { return slices.Index(known, a) - slices.Index(known, b) })
	for _, key := range keys {
		below := strings.TrimPrefix(section+"."+key, ".")
		if slices.Contains(known, "*") {
			below = section + ".*"
		}
		n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, v.key(key).node(below, origins))
	}
	return n
}

func (v value) shown(text string) string {
	provided := slices.ContainsFunc(v.tree.hidden, func(secret string) bool { return text == secret || len(secret) > 3 && strings.Contains(text, secret) })
	secret := slices.Contains(secretKeys, v.path[len(v.path)-1]) && !yamlReference.MatchString(text)
	if provided || secret || strings.Contains(text, "PRIVATE KEY") {
		return hiddenText
	}
	return text
}
