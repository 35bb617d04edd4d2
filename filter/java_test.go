package filter

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
)

type generator struct{ *rand.Rand }

func (g generator) pick(options string) string {
	all := strings.Fields(options)
	return strings.ReplaceAll(all[g.IntN(len(all))], "∅", "")
}

func (g generator) several(most int, part func() string) (text string) {
	for range 1 + g.IntN(most) {
		text += part()
	}
	return text
}

func (g generator) class(depth int) string {
	members := func() string {
		return g.several(3, func() string {
			if depth < 2 && g.IntN(5) == 0 {
				return g.class(depth + 1)
			}
			return g.pick(`a b A 1 . - _ ^ é a-b A-a 0-9 \d \w \W \p{Alpha} \P{Digit} \p{Punct} \p{L} \Qa-\E \- \] \x41 :alpha:`)
		})
	}
	text := "[" + g.pick("∅ ∅ ∅ ^ ]") + members()
	for g.IntN(4) == 0 {
		text += "&&" + members()
	}
	return text + "]"
}

func (g generator) pattern(depth int) string {
	return g.several(3, func() string {
		atom := g.pick(`a a b A 1 . . - _ é \. \d \w \W \S \p{Lower} \p{Alnum} \pL \Qa.\E \Q\E \Q1 \x61 \0141 \u0062 ] } ^ $ \b \B \z \1 \k<n> (?i) (?-i) | |`)
		if kind := g.IntN(10); kind < 2 {
			atom = g.class(0)
		} else if kind < 4 && depth < 2 {
			atom = g.pick("( ( (?: (?> (?= (?! (?<= (?<! (?i: (?<n>") + g.pattern(depth+1) + ")"
		}
		return atom + g.pick("∅ ∅ ∅ ∅ ∅ ∅ * + ? *+ ++ ?+ *? +? {2} {0,2} {1,}+")
	})
}

func TestGeneratedPatternsMatchAsInJavaOrAreRefused(t *testing.T) {
	if _, err := exec.LookPath("javac"); err != nil {
		t.Skip("needs a JDK")
	}
	g := generator{rand.New(rand.NewPCG(1, 2))}
	names := strings.Fields("a b A B 1 . - _ é É ] ^ : aa ab ba a. a1 A1 1a aA -a a- aab aba a.b aaaa abab")
	var patterns []string
	for range 30_000 {
		patterns = append(patterns, g.pattern(0), g.class(0))
	}
	java := exec.CommandContext(t.Context(), "java", "testdata/Match.java")
	java.Stdin = strings.NewReader(strings.Join(names, " ") + "\n" + strings.Join(patterns, "\n") + "\n")
	out, err := java.Output()
	verdicts := strings.Fields(string(out))
	if err != nil || len(verdicts) != len(patterns) {
		t.Fatalf("%d verdicts: %v", len(verdicts), err)
	}
	valid, compared, wrong := 0, 0, 0
	for i, text := range patterns {
		pattern, err := Compile(text)
		if verdicts[i] == "invalid" || strings.Contains(text, `\Q1`) && strings.Contains(text, ",") { // a quoted comma is MirrorMaker's to change
			continue
		} else if valid++; err != nil {
			continue
		}
		compared++
		for j, name := range names {
			if got, err := pattern.Match(name); got != (verdicts[i][j] == '1') || err != nil {
				if wrong++; wrong <= 20 {
					t.Errorf("%s on %s: %t, %v", text, name, got, err)
				}
				break
			}
		}
	}
	if compared < valid*3/4 {
		t.Errorf("only %d of %d valid patterns were accepted", compared, valid)
	}
	t.Logf("%d of %d valid patterns were compared, and %d differ", compared, valid, wrong)
}
