package config

import (
	"errors"

	"github.com/knadh/koanf/providers/confmap"
)

// Resolved returns a copy of c in which every unset field has its default, or an
// error that names each invalid field by its key in a configuration file. It
// leaves c as it is, and changes nothing in a Config that came from Load or
// Resolved. Every function of package mirror that takes a Config calls it.
//
// An empty HTTP.Listen means off, so that field gets no default.
func (c *Config) Resolved() (*Config, error) {
	if c == nil {
		return nil, errors.New("config.Config: is nil")
	}

	t := newTree()
	t.fromCode = true
	t.places[t.root().id()] = "config.Config"
	if c.tree != nil {
		t.oneSided = c.tree.oneSided
		t.hidden = c.tree.hidden
	}

	// The fields that are set take the place of a file, so that they meet the
	// same defaults, parsers and rules.
	resolved := *c
	values := configSection(&resolved).write(t.root())
	err := t.given.Load(confmap.Provider(values, ""), nil)
	if err != nil {
		return nil, err
	}

	err = t.readInto(&resolved)
	if err != nil {
		return nil, err
	}

	return &resolved, nil
}
