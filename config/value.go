package config

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mirrord/filter"
)

// value is a place in the tree. Its readers record a fault, and give the
// default, if what is there is wrong.
type value struct {
	tree *tree
	path []string
}

func (v value) key(name string) value {
	return value{v.tree, append(slices.Clone(v.path), name)}
}

func (v value) id() string     { return strings.Join(v.path, separator) }
func (v value) exists() bool   { return v.tree.values.Exists(v.id()) }
func (v value) isList() bool   { return v.tree.lists[v.id()] }
func (v value) keys() []string { return v.tree.values.MapKeys(v.id()) }

func (v value) scalar() (string, bool) {
	text, ok := v.tree.values.Get(v.id()).(string)
	return text, ok
}

// place is where the value, or else its nearest parent, was written.
func (v value) place() string {
	for n := len(v.path); n >= 0; n-- {
		if place, ok := v.tree.places[strings.Join(v.path[:n], separator)]; ok {
			return place
		}
	}
	return "the command line"
}

func (v value) name() string {
	var name strings.Builder
	for i, part := range v.path {
		if v.tree.lists[strings.Join(v.path[:i], separator)] {
			name.WriteString("[" + part + "]")
		} else {
			name.WriteString("." + strings.Trim(strconv.Quote(part), `"`))
		}
	}
	return strings.TrimPrefix(name.String(), ".")
}

func (v value) fail(what string) {
	if place := v.place(); strings.HasPrefix(place, "--") || strings.HasPrefix(place, "MIRRORD_") || strings.Contains(place, ": ") {
		v.tree.faults = append(v.tree.faults, fmt.Errorf("%s: %s", place, what))
	} else {
		v.tree.faults = append(v.tree.faults, fmt.Errorf("%s: %s: %s", place, v.name(), what))
	}
}

func (v value) set(text, place string) { v.tree.set(v.path, text, place) }

// add appends an item to a list.
func (v value) add() value {
	v.tree.lists[v.id()] = true
	return v.key(strconv.Itoa(len(v.keys())))
}

func (v value) required(example string) value {
	if !v.exists() {
		v.fail("is missing; for example, " + v.path[len(v.path)-1] + ": " + example)
	}
	return v
}

// text gives the trimmed value, and whether there is a usable one.
func (v value) text() (string, bool) {
	text, ok := v.scalar()
	if text = strings.TrimSpace(text); v.exists() && (!ok || text == "") {
		v.fail("needs a single value (put one with special characters in single quotes)")
	}
	return text, text != ""
}

func (v value) textOr(fallback string) string {
	if text, ok := v.text(); ok {
		return text
	}
	return fallback
}

func (v value) items() []value {
	if !v.isList() {
		return nil
	}
	items := make([]value, len(v.keys()))
	for i := range items {
		items[i] = v.key(strconv.Itoa(i))
	}
	return items
}

// joined reads one value, or a list as if it had been written with commas.
func (v value) joined() string {
	if !v.isList() {
		return v.textOr("")
	}
	var parts []string
	for _, item := range v.items() {
		parts = append(parts, item.textOr(""))
	}
	if len(parts) == 0 {
		v.fail("is an empty list")
	}
	return strings.Join(parts, ",")
}

func (v value) words() []string {
	return strings.FieldsFunc(v.joined(), func(r rune) bool { return r == ',' || r == ' ' })
}

func (v value) pattern() *filter.Pattern {
	text := v.joined()
	if text == "" {
		return nil
	}
	pattern, err := filter.Compile(text)
	if err != nil {
		v.fail(err.Error())
	}
	return pattern
}

// choice gives one of options, whatever its letter case. The first is the default.
func (v value) choice(options ...string) string {
	text := strings.ToLower(v.textOr(options[0]))
	if !slices.Contains(options, text) {
		v.fail(fmt.Sprintf("%q is not one of %s%s", text, strings.Join(options, ", "), suggest(text, options)))
		return options[0]
	}
	return text
}

// exception is choice, but gives nothing for the default.
func (v value) exception(options ...string) string {
	if text := v.choice(options...); text != options[0] {
		return text
	}
	return ""
}

func (v value) boolean(fallback bool) bool {
	switch text := strings.ToLower(v.textOr(strconv.FormatBool(fallback))); text {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	default:
		v.fail(fmt.Sprintf("%q is not true or false", text))
		return fallback
	}
}

var sizeSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?$`)

// size reads bytes. KiB, MiB, GiB and TiB count in 1024s; KB, MB, GB and TB in 1000s.
func (v value) size(fallback, least, most int64) int64 {
	text, ok := v.text()
	if !ok {
		return fallback
	}
	parts := sizeSyntax.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		v.fail(fmt.Sprintf("%q is not a size; write it like 512MiB or 20GB", text))
		return fallback
	}
	n, _ := strconv.ParseFloat(parts[1], 64)
	if parts[2] != "" {
		n *= math.Pow(map[string]float64{"": 1000, "i": 1024}[parts[3]], float64(1+strings.Index("kmgt", parts[2])))
	}
	if n < float64(least) || n > float64(most) {
		v.fail(fmt.Sprintf("%s is out of range; use %s to %s", text, formatSize(least), formatSize(most)))
		return fallback
	}
	return int64(n)
}

func formatSize(n int64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; n >= 1024 && n%1024 == 0 && len(units) > 1; units = units[1:] {
		n /= 1024
	}
	return strconv.FormatInt(n, 10) + units[0]
}

var daySyntax = regexp.MustCompile(`^(\d{1,5})d$`)

func (v value) duration(fallback, least time.Duration) time.Duration {
	text, ok := v.text()
	if !ok {
		return fallback
	}
	compact := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	d, err := time.ParseDuration(compact)
	if parts := daySyntax.FindStringSubmatch(compact); parts != nil {
		days, _ := strconv.Atoi(parts[1])
		d, err = time.Duration(days)*24*time.Hour, nil
	}
	switch {
	case err != nil:
		v.fail(fmt.Sprintf("%q is not a duration; write it with a unit, like 500ms, 30s, 12h or 7d", text))
	case d < least:
		v.fail(fmt.Sprintf("%s is too short; use %s or more", text, least))
	default:
		return d
	}
	return fallback
}

func (v value) integer(fallback, least, most int) int {
	text, ok := v.text()
	if !ok {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		v.fail(fmt.Sprintf("%q is not a whole number from %d to %d", text, least, most))
		return fallback
	}
	return n
}

func (v value) fraction() *float64 {
	text, ok := v.text()
	if !ok {
		return nil
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || !(f >= 0 && f <= 1) {
		v.fail(fmt.Sprintf("%q is not a number from 0 to 1, like 0.5", text))
	}
	return &f
}

func (v value) optionalDuration(least time.Duration) *time.Duration {
	if !v.exists() {
		return nil
	}
	return new(v.duration(0, least))
}
