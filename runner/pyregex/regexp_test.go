package pyregex

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

func compile(t testing.TB, pattern string, flags Flags) *Regexp {
	t.Helper()
	re, err := Compile(pattern, flags)
	if err != nil {
		t.Fatal(err)
	}
	return re
}

func TestSub(t *testing.T) {
	for _, c := range []struct{ pattern, text, replacement, want string }{
		{`^(.*)$`, "ab", `<\1>`, "<ab>"},
		{`(.*)`, "ab", `<\1>`, "<ab><>"},
		{`x*`, "abxd", "-", "-a-b--d-"},
		{`|a`, "a", "-", "---"},
		{`b$`, "ab\n", "X", "aX\n"},
		{`b\Z`, "ab\n", "X", "ab\n"},
		{`(?m)^#(port)`, "#port\nx #port\n#port 2", `\1`, "port\nx #port\nport 2"},
		{`(?P<a>x)(y)(?P=a)`, "xyx", `\2\g<a>\g<0>`, "yxxyx"},
		{`a(?!b)`, "é\xffab ac", "X", "é\xffab Xc"},
		{`(?<=(é))b`, "aébéb", `\1`, "aéééé"},
		{`\w+`, "día-2", "w", "w-w"},
		{`(?a)\w+`, "día", "w", "wíw"},
		{`\bé`, "é aé", "X", "X aé"},
		{`[\W]`, "é-", "X", "éX"},
		{`[]a-]`, "]a-b", "", "b"},
		{`[[:alpha:]]`, "a] b", "X", "X b"},
		{`a{,2}b{x}`, "aaab{x}", "X", "aX"},
		{`a{1001}`, strings.Repeat("a", 1002), "", "a"},
		{`(?ix) a \  b # c`, "A B", `\.\n\\`, "\\.\n\\"},
		{`(a)?(?(1)b|c)`, "ab c", "X", "X X"},
		{`a++a`, "aaa", "X", "aaa"},
		{`(a)|b`, "b", `[\1]`, "[]"},
		{`\_\101\x42`, "_AB", "\xff\\0", "\xff\x00"},
	} {
		got, _, err := compile(t, c.pattern, 0).Sub(c.text, c.replacement, 0)
		if err != nil || got != c.want {
			t.Errorf("%s on %q: got %q, %v; want %q", c.pattern, c.text, got, err, c.want)
		}
	}
}

func TestCountsAndPlacement(t *testing.T) {
	re := compile(t, `(a)|ab`, 0)
	if got, made, _ := re.Sub("a\na\na", "b", 2); got != "b\nb\na" || made != 2 {
		t.Errorf("Sub: %q, %d", got, made)
	}
	if got, _ := re.Split("1a2a3", 1); !slices.Equal(got, []string{"1", "a", "2a3"}) {
		t.Errorf("Split: %q", got)
	}
	if m, _ := re.Match("xa"); m != nil {
		t.Error("Match is not anchored")
	}
	if m, _ := re.FullMatch("ab"); m == nil || m.Matched(1) {
		t.Error("FullMatch did not try the second branch")
	}
}

func TestRefusals(t *testing.T) {
	for _, pattern := range []string{`(`, `)`, `[a`, `*`, `a**`, `\q`, `\1`, `[z-a]`, `a(?i)`, `(?<n>a)`, `a{2,1}`, `\`, strings.Repeat("(", 9999)} {
		if _, err := Compile(pattern, 0); err == nil {
			t.Errorf("%.20s compiled", pattern)
		}
	}
	for _, replacement := range []string{`\2`, `\g<x>`, `\d`, `\`} {
		if _, _, err := compile(t, "(a)", 0).Sub("", replacement, 0); err == nil {
			t.Errorf("%s was taken", replacement)
		}
	}
}

func TestTimeLimit(t *testing.T) {
	re := compile(t, `(?=.)(a|aa)+\1`, 0)
	re.timeLimit = time.Millisecond
	if _, err := re.FullMatch(strings.Repeat("a", 200) + "secret"); !errors.Is(err, ErrLimit) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestGlob(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"*.yml", "a/b.yml", true}, {"*.yml", "a.yml\n", false}, {"w?", "w12", false}, {"w[!1-3]", "w4", true},
		{"[]]", "]", true}, {"[", "[", true}, {"[z-a]", "m", false}, {`a\*`, `a\b`, true}, {"[^a]", "^", true},
	} {
		re, err := Glob(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		if m, _ := re.Search(c.text); (m != nil) != c.want {
			t.Errorf("%s on %q: want %v", c.pattern, c.text, c.want)
		}
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(`(?P<a>[^\W\d]+)(?=x)\b$`, "ab\xffx\n", `\g<a>\1`)
	f.Fuzz(func(t *testing.T, pattern, text, replacement string) {
		if len(pattern) > 40 || len(text) > 12 {
			return
		}
		if _, err := Glob(pattern); err != nil {
			t.Fatal(err)
		}
		re, err := Compile(pattern, 0)
		if err != nil {
			return
		}
		_, _, _ = re.Sub(text, replacement, 0)
		if got, _, err := re.Sub(text, `\g<0>`, 0); err == nil && got != text {
			t.Fatalf("replacing each match by itself gave %q", got)
		}
	})
}

func BenchmarkSubLargeFile(b *testing.B) {
	text := strings.Repeat("some ordinary line of a configuration file = 1234\n", 1<<20) + "#port 22\n"
	re := compile(b, `^#?port (\d+)$`, Multiline)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if _, made, _ := re.Sub(text, `port \1`, 0); made != 1 {
			b.Fatal(made)
		}
	}
}
