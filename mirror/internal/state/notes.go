package state

import (
	"encoding/json"
	"net/url"
)

// Note is a kind of JSON record that is about one subject of one source. A
// subject may have several items.
type Note[T any] string

// Copied holds, for a target topic, the source's settings as they were last copied.
const Copied Note[map[string]string] = "settings"

// The kinds of note that a fleet keeps.
const (
	KindMember = "member"
	KindOrigin = "origin"
)

var noteKinds = map[string]bool{string(Copied): true, string(Marks): true, KindMember: true, KindOrigin: true}

type subject struct{ kind, source, name string }

func (s subject) key(item string) string {
	return named{s.source, s.name}.key(s.kind) + "/" + url.PathEscape(item)
}

// applyNote needs v.mu.
func (v *view) applyNote(kind, source string, rest []string, value []byte) error {
	if len(rest) != 2 {
		return errBadKey
	}
	name, badName := url.PathUnescape(rest[0])
	item, badItem := url.PathUnescape(rest[1])
	if badName != nil || badItem != nil {
		return errBadKey
	}
	about := subject{kind, source, name}
	if v.notes[about] == nil {
		v.notes[about] = map[string]json.RawMessage{}
	}
	var raw json.RawMessage
	return store(v.notes[about], item, value, &raw, func() error { return json.Unmarshal(value, &raw) })
}

// All gives a subject's items, by name.
func (n Note[T]) All(s *Store, source, name string) map[string]T {
	s.mu.RLock()
	defer s.mu.RUnlock()
	all := map[string]T{}
	for item, raw := range s.notes[subject{string(n), source, name}] {
		var value T
		if json.Unmarshal(raw, &value) == nil {
			all[item] = value
		}
	}
	return all
}

// Put queues an item or, for nil, its removal.
func (n Note[T]) Put(s *Store, source, name, item string, value *T) {
	var data []byte
	if value != nil {
		data = marshal(value)
	}
	s.put(map[string][]byte{subject{string(n), source, name}.key(item): data})
}
