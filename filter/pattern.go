// Package filter decides which topics are mirrored and what the target calls
// them. It does no I/O.
package filter

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/dlclark/regexp2/v2"
	"github.com/dlclark/regexp2/v2/syntax"
)

const (
	maxPatternBytes = 256 << 10
	matchTimeout    = 250 * time.Millisecond
)

// Pattern matches whole names. The nil Pattern matches nothing.
type Pattern struct {
	text string
	re   *regexp2.Regexp
}

// Compile reads a pattern as MirrorMaker does: Java syntax, with commas or bars
// between names, and spaces and outer quotes dropped. A lone * matches every
// name. Commas inside a repetition such as {1,3} keep their meaning.
func Compile(text string) (*Pattern, error) {
	if len(text) > maxPatternBytes {
		return nil, fmt.Errorf("the pattern has %d bytes and the limit is %d; use wildcards in place of a list", len(text), maxPatternBytes)
	}
	expr := normalize(text)
	switch expr {
	case "":
		return nil, errors.New("the pattern is empty; use * for every topic")
	case "*":
		expr = ".*"
	}
	if at, construct := foreignSyntax(expr); at >= 0 {
		return nil, pointAt(expr, at, construct+" is not supported; write it with plain classes and groups")
	}
	// Compiled bare first, so that a stray parenthesis cannot pair with ours.
	if _, err := regexp2.Compile(expr); err != nil {
		return nil, explain(expr, err)
	}
	re, err := regexp2.Compile(`\A(?:` + expr + `)\z`)
	if err != nil {
		return nil, explain(expr, err)
	}
	re.MatchTimeout = matchTimeout
	return &Pattern{text: expr, re: re}, nil
}

func normalize(text string) string {
	var out strings.Builder
	counting := false
	for _, r := range text {
		switch {
		case unicode.IsSpace(r):
			continue
		case r == ',' && !counting:
			r = '|'
		default:
			counting = r == '{' || counting && (r == ',' || unicode.IsDigit(r))
		}
		out.WriteRune(r)
	}
	return strings.Trim(out.String(), `'"`)
}

// foreignSyntax finds Java syntax that regexp2 would read differently.
func foreignSyntax(expr string) (at int, construct string) {
	inClass := false
	for i := 0; i < len(expr); i++ {
		switch rest := expr[i:]; {
		case strings.HasPrefix(rest, `\Q`):
			return i, `quoting with \Q`
		case rest[0] == '\\':
			i++
		case inClass && rest[0] == '[':
			return i, "a class inside a class"
		case inClass && strings.HasPrefix(rest, "&&"):
			return i, "class intersection"
		case rest[0] == '[' || rest[0] == ']':
			inClass = rest[0] == '['
		}
	}
	return -1, ""
}

// explain adds the place, which regexp2 does not report, to a syntax error.
func explain(expr string, err error) error {
	var fault *syntax.Error
	if !errors.As(err, &fault) {
		return err
	}
	what := fmt.Sprintf(string(fault.Code), fault.Args...)
	if fault.Code == syntax.ErrMissingRepeatArgument {
		what += " (patterns are regular expressions: .* matches any text)"
	}
	if fault.Code == syntax.ErrMissingParen {
		return pointAt(expr, unclosedGroup(expr), what)
	}
	// The place is where the prefixes start to fail in the same way.
	good, bad := 0, len(expr)
	for bad-good > 1 {
		middle := (good + bad) / 2
		var other *syntax.Error
		if _, err := regexp2.Compile(expr[:middle]); errors.As(err, &other) && other.Code == fault.Code {
			bad = middle
		} else {
			good = middle
		}
	}
	return pointAt(expr, good, what)
}

func unclosedGroup(expr string) int {
	open, inClass := []int{0}, false
	for i := 0; i < len(expr); i++ {
		switch c := expr[i]; {
		case c == '\\':
			i++
		case c == '[' || c == ']':
			inClass = c == '['
		case c == '(' && !inClass:
			open = append(open, i)
		case c == ')' && !inClass && len(open) > 1:
			open = open[:len(open)-1]
		}
	}
	return open[len(open)-1]
}

func pointAt(expr string, at int, what string) error {
	const context = 40
	printable := func(s string) []rune {
		return []rune(strings.Map(func(r rune) rune {
			if unicode.IsPrint(r) {
				return r
			}
			return '?'
		}, s))
	}
	before, after := printable(expr[:at]), printable(expr[at:])
	place := len(before) + 1
	before, after = before[max(0, len(before)-context):], after[:min(len(after), context)]
	return fmt.Errorf("bad pattern at character %d: %s\n    %s%s\n    %s^",
		place, string(printable(what)), string(before), string(after), strings.Repeat(" ", len(before)))
}

// Match reports whether the pattern matches all of name. It gives up with an
// error on a pattern that backtracks without end.
func (p *Pattern) Match(name string) (bool, error) {
	if p == nil {
		return false, nil
	}
	ok, err := p.re.MatchString(name)
	if err != nil {
		return false, fmt.Errorf("pattern %.80q timed out on %q; remove nested repetition such as (a+)+", p.text, name)
	}
	return ok, nil
}

// String is the pattern as it was compiled.
func (p *Pattern) String() string {
	if p == nil {
		return ""
	}
	return p.text
}
