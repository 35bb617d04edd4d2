package config

// The types that a key can have. Each constructor takes the place that stores the
// value, and gives the field that reads it from text and writes it back.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"mirrord/filter"
)

// scalar is a single value. format gives "" for a field that is unset, which then
// gets its default; where zero is a legal choice, it spells that choice out.
func scalar[V any](into *V, parse func(string) (V, error), format func(V) string) field {
	read := func(v value) {
		text := v.text()
		if text == "" {
			return
		}

		parsed, err := parse(text)
		if err != nil {
			v.fail(err.Error())
			return
		}
		*into = parsed
	}

	return field{read: read, write: writeText(func() string { return format(*into) })}
}

// writeText makes a field's write from a function that gives "" for unset.
func writeText(format func() string) func(value) any {
	return func(value) any {
		text := format()
		if text == "" {
			return nil
		}
		return text
	}
}

// opaque is a field whose value cannot, or must not, be turned back into text. In
// a Config built in code it is left as it is, and a placeholder tells the rules
// that the key is set.
func opaque(isSet func() bool, read func(value)) field {
	return field{
		read: func(v value) {
			if !v.tree.fromCode {
				read(v)
			}
		},
		write: func(value) any {
			if !isSet() {
				return nil
			}
			return hiddenText
		},
	}
}

// alternative is a second key for a place that another key already writes back.
func alternative(f field) field {
	f.write = func(value) any { return nil }
	return f
}

// clientFile stores nothing, because loadClientFiles has replaced the key with
// those that the file gives.
func clientFile() field {
	return alternative(field{read: func(value) {}})
}

// unlessZero makes a format treat zero as unset.
func unlessZero[V comparable](format func(V) string) func(V) string {
	return func(v V) string {
		var zero V
		if v == zero {
			return ""
		}
		return format(v)
	}
}

func asText[S ~string](s S) string { return string(s) }

func text[S ~string](into *S) field {
	parse := func(text string) (S, error) { return S(text), nil }
	return scalar(into, parse, asText)
}

// boolean is for a key that is false by default.
func boolean(into *bool) field {
	return scalar(into, parseBoolean, strconv.FormatBool)
}

// negated is for a key that is true by default. It stores the opposite, so that
// the zero value of a Config built in code means the default.
func negated(into *bool) field {
	parse := func(text string) (bool, error) {
		on, err := parseBoolean(text)
		return !on, err
	}
	format := func(off bool) string { return strconv.FormatBool(!off) }

	return scalar(into, parse, format)
}

// either is a boolean that is spelt as one of two words.
func either(into *bool, no, yes string) field {
	parse := func(text string) (bool, error) {
		chosen, err := parseChoice(text, no, yes)
		return chosen == yes, err
	}
	format := unlessZero(func(bool) string { return yes })

	return scalar(into, parse, format)
}

// mode is one of several words, of which the first is stored as "".
func mode[S ~string](into *S, options ...string) field {
	parse := func(text string) (S, error) {
		chosen, err := parseChoice(text, options...)
		if chosen == options[0] {
			return "", nil
		}
		return S(chosen), err
	}

	return scalar(into, parse, asText)
}

func integer[N int | int16](into *N, least, most int) field {
	parse := func(text string) (N, error) {
		n, err := parseInteger(text, least, most)
		return N(n), err
	}
	format := func(n N) string { return strconv.Itoa(int(n)) }

	return scalar(into, parse, unlessZero(format))
}

func size(into *int64, least, most int64) field {
	parse := func(text string) (int64, error) { return parseSize(text, least, most) }
	return scalar(into, parse, unlessZero(formatSize))
}

func duration(into *time.Duration, least time.Duration) field {
	parse := func(text string) (time.Duration, error) { return parseDuration(text, least) }
	return scalar(into, parse, unlessZero(time.Duration.String))
}

