package keyvalue

import (
	"strings"
	"testing"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

func TestParseData(t *testing.T) {
	for _, c := range []struct {
		text     string
		freeForm bool
		want     string
	}{
		{`a=1 b="x y" {{ c }}`, false, `{'a': '1', 'b': 'x y', '_raw_params': '{{ c }}'}`},
		{`a={{ b | c("x y") }}/z  d= e=''`, false, `{'a': '{{ b | c("x y") }}/z', 'd': '', 'e': ''}`},
		{`m="a\nb" k='it\'s' r=\1\q`, false, `{'m': 'a\nb', 'k': "it's", 'r': '\\1\\q'}`},
		{"a=1\r\nb=\"x\ny\" \\\n  c=3\n", false, `{'a': '1', 'b': 'x\ny', 'c': '3'}`},
		{`a\=b =c`, false, `{'_raw_params': 'a=b =c'}`},
		{"", false, "{}"},
		{"A=1 echo  a\\tb\n  c\n d\n", true, `{'_raw_params': 'A=1 echo  a\\tb\n  c\nd\n'}`},
		{"make \\\n  all chdir=/src", true, `{'chdir': '/src', '_raw_params': 'make  all'}`},
		{"a\ncreates=/x\nb 'chdir=/y'", true, `{'creates': '/x', '_raw_params': "a\nb 'chdir=/y'"}`},
	} {
		if got, err := ParseData(c.text, c.freeForm); err != nil || value.Repr(got) != c.want {
			t.Errorf("%q: got %s, %v, want %s", c.text, value.Repr(got), err, c.want)
		}
	}
}

func TestOnlyParseMakesTemplates(t *testing.T) {
	at := source.Position{File: "play.yml", Line: 7}
	trusted, _ := Parse("a={{ b }}", false, at)
	data, _ := ParseData("a={{ b }}", false)
	if value.Field[*value.Template](trusted, "a").At != at || trusted.PositionOf("a") != at || data.Value("a") != "{{ b }}" {
		t.Error(trusted, data)
	}
	for _, text := range []string{`password="hunter2`, "a={{ hunter2"} {
		if _, err := Parse(text, false, at); err == nil || !strings.HasPrefix(err.Error(), "play.yml:7: ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a=1 b=\"x\\n y\" {{ c }} \\\n chdir=/x {% if %}", true)
	f.Fuzz(func(t *testing.T, text string, freeForm bool) {
		got, err := ParseData(text, freeForm)
		untouched := !strings.ContainsAny(text, `=\`) && !strings.Contains("\n"+text, "\n ") && text != ""
		if err == nil && untouched && got.Value("_raw_params") != text {
			t.Fatalf("%q became %s", text, value.Repr(got))
		}
	})
}
