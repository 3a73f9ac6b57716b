package yamlout

import (
	"math/rand/v2"
	"strings"
	"testing"

	"nozzle/runner/value"
	"nozzle/runner/yamldoc"
)

func TestLayout(t *testing.T) {
	for _, c := range []struct {
		json  string
		style Style
		want  string
	}{
		{`{"b": [1, {"x": null, "y": []}], "a": true}`, Style{}, "b:\n- 1\n- x: null\n  y: []\na: true\n"},
		{`[{"b": [1], "a": {"c": 2}}]`, Style{Indent: 4, SortKeys: true}, "-   a:\n        c: 2\n    b:\n    - 1\n"},
		{`{"a": [1, "b:c"], "d": {"e": 1e20}}`, Style{Flow: FlowLeaves}, "a: [1, 'b:c']\nd: {e: 1.0e+20}\n"},
		{`["yes", "0644", "", "a: b", "it's", "é\t"]`, Style{}, "- 'yes'\n- '0644'\n- ''\n- 'a: b'\n- it's\n- \"é\\t\"\n"},
		{`{"k": "a\nb"}`, Style{}, "k: 'a\n\n  b'\n"},
		{`"a\nb"`, Style{Quote: '|'}, "|-\n  a\n  b\n"},
		{`{"k": "one two three four"}`, Style{Width: 8}, "k: one two\n  three four\n"},
		{`[1]`, Style{Quote: '"', ExplicitStart: true, ExplicitEnd: true}, "---\n- ! \"1\"\n...\n"},
	} {
		v, err := value.ParseJSON([]byte(c.json))
		if got := Marshal(v, c.style); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.json, got, err, c.want)
		}
	}
}

func TestTextReadsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"a", "some words ", " ", "\n", ":", "#", "-", "?", "'", `"`, "é", "😀", "\t", `\`, ",", "[", "no", "1", "~", "<<"}
	text := func() string {
		var out strings.Builder
		for range random.IntN(6) {
			out.WriteString(parts[random.IntN(len(parts))])
		}
		return out.String()
	}
	for range 3000 {
		v := value.DictOf(text(), []string{text(), text()}, "k", text())
		written := Marshal(v, Style{Width: 10, Flow: Flow(random.IntN(3)), Quote: "\x00\x00'\"|>"[random.IntN(6)]})
		if back, err := yamldoc.ParseData(written); err != nil || !value.Equal(back, v) {
			t.Fatalf("%s was written as %q and read as %s, %v", value.Repr(v), written, value.Repr(back), err)
		}
	}
}