// optionalDuration is for a key whose zero is not the same as leaving it out.
func optionalDuration(into **time.Duration, least time.Duration) field {
	parse := func(text string) (*time.Duration, error) {
		d, err := parseDuration(text, least)
		return &d, err
	}

	return scalar(into, parse, unlessZero((*time.Duration).String))
}

func optionalRatio(into **float64) field {
	parse := func(text string) (*float64, error) {
		ratio, err := parseRatio(text)
		return &ratio, err
	}
	format := func(ratio *float64) string { return strconv.FormatFloat(*ratio, 'g', -1, 64) }

	return scalar(into, parse, unlessZero(format))
}

func address(into *string, example string) field {
	parse := func(text string) (string, error) { return parseAddress(text, example) }
	return scalar(into, parse, asText)
}

// words is a list, or one value with commas or spaces between its items.
func words(into *[]string) field {
	return field{
		read:  func(v value) { *into = v.words() },
		write: writeText(func() string { return strings.Join(*into, ",") }),
	}
}

func pattern(into **filter.Pattern) field {
	read := func(v value) {
		text := v.joined()
		if text == "" {
			return
		}

		compiled, err := filter.Compile(text)
		if err != nil {
			v.fail(err.Error())
		}
		*into = compiled
	}

	return opaque(func() bool { return *into != nil }, read)
}

func codec(into *Compression) field {
	parse := func(text string) (string, error) {
		return parseChoice(text, "keep", "none", "gzip", "snappy", "lz4", "zstd")
	}

	return scalar(&into.Codec, parse, asText)
}

var highestLevel = map[string]int{"gzip": 9, "lz4": 17, "zstd": 22}

// codecLevel takes its range from the codec, so it is declared after that.
func codecLevel(into *Compression) field {
	level := integer(&into.Level, 0, 0)
	level.read = func(v value) {
		highest := highestLevel[into.Codec]
		if highest == 0 && v.exists() {
			v.fail("needs compression: gzip, lz4 or zstd beside it")
			return
		}
		integer(&into.Level, 1, highest).read(v)
	}

	return level
}

// mm2Alias reads "", with the quotes, as the empty alias that MirrorMaker 2 allows.
func mm2Alias(into *MM2) field {
	const empty = `""`

	read := func(v value) {
		into.Alias = strings.Trim(v.text(), `"`)
		into.emptyAlias = into.Alias == ""
	}
	format := func() string {
		if into.Alias == "" && into.emptyAlias {
			return empty
		}
		return into.Alias
	}

	return field{read: read, write: writeText(format)}
}

// cleanupPolicy stores only whether to compact. Whether to delete matters to the
// rules alone.
func cleanupPolicy(compact **bool) field {
	read := func(v value) {
		if !v.exists() {
			return
		}

		policies := []string{"compact", "delete"}
		given := v.lowerWords()
		for _, word := range given {
			if !slices.Contains(policies, word) {
				v.fail(fmt.Sprintf("%q is not compact or delete%s", word, suggest(word, policies)))
			}
		}
		*compact = new(slices.Contains(given, "compact"))
	}

	format := func() string {
		switch {
		case *compact == nil:
			return ""
		case **compact:
			return "compact,delete"
		default:
			return "delete"
		}
	}

	return field{read: read, write: writeText(format)}
}

func topicConfigs(into *map[string]string) field {
	read := func(v value) {
		if v.isScalar() || v.isList() {
			v.fail("must be a map, like {retention.ms: '86400000'}")
			return
		}

		configs := map[string]string{}
		for _, entry := range v.entries() {
			name := entry.last()
			configs[name] = entry.joined()
			if name == "message.timestamp.type" && configs[name] != "CreateTime" {
				entry.fail("must be CreateTime, or the target would replace every record's timestamp")
			}
		}
		*into = configs
	}

	return field{read: read, write: writeMap(into)}
}

func writeMap(from *map[string]string) func(value) any {
	return func(value) any {
		values := map[string]any{}
		for name, text := range *from {
			values[name] = text
		}
		return values
	}
}
