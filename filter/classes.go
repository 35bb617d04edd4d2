package filter

// Java's characters and character classes. Unions, intersections and negations
// become look-aheads, so no set has to be computed.

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	digits    = "0123456789"
	hexDigits = digits + "abcdefABCDEF"
	letters   = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// Unlike regexp2's, Java's shorthands and POSIX classes cover ASCII only.
var (
	shorthands = map[rune]string{
		'd': `[0-9]`, 'w': `[a-zA-Z0-9_]`, 's': `[ \t-\r]`, 'v': `[\n-\r\u0085\u2028\u2029]`,
		'h': `[ \t\u00a0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000]`,
	}
	posix = map[string]string{
		"Lower": `[a-z]`, "Upper": `[A-Z]`, "ASCII": `[\x00-\x7f]`, "Alpha": `[a-zA-Z]`, "Digit": `[0-9]`, "Alnum": `[a-zA-Z0-9]`,
		"Punct": `[!-/:-@\x5b-\x60{-~]`, "Graph": `[!-~]`, "Print": `[ -~]`, "Blank": `[ \t]`, "Cntrl": `[\x00-\x1f\x7f]`,
		"XDigit": `[0-9a-fA-F]`, "Space": `[ \t-\r]`,
	}
	controls = map[rune]rune{'t': '\t', 'n': '\n', 'r': '\r', 'f': '\f', 'a': '\a', 'e': 0x1b}
)

func negated(set string) string { return "(?:(?!" + set + ")" + anyChar + ")" }

func spelt(r rune) string {
	if r > 0x7f || strings.ContainsRune(letters+digits, r) {
		return string(r)
	}
	return fmt.Sprintf(`\x%02x`, r)
}

func (t *translator) literal(r rune) string {
	if t.ignoreCase {
		return "[" + t.span(r, r) + "]"
	}
	return spelt(r)
}

// span spells a range for use between brackets. (?i) folds ASCII letters only.
func (t *translator) span(low, high rune) string {
	out := spelt(low) + "-" + spelt(high)
	for _, first := range "aA" {
		if from, to := max(low, first), min(high, first+25); t.ignoreCase && from <= to {
			out += spelt(from^0x20) + "-" + spelt(to^0x20)
		}
	}
	return out
}

// escaped reads what follows a backslash: a character, or else a set.
func (t *translator) escaped(at int) (r rune, set string) {
	r = t.next().r
	switch lower := unicode.ToLower(r); {
	case r > 0x7f || !strings.ContainsRune(letters+digits, r):
		return r, ""
	case controls[r] != 0:
		return controls[r], ""
	case r == '0' || r == 'x' || r == 'u':
		return t.numbered(at, r), ""
	case lower == 'p':
		set = t.property(at)
	case shorthands[lower] != "":
		set = shorthands[lower]
	default:
		t.refuse(at, `the escape \`+string(r))
	}
	if unicode.IsUpper(r) {
		set = negated(set)
	}
	return 0, set
}

func (t *translator) numbered(at int, kind rune) rune {
	var text string
	base, whole := 16, true
	switch {
	case kind == '0':
		if text, base = t.run(digits[:8], 2), 8; len(text) == 2 && text[0] <= '3' {
			text += t.run(digits[:8], 1)
		}
	case kind == 'x' && t.takes("{"):
		text = t.run(hexDigits, 8)
		whole = t.takes("}")
	default:
		length := map[rune]int{'x': 2, 'u': 4}[kind]
		text = t.run(hexDigits, length)
		whole = len(text) == length
	}
	n, err := strconv.ParseInt(text, base, 32)
	if err != nil || !whole || n > unicode.MaxRune || n >= 0xd800 && n < 0xe000 {
		t.fail(at, "this is not a character's number")
	}
	return rune(n)
}

func (t *translator) property(at int) string {
	name := t.run(letters, 1)
	if name == "" && t.takes("{") {
		if name = t.run(letters+digits+"_=", 60); !t.takes("}") {
			return t.fail(at, "this brace is never closed")
		}
	}
	set := posix[name]
	if category := strings.TrimPrefix(name, "Is"); unicode.Categories[category] != nil && category[0] != 'C' && category != "LC" {
		set, name = `\p{`+category+`}`, category
	}
	switch {
	case set == "":
		return t.refuse(at, `the property \p{`+name+"}")
	case t.ignoreCase && slices.Contains([]string{"Lower", "Upper", "Ll", "Lu", "Lt"}, name):
		return t.refuse(at, `\p{`+name+"} under (?i), on which Java's releases disagree,")
	}
	return set
}

// class reads a class whose bracket has been taken.
func (t *translator) class(at int) string {
	if t.depth++; t.depth > maxNesting {
		return t.fail(at, fmt.Sprint("classes are nested more than ", maxNesting, " deep"))
	}
	defer func() { t.depth-- }()
	negate := t.takes("^")
	set, _, _ := t.union(true)
	for t.sees("&&") {
		operator := t.here()
		t.takes("&&")
		right, rightNested, bare := t.union(false)
		if set == "" || right == "" || rightNested && bare || t.sees("&&") && bare {
			return t.refuse(operator, "a class intersection with an empty or a mixed side")
		}
		set = "(?:(?=" + set + ")" + right + ")"
	}
	if !t.takes("]") {
		return t.fail(at, "this bracket is never closed")
	} else if negate {
		return negated(set)
	}
	return set
}

// union reads members up to && or the closing bracket, which is a member if it is first.
func (t *translator) union(first bool) (set string, nested, bare bool) {
	var plain strings.Builder
	var sets []string
	for ; len(t.rest) > 0 && !t.sees("&&") && (first || !t.sees("]")); first = false {
		at := t.here()
		if t.takes("[") {
			sets, nested = append(sets, t.class(at)), true
			continue
		}
		low, member := t.member()
		if bare = true; member != "" {
			sets = append(sets, member)
			continue
		}
		high := low
		if !t.sees("-]") && !t.sees("-[") && t.takes("-") {
			if high, member = t.member(); member != "" || high < low {
				t.fail(at, "this range runs backwards or ends in a class")
			}
		}
		plain.WriteString(t.span(low, high))
	}
	if plain.Len() > 0 {
		sets = append(sets, "["+plain.String()+"]")
	}
	if len(sets) > 1 {
		return "(?:(?=" + strings.Join(sets, "|") + ")" + anyChar + ")", nested, bare
	}
	return cmp.Or(sets...), nested, bare
}

func (t *translator) member() (r rune, set string) {
	switch s := t.next(); {
	case s.quoted:
		return s.r, ""
	case s.r == '\\':
		return t.escaped(s.at)
	case s.r == '&' || s.r == '#' && t.comments:
		return 0, t.refuse(s.at, "a lone "+string(s.r)+" in a class")
	default:
		return s.r, ""
	}
}
