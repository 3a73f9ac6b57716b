package jinja

import (
	"errors"
	"io/fs"
	"math/rand"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/quick"

	"nozzle/runner/compat"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// world is a Context over testdata/variables.json, which also holds the templates that can be included.
type world struct {
	variables *value.Dict
	asked     []string
	impure    bool
	behaviour compat.Behaviour
}

func newWorld(t testing.TB) *world {
	data, err := os.ReadFile("testdata/variables.json")
	if err != nil {
		t.Fatal(err)
	}
	return &world{variables: must(value.ParseJSON(data)).(*value.Dict)}
}

func (w *world) Var(name string) (any, bool, error) {
	w.asked = append(w.asked, name)
	if name == "broken" {
		return nil, false, &UndefinedError{"'inner' is undefined"}
	}
	v, found := w.variables.Get(name)
	return v, found, nil
}

func (w *world) Lookup(name string, terms []any, _ *value.Dict) ([]any, error) {
	if name != "list" {
		return nil, errors.New("the lookup failed")
	}
	return terms, nil
}

func (w *world) Load(name string) (string, source.Position, error) {
	if text, ok := value.Field[*value.Dict](w.variables, "templates").Get(name); ok {
		return text.(string), source.Position{File: name}, nil
	}
	return "", source.Position{}, fs.ErrNotExist
}

func (w *world) Behaviour() compat.Behaviour { return w.behaviour }
func (w *world) Impure()                     { w.impure = true }
func (w *world) Warn(string)                 {}

var (
	here  = source.Position{File: "t.j2"}
	modes = []string{"expression", "render", "evaluate", "native"}
)

func evaluateAs(mode, text string, context Context) (any, error) {
	if mode == "expression" {
		e, err := ParseExpression(text, here)
		if err != nil {
			return nil, err
		}
		return e.Evaluate(context)
	}
	t, err := ParseInline(text, here)
	if mode == "render" {
		t, err = ParseFile(text, here, DefaultSyntax())
	}
	switch {
	case err != nil:
		return nil, err
	case mode == "render":
		return t.Render(context)
	case mode == "native":
		return t.EvaluateNative(context)
	}
	return t.Evaluate(context)
}

// chunks reads a mode's cases. Each is a line of source, with ⏎ for a newline, and then an indented line with either
// "=> " and the result's repr or "!! " and part of the error.
func chunks(t testing.TB, mode string) (cases [][2]string) {
	data, err := os.ReadFile("testdata/" + mode + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(string(data), "\n")
	for i, line := range lines {
		if want, ok := strings.CutPrefix(line, "\t"); ok {
			cases = append(cases, [2]string{strings.ReplaceAll(lines[i-1], "⏎", "\n"), want})
		}
	}
	return cases
}

func expect(t *testing.T, w *world, mode, text, want string) {
	t.Helper()
	got, err := evaluateAs(mode, text, w)
	if part, fails := strings.CutPrefix(want, "!! "); fails && err != nil && strings.Contains(err.Error(), part) {
		return
	}
	if err != nil || "=> "+value.Repr(got) != want {
		t.Errorf("%s %.200s\n got %s, %v\nwant %s", mode, text, value.Repr(got), err, want)
	}
}

func TestChunks(t *testing.T) {
	w := newWorld(t)
	for _, mode := range modes {
		for _, c := range chunks(t, mode) {
			expect(t, w, mode, c[0], c[1])
		}
	}
	if !value.Equal(w.variables, newWorld(t).variables) {
		t.Errorf("the variables were changed: %s", value.Repr(w.variables))
	}
}

func TestLimitsAndPositions(t *testing.T) {
	for text, want := range map[string]string{
		"{{ " + strings.Repeat("(", 999):             "!! nested deeper",
		"{{ " + strings.Repeat("-", 999) + "1 }}":    "!! nested deeper",
		strings.Repeat("{% if 1 %}", 999):            "!! nested deeper",
		"{{ 1" + strings.Repeat("+1", 20000) + " }}": "!! chains more",
		"{{ range(10 ** 12) }}":                      "!! limit",
		"{{ 'ab' * 10 ** 18 }}":                      "!! limit",
		"{{ [1] * 10 ** 18 }}":                       "!! limit",
		"{{ 9 ** (9 ** 9) }}":                        "!! limit",
		"{{ '%999999999999d' % 1 }}":                 "!! limit",
		"{{ l.append([l]) }}":                        "!! inside itself",
		"{{ l['append'](1) }}":                       "!! called directly",
		"a\r\n{# c\n #}\n{{ missing }}":              "!! t.j2:4: 'missing' is undefined",
		"#jinja2: trim_blocks: True\n\n{{ ) }}":      "!! t.j2:3: template error",
		"{{ broken | default(1) }}":                  "=> '1'",
		"{{ broken.x }}":                             "!! 'inner' is undefined",
		"{{ q('list', markup) }}":                    `=> "['{{ n }}']"`,
	} {
		expect(t, newWorld(t), "render", text, want)
	}
}

type hosts struct{ fetched []string }

func (h *hosts) Names() []string { return []string{"a", "b"} }

func (h *hosts) Fetch(name string) (any, bool, error) {
	h.fetched = append(h.fetched, name)
	return value.DictOf("ip", name+"1"), slices.Contains(h.Names(), name), nil
}

func TestOnlyWhatIsReachedIsFetched(t *testing.T) {
	w, lazy := newWorld(t), &hosts{}
	w.variables.Set("hostvars", lazy)
	expect(t, w, "evaluate", "{{ [hostvars | default(0) | length, hostvars.b.ip, hostvars | list, n or s, n] }}", "=> [2, 'b1', ['a', 'b'], 5, 5]")
	if !slices.Equal(lazy.fetched, []string{"b"}) || !slices.Equal(w.asked, []string{"hostvars", "n"}) || w.impure {
		t.Errorf("fetched %v, asked for %v, impure %v", lazy.fetched, w.asked, w.impure)
	}
	expect(t, w, "render", "{{ hostvars }}{{ 1 | random }}", `=> "{'a': {'ip': 'a1'}, 'b': {'ip': 'b1'}}0"`)
	if !w.impure {
		t.Error("random did not report that it is impure")
	}
}

func TestNamesAndPlugins(t *testing.T) {
	template := must(ParseFile("{% set a = a | int %}{% if b %}{% set c = 1 %}{% endif %}\n"+
		"{% for x in c %}{{ x ~ loop.index ~ lookup('env', '{{ e }}') is odd }}{% endfor %}", here, DefaultSyntax()))
	if got := template.Names(); !slices.Equal(got, []string{"a", "b", "c", "e"}) {
		t.Errorf("names: %v", got)
	}
	line := func(n int) source.Position { return source.Position{File: here.File, Line: n} }
	if got := template.Plugins(); !slices.Equal(got, []Use{{"filter", "int", line(1)}, {"lookup", "env", line(2)}, {"test", "odd", line(2)}}) {
		t.Errorf("plugins: %v", got)
	}
}

type definingWorld struct{ *world }

func (definingWorld) IsTemplate(string) bool { return true }

func TestLoneVariableThatIsATemplate(t *testing.T) {
	for text, want := range map[string]any{"{{ n }}": "5", "{{ listed }}": "[1, 2]", "{{ nothing }}": "", "{{ yes }}": true} {
		if got, err := evaluateAs("evaluate", text, definingWorld{newWorld(t)}); got != want {
			t.Errorf("%s gave %s, %v", text, value.Repr(got), err)
		}
	}
}

func TestDivisionLaw(t *testing.T) {
	law := func(a, b int, shift uint8) bool {
		b = b>>(shift%64) | 1
		return equal(operate("+", operate("*", operate("//", a, b), b), operate("%", a, b)), a)
	}
	if err := quick.Check(law, &quick.Config{Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func TestTemplatesAreShared(t *testing.T) {
	template, variables := must(ParseInline("{% set _ = l.append(n) %}{{ l }}", here)), newWorld(t).variables
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if got, err := template.Render(&world{variables: variables}); got != "[3, 1, 2, 5]" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
	group.Wait()
}

func FuzzEvaluate(f *testing.F) {
	for i, mode := range modes {
		for _, c := range chunks(f, mode) {
			f.Add(uint8(i), false, c[0])
			f.Add(uint8(i), true, c[0])
		}
	}
	variables, original := newWorld(f).variables, newWorld(f).variables
	f.Fuzz(func(t *testing.T, mode uint8, isNewest bool, text string) {
		context := &world{variables: variables}
		if isNewest {
			context.behaviour = compat.SelectBehaviour(compat.NewestVersion)
		}
		if result, err := evaluateAs(modes[int(mode)%len(modes)], text, context); err == nil {
			if _, err := Materialize(result); err != nil {
				t.Errorf("the result is not plain data: %v", err)
			}
		}
		if !value.Equal(variables, original) {
			t.Fatal("the variables were changed")
		}
	})
}

func BenchmarkEvaluate(b *testing.B) {
	for name, text := range map[string]string{
		"variable": "{{ l }}",
		"path":     "{{ s }}/bin/{{ d.a.nope | default('x') }}",
		"loop":     "{% for i in range(100000) if i is odd %}{{ s }}:{{ loop.index }},{% endfor %}",
		"filters":  "{{ range(100000) | map('string') | unique | sort | join(',') }}",
	} {
		b.Run(name, func(b *testing.B) {
			template, w := must(ParseInline(text, here)), newWorld(b)
			for b.Loop() {
				w.asked = w.asked[:0]
				must(template.Evaluate(w))
			}
		})
	}
}
