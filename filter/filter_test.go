package filter

import (
	"strings"
	"testing"
)

func TestPatternsMatchAsMirrorMakersDo(t *testing.T) {
	for _, c := range []struct{ pattern, in, out string }{
		{"a,b", "a b", "ab c"},
		{" a , b | c ", "a b c", "d"},
		{"a b", "ab", "a b"},
		{`'a.*'`, "a abc", "ba"},
		{`"orders"`, "orders", "orders-eu my-orders Orders"},
		{"a.b", "a.b a-b", "ab"},
		{"a,", "a", "b"},
		{"‘a，b｜c’", "a b c", "d"},
		{`\Qa.b\E,c++c,[a-z&&[^b]]\p{Digit}`, "a.b a1", "a-b cc b1"},
		{"*", "a orders.eu _schemas", "__consumer_offsets __mirrord_state mm2-offsets.A.internal A.checkpoints.internal"},
		{"t{1,3},u", "t ttt u", "tttt"},
		{`test-(?!bad\b)[\w]+`, "test-good test-badge", "test-bad"},
		{"__.*", "", "__mirrord_state"},
	} {
		pattern, err := Compile(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		for names, want := range map[string]bool{c.in: true, c.out: false} {
			for name := range strings.FieldsSeq(names) {
				if got, err := (Topics{Whitelist: pattern}).Match(name); got != want || err != nil {
					t.Errorf("%q on %q: %t, %v", c.pattern, name, got, err)
				}
			}
		}
	}
}

func TestTheBlacklistWins(t *testing.T) {
	all, _ := Compile("*")
	temporary, _ := Compile(`.*\.tmp`)
	if in, _ := (Topics{Whitelist: all, Blacklist: temporary}).Match("a.tmp"); in {
		t.Error("a blacklisted topic matched")
	}
}

func TestBadPatternsPointAtThePlace(t *testing.T) {
	for pattern, want := range map[string]string{
		"*.tmp":                       "character 1: missing argument",
		"orders,(eu|us":               "character 8",
		"a)|(b":                       "character 2",
		"ab[cd":                       "character 3",
		`a\p{InGreek}`:                `character 2: the property \p{InGreek} is not supported`,
		`(?<=a+)b`:                    "in a look-behind",
		strings.Repeat("(", 5000):     "nested",
		"''":                          "empty",
		strings.Repeat("a,", 200_000): "the limit",
	} {
		if _, err := Compile(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: %v", pattern, err)
		}
	}
}

func TestARunawayPatternTimesOut(t *testing.T) {
	pattern, _ := Compile(`(a|aa|(?=a)a)+\1[bc]`)
	if ok, err := pattern.Match(strings.Repeat("a", 200) + "d" + "b"); ok || err == nil || !strings.Contains(err.Error(), "timed out") {
		t.Errorf("%t, %v", ok, err)
	}
}

func TestRename(t *testing.T) {
	for template, want := range map[Rename]string{"{topic}": "orders", "{source}.{topic}": "east.orders", "{topic}-dr": "orders-dr", "fixed": "fixed"} {
		got, err := template.Apply("east", "orders")
		if _, undone := template.Undo("east", got); got != want || err != nil || !undone {
			t.Errorf("%s: %q, %v", template, got, err)
		}
	}
	for _, template := range []Rename{"{Topic}", "a/{topic}", "__{topic}", Rename(strings.Repeat("x", 245) + "{topic}")} {
		if got, err := template.Apply("east", "orders"); err == nil {
			t.Errorf("%s gave %q", template, got)
		}
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(`a{1,2},[\]x](?!y)`, "aa")
	f.Fuzz(func(t *testing.T, text, name string) {
		pattern, err := Compile(text)
		if err != nil && strings.ContainsRune(err.Error(), '\x1b') {
			t.Fatalf("an escape reached the message: %q", err)
		} else if err == nil {
			_, _ = pattern.Match(name)
		}
	})
}
