// Package compat describes mirrord's interface as text, and finds what a release had that
// a later build lacks. docs/compatibility.md says what is pinned.
package compat

import (
	"fmt"
	"slices"
	"strings"
)

// Facts are statements about an interface, of one line each. A build is compatible with a
// release if each of the release's facts is one of its own. So an addition passes, and a
// change shows as the loss of the old fact.
type Facts []string

// Add appends a fact.
func (f *Facts) Add(subject, statement string) {
	*f = append(*f, fmt.Sprintf("%s: %s", subject, statement))
}

// ParseFacts reads what Facts.String wrote.
func ParseFacts(text string) Facts {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// String gives the facts in order, each once.
func (f Facts) String() string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(f))), "\n") + "\n"
}

// Without gives the facts that are not among others.
func (f Facts) Without(others Facts) Facts {
	return slices.DeleteFunc(slices.Clone(f), func(fact string) bool { return slices.Contains(others, fact) })
}
