package yamldoc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vault"
)

func TestValues(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing":                                                                "None",
		"[yes, Off, y, 'no', ~, nULL]":                                             "[True, False, 'y', 'no', None, 'nULL']",
		"[0644, 0o644, 089, 0x1F, 0b11, 1_0]":                                      "[420, '0o644', '089', 31, 3, 10]",
		"[1e3, 1.0e+3, 1.10, -.inf, 1.2.3, .]":                                     "['1e3', 1000.0, 1.1, -inf, '1.2.3', '.']",
		"- 1:30\n- -1:30.5\n- 1:60\n- 18446744073709551616":                        "[90, -90.5, '1:60', 18446744073709551616]",
		"- 2020-01-02\n- 2020-1-2\n- 2020-01-02t03:04:05.5-05:30":                  "['2020-01-02', '2020-1-2', '2020-01-02 03:04:05.500000-05:30']",
		"[!!str 1, !!int '1', !!float 1, !!binary aGk=, !!set {a}, !!omap [a: 1]]": "['1', 1, 1.0, 'hi', ['a'], [('a', 1)]]",
		"- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {x: 3, <<: [*a, *b]}":             "[{'x': 1, 'y': 1}, {'y': 2, 'z': 2}, {'y': 1, 'z': 2, 'x': 3}]",
		`[http://x/a?b, "\/\\/", '\/', {? k : v}]`:                                 `['http://x/a?b', '/\\/', '\\/', {'k': 'v'}]`,
		"\ufeffa: |\r\n  x\r\n  y\r\n1: b\r\n---\r\n":                              `{'a': 'x\ny\n', 1: 'b'}`,
		"\ufeff{\n\t\"a\": 1e3\n}":                                                 "{'a': 1000.0}",
	} {
		if v, err := new(Loader).Parse([]byte(text), "f"); err != nil || value.Repr(v) != want {
			t.Errorf("%q:\n got %s, %v\nwant %s", text, value.Repr(v), err, want)
		}
	}
}

func TestErrors(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	nest := func(inside string) string { return strings.Repeat("[", 600) + inside + strings.Repeat("]", 600) }
	for _, c := range []struct{ text, place, says string }{
		{"a:\n\tb: 1", "f:2:1:", "tab"},
		{"a: 1\nb: {{ c }}", "f:2:5:", "must be quoted"},
		{"a: 1\nb: 2\nc: {{ d }}/e", "f:3:11:", "must be quoted"},
		{"a:\n  b: 1\n  c: 2\n d: 3", "f:4:2:", "indentation"},
		{"a: b: c", "f:1:5:", "quote a value"},
		{"a: 1\nb: \"x\nc: 2\n", "f:2:4:", "never closed"},
		{"a:\u00a01\nb: 2", "f:2:2:", "line 1 holds a no-break space"},
		{"a: 1\nb: *hunter2", "f:2:4:", "undefined alias"},
		{"a: !hunter2", "f:1:4:", "tag"},
		{"a: 1\nb: \xe9\n", "f:2:", "UTF-8"},
		{"a: 2020-02-30", "f:1:4:", "not a valid timestamp"},
		{"a: 1\n---\nb: 2", "f:2:1:", "single document"},
		{"<<:", "f:1:", "takes a mapping"},
		{"&a [*a]", "f:1:5:", "its own anchor"},
		{bomb, "f:2", "aliases expand"},
		{"- &a " + nest("") + "\n- " + nest("*a"), "f:2:", "nested more than"},
		{"a: " + nest(nest("")), "f:1:", "nested more than"},
	} {
		_, err := new(Loader).Parse([]byte(c.text), "f")
		if got := fmt.Sprint(err); !strings.HasPrefix(got, c.place) || !strings.Contains(got, c.says) || strings.Contains(got, "hunter2") {
			t.Errorf("%.40q: got %s, want %s and %s", c.text, got, c.place, c.says)
		}
	}
}

func TestTrust(t *testing.T) {
	const text = "a: &t ['{{ x }}']\n'{{ k }}': !unsafe {b: *t}\nc: !unsafe '{{ x }}'"
	first := func(v any) any { return value.Items(v)[0] }
	v, err := new(Loader).Parse([]byte(text), "f")
	if err != nil {
		t.Fatal(err)
	}
	dict := v.(*value.Dict)
	if at := first(dict.Value("a")).(*value.Template).At; at != (source.Position{File: "f", Line: 1, Column: 8}) || dict.PositionOf("c").Line != 3 {
		t.Error(at, dict.PositionOf("c"))
	}
	data, _ := ParseAllData(text + "\n---\n1")
	fromJSON, _ := new(Loader).Parse([]byte(`[{"__ansible_unsafe": "{{ x }}"}]`), "f")
	for i, v := range []any{first(value.Field[*value.Dict](dict, "{{ k }}").Value("b")), dict.Value("c"), first(data[0].(*value.Dict).Value("a")), first(fromJSON)} {
		if v != "{{ x }}" {
			t.Errorf("value %d is %#v, not plain text", i, v)
		}
	}
}

func TestDuplicateKeys(t *testing.T) {
	for mode, want := range map[string]string{"": "warned {'a': 2}", "ignore": "{'a': 2}", "error": "f:2:1: found a duplicate dict key (a)"} {
		got := ""
		loader := Loader{DuplicateKeys: mode, Warn: func(string) { got = "warned " }}
		v, err := loader.Parse([]byte("a: 1\na: 2"), "f")
		if got += value.Repr(v); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %s", mode, got)
		}
	}
}

func TestFilesAndVaults(t *testing.T) {
	keyring := &vault.Keyring{Secrets: []vault.Secret{{ID: "dev", Password: "pw"}}}
	inner, _ := keyring.Encrypt([]byte("secret"), "")
	outer, _ := keyring.Encrypt([]byte("a: !vault |\n  "+strings.ReplaceAll(string(inner), "\n", "\n  ")), "")
	loader, path := &Loader{Keyring: keyring}, filepath.Join(t.TempDir(), "vars.yml")
	if _, err := loader.Vars(path); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
	if err := os.WriteFile(path, outer, 0o600); err != nil {
		t.Fatal(err)
	}
	vars, err := loader.Vars(path)
	if again, _ := loader.Vars(path); err != nil || again != vars {
		t.Fatal("not loaded once:", err)
	}
	if got, err := value.Field[*value.Sealed](vars, "a").Open(); got != "secret" {
		t.Error(got, err)
	}
	if _, err := new(Loader).Vars(path); !errors.Is(err, vault.ErrNoPassword) || !strings.HasPrefix(err.Error(), path) {
		t.Error(err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a: &x [1:30, 0x1f, 2020-01-02, http://x?y, \"\\/\"]\nb: {<<: {c: *x}, d: !unsafe '{{ e }}'}\nf: !!float 1\ng: |\n  h\n")
	f.Fuzz(func(t *testing.T, text string) {
		_, err := new(Loader).Parse([]byte(text), "f")
		if fault, ok := errors.AsType[*source.Error](err); err != nil && (!ok || fault.At.File != "f") {
			t.Fatalf("no position: %v", err)
		}
	})
}
