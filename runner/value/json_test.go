package value

import (
	"math"
	"strings"
	"testing"
)

func TestParseJSON(t *testing.T) {
	for text, want := range map[string]string{
		` {"b": 1, "a": [1.0, 1e2, -0], "b": null} `: "{'b': None, 'a': [1.0, 100.0, 0]}",
		`[18446744073709551616, NaN, -Infinity]`:     "[18446744073709551616, nan, -inf]",
		`"\ud83d\ude00\/\n"`:                         `'😀/\n'`,
		"":                                           "Expecting value: line 1 column 1 (char 0)",
		"[1,\n]":                                     "Expecting value: line 2 column 1 (char 4)",
		"01":                                         "Extra data: line 1 column 2 (char 1)",
		`{"a" 1}`:                                    "Expecting ':' delimiter: line 1 column 6 (char 5)",
		`["a`:                                        "Unterminated string starting at: line 1 column 2 (char 1)",
		strings.Repeat("[", 1e6):                     "Nested more than 1000 deep: line 1 column 1001 (char 1000)",
		strings.Repeat("9", 5000):                    "Integer of more than 4300 digits: line 1 column 5001 (char 5000)",
	} {
		v, err := ParseJSON([]byte(text))
		got := Repr(v)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%.40s: got %s, want %s", text, got, want)
		}
	}
}

type lazyNames []string

func (l lazyNames) Names() []string                      { return l }
func (l lazyNames) Fetch(name string) (any, bool, error) { return len(name), true, nil }

func TestJSON(t *testing.T) {
	sample := literal(t, "{'b': [1, (), {}], 'a': 'é😀\\x7f'}")
	for _, c := range []struct {
		v     any
		style JSONStyle
		want  string
	}{
		{sample, JSONStyle{}, "{\"b\": [1, [], {}], \"a\": \"é😀\x7f\"}"},
		{sample, JSONStyle{SortKeys: true, ASCII: true, ItemSeparator: ",", KeySeparator: ":"}, `{"a":"\u00e9\ud83d\ude00\u007f","b":[1,[],{}]}`},
		{literal(t, "{1: [True], None: 1.0}"), JSONStyle{Indent: 2}, "{\n  \"1\": [\n    true\n  ],\n  \"null\": 1.0\n}"},
		{NewList(math.Inf(-1), "\xff"), JSONStyle{Lines: true}, "[\n-Infinity,\n\"\\udcff\"\n]"},
		{NewList(&Template{Source: "{{ a }}"}, &Sealed{Ciphertext: "c"}, lazyNames{"ab"}), JSONStyle{}, `["{{ a }}", {"__ansible_vault": "c"}, {"ab": 2}]`},
	} {
		if got, err := JSON(c.v, c.style); got != c.want {
			t.Errorf("got %s (%v), want %s", got, err, c.want)
		}
	}
	loop := &List{}
	loop.Items = []any{loop}
	for i, v := range []any{loop, literal(t, "{(1,): 1}"), literal(t, "{1: 1, 'a': 1}")} {
		if _, err := JSON(v, JSONStyle{SortKeys: true}); err == nil {
			t.Errorf("value %d was written", i)
		}
	}
}

func TestParseLiteral(t *testing.T) {
	for text, want := range map[string]string{
		" 1_000 # note": "1000", "0x1F": "31", "0o17": "15", "00": "0", "- 1.": "-1.0", ".5e1": "5.0", "1,": "(1,)", "(1)": "1",
		`'a' "b" r'\n'`: `'ab\\n'`, `u'\x41\101\u00e9\q'`: `'AAé\\q'`, "'''a\nb'''": `'a\nb'`, "{1, 1.0, 2}": "[1, 2]",
		"{'a': [None,\n True],}": "{'a': [None, True]}", "-9223372036854775808": "-9223372036854775808",
	} {
		if got := Repr(literal(t, text)); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"", "true", "Trueish", "0644", "10.0.0.1", "1+1", "1 2", "1\n2", "'a", "{[]: 1}", "{1: 2, 3}", `'\x4'`, "{{ a }}", "{{}}", strings.Repeat("[", 1e6)} {
		if v, ok := ParseLiteral(text); ok {
			t.Errorf("%.20q gave %s", text, Repr(v))
		}
	}
}

func FuzzParseJSON(f *testing.F) {
	f.Add([]byte(`{"a": [1, -2.5e3, "\ud83d\ude00\n", null, NaN]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := ParseJSON(data)
		if err != nil {
			return
		}
		text, err := JSON(v, JSONStyle{ASCII: true})
		if err != nil {
			t.Fatal(err)
		}
		if back, err := ParseJSON([]byte(text)); err != nil || Repr(back) != Repr(v) {
			t.Fatalf("%s came back as %s, %v", text, Repr(back), err)
		}
	})
}

func FuzzParseLiteral(f *testing.F) {
	f.Add(`{'a': [1, -2.5e3, r"\n" u'\x41', (None,), {0x1f}]} # c`)
	f.Fuzz(func(t *testing.T, text string) {
		v, ok := ParseLiteral(text)
		if !ok || strings.Contains(Repr(v), "inf") || strings.ContainsRune(Repr(v), '\ufffd') {
			return
		}
		if back, _ := ParseLiteral(Repr(v)); !Equal(back, v) && len(text) < maxLiteralDepth {
			t.Fatalf("%s came back as %s", Repr(v), Repr(back))
		}
	})
}

func BenchmarkParseJSON(b *testing.B) {
	data := []byte("[" + strings.Repeat(`{"name": "eth0", "mtu": 1500, "up": true, "addresses": ["10.0.0.1"]},`, 10000) + "0]")
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if _, err := ParseJSON(data); err != nil {
			b.Fatal(err)
		}
	}
}
