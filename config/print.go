package config

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML gives the keys that were loaded as one file, without defaults and with
// secrets hidden. With origins, a comment on each value says where it came from.
// It gives "" for a Config built in code.
func (c *Config) YAML(origins bool) string {
	if c.tree == nil {
		return ""
	}

	p := printer{origins: origins, secretKeys: secretKeys()}
	document := p.node(c.tree.root(), field{shape: oneSection, keys: topLevel()})

	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(document); err != nil {
		return fmt.Sprintln("#", err)
	}
	return out.String()
}

// Hash tells configurations apart by all but their secrets.
func (c *Config) Hash() string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(c.YAML(false))))
}

// secretKeys gives the names of the keys that hold secrets. They are hidden by
// name, so also inside a free-form map such as a SASL mechanism's extensions.
func secretKeys() map[string]bool {
	names := map[string]bool{}
	for _, k := range allKeys() {
		if k.field.secret {
			names[k.name] = true
		}
	}
	return names
}

type printer struct {
	origins    bool
	secretKeys map[string]bool
}

// node prints the value of a key that is declared with f.
func (p printer) node(v value, f field) *yaml.Node {
	if text, ok := v.scalar(); ok {
		return p.scalarNode(v, text)
	}

	section := field{shape: oneSection, keys: f.keys}

	if v.isList() {
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v.items() {
			list.Content = append(list.Content, p.node(item, section))
		}
		return list
	}

	names := v.keys()
	if f.shape != sectionMap {
		declared := keyNames(f.keys)
		slices.SortStableFunc(names, func(a, b string) int {
			return cmp.Compare(slices.Index(declared, a), slices.Index(declared, b))
		})
	}

	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range names {
		below := section
		if f.shape != sectionMap {
			k, _ := findKey(f.keys, name)
			below = k.field
		}

		nameNode := &yaml.Node{Kind: yaml.ScalarNode, Value: name}
		mapping.Content = append(mapping.Content, nameNode, p.node(v.key(name), below))
	}
	return mapping
}

func (p printer) scalarNode(v value, text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: strings.ToValidUTF8(text, "?")}
	if p.hides(v, text) {
		node.Value = hiddenText
	}

	// Without quotes, these would be read back as null.
	if text == "" || text == "~" || strings.EqualFold(text, "null") {
		node.Style = yaml.SingleQuotedStyle
	}
	if p.origins {
		node.LineComment = v.place()
	}

	return node
}

func (p printer) hides(v value, text string) bool {
	provided := slices.ContainsFunc(v.tree.hidden, func(secret string) bool {
		return text == secret || (len(secret) >= minHiddenBytes && strings.Contains(text, secret))
	})
	literalSecret := p.secretKeys[v.last()] && !secretReference.MatchString(text)

	return provided || literalSecret || strings.Contains(text, "PRIVATE KEY")
}
