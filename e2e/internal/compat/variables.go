package compat

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Variables says which key each of the settings, given as NAME=VALUE, has set in a printed
// configuration. Their values must differ from each other and from the defaults.
func Variables(settings []string, printed string) (Facts, error) {
	var document yaml.Node
	err := yaml.Unmarshal([]byte(printed), &document)
	if err != nil {
		return nil, err
	}

	var facts Facts
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		for _, key := range keysWith(value, "", &document) {
			facts.Add(name, "sets "+strings.TrimPrefix(key, "."))
		}
	}
	return facts, nil
}

// keysWith finds a value. The items of a list count as the list's own key.
func keysWith(value, key string, node *yaml.Node) []string {
	if node.Kind == yaml.ScalarNode && node.Value == value {
		return []string{key}
	}

	var keys []string
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode {
			keys = append(keys, keysWith(value, key, child)...)
		} else if i%2 == 1 {
			keys = append(keys, keysWith(value, fmt.Sprint(key, ".", node.Content[i-1].Value), child)...)
		}
	}
	return keys
}
