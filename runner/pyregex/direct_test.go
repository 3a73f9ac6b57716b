package pyregex

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestDirectSearchAgreesWithGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(most int, parts ...string) (text string) {
		for range random.IntN(most) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	for range 20_000 {
		pattern := some(9, "a", "b", "é", ".", "(?s:.)", "(?i:k)", "[^a]", `\w`, `\b`, `\B`, "^", "$", "(?m:^)", "(?m:$)", "(", ")", "(a|ab)", "(b*)", "|", "*", "+", "?", "{2}", "{0}")
		reference, err := regexp.Compile(pattern)
		if err != nil {
			continue
		}
		compiled, err := compileDirect(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for range 5 {
			text := some(8, "a", "a", "b", "é", "K", "\u212a", " ", "\n", "\xff")
			var search directSearch
			search.begin(compiled, text)
			if got, want := search.next(0), reference.FindStringSubmatchIndex(text); search.steps >= 0 && !slices.Equal(got, want) {
				t.Fatalf("%q in %q: got %v, want %v", pattern, text, got, want)
			}
		}
	}
}

func TestCostlySearchGoesOnInTheLinearEngine(t *testing.T) {
	run := strings.Repeat("a", 100)
	re := compile(t, `(a+)+[bc]`, 0)
	for count, want := range []string{"X " + run + " X X", "X " + run + " ac ab", "X " + run + " X ab"} {
		if got, _, err := re.Sub("ab "+run+" ac ab", "X", count); got != want || err != nil {
			t.Errorf("count %d: got %q, %v", count, got, err)
		}
	}
	if match, err := re.Search(run + " ac"); err != nil || match == nil || match.Group(0) != "ac" {
		t.Errorf("got %v, %v", match, err)
	}
}
