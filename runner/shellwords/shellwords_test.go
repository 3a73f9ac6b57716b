package shellwords

import (
	"errors"
	"slices"
	"testing"
)

func TestSplit(t *testing.T) {
	for text, want := range map[string][]string{
		" \t\n": nil, `a 'b c'"d" ''`: {"a", "b cd", ""}, `a\ b \$`: {"a b", "$"}, `"\$\"\\" '\'`: {`\$"\`, `\`}, "a #b": {"a", "#b"},
	} {
		if got, err := Split(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
	for text, want := range map[string]error{`"a`: ErrOpenQuote, `a\`: ErrOpenEscape} {
		if _, err := Split(text); !errors.Is(err, want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
	if got, err := SplitComments("a#b 'c\n'#' d # e"); !slices.Equal(got, []string{"a", "#", "d"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestJoin(t *testing.T) {
	if got, want := Join([]string{"a=/b.c", "", "it's", "$x", "é"}), `a=/b.c '' 'it'"'"'s' '$x' 'é'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzSplit(f *testing.F) {
	f.Add(`a "b\" c" 'd' \e #f`)
	f.Fuzz(func(t *testing.T, text string) {
		words, _ := Split(text)
		words = append(words, text)
		if back, err := SplitComments(Join(words)); err != nil || !slices.Equal(back, words) {
			t.Fatalf("%q came back as %q, %v", words, back, err)
		}
	})
}
