package vars

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

var newestBehaviour = compat.SelectBehaviour(compat.NewestVersion)

// newNativeScope returns a scope on host a, in which every host has the variables of a YAML document.
func newNativeScope(t *testing.T, document string) *Scope {
	t.Helper()
	w := newWorld(t, newestBehaviour, nil)
	variables, err := w.store.Loader.Parse([]byte(document), "vars.yml")
	if err != nil {
		t.Fatal(err)
	}
	for _, host := range w.store.Inventory.Hosts() {
		w.store.Include(host, variables.(*value.Dict))
	}
	return w.store.Scope(w.store.Inventory.Host("a"), w.places[0])
}

func formatOutcome(scope *Scope, expression string) string {
	result, err := scope.Expression(expression)
	if err != nil {
		return "error"
	}
	return value.Repr(result)
}

// Each filter and test must give the same result for a lazy container as for the data that it evaluates to.
func TestPluginsTreatLazyContainersAsData(t *testing.T) {
	const document = `
mapping: {changed: true, key: ONE, value: [ONE, {name: TEXT}], 80: TEXT}
records: [{key: TEXT, value: ONE, name: [TEXT]}, {key: b, value: 2, name: [[ONE]]}]
pairs: [[TEXT, ONE], [b, 2]]
numbers: [3, ONE, 2]
`
	plain := newNativeScope(t, strings.NewReplacer("ONE", "1", "TEXT", "text").Replace(document))
	lazy := newNativeScope(t, strings.NewReplacer("ONE", `"{{ 1 }}"`, "TEXT", `"{{ 'text' }}"`).Replace(document))
	var uses []string
	for _, name := range jinja.FilterNames() {
		if name != "random" && name != "shuffle" && !strings.HasSuffix(name, "password_hash") && name != "vault" {
			uses = append(uses, "| "+name)
		}
	}
	for _, name := range jinja.TestNames() {
		if name != "sameas" {
			uses = append(uses, "is "+name)
		}
	}
	for _, use := range uses {
		for _, input := range []string{"mapping", "records", "pairs", "numbers", "[mapping, numbers]", "'key'"} {
			for _, arguments := range []string{"", "(mapping)", "(records)", "(2)", "('key')", "('name')", "(attribute='value')"} {
				expression := input + " " + use + arguments
				if expected, actual := formatOutcome(plain, expression), formatOutcome(lazy, expression); actual != expected {
					t.Errorf("%s: expected %s, actual %s", expression, expected, actual)
				}
			}
		}
	}
}

func TestUnusedMemberIsNotEvaluated(t *testing.T) {
	marker := filepath.Join(t.TempDir(), "evaluated")
	member := fmt.Sprintf(`"{{ lookup('pipe', 'touch %s') }}"`, marker)
	scope := newNativeScope(t, fmt.Sprintf("{mapping: {used: 1, unused: %[1]s}, items: [1, %[1]s], alias: '{{ mapping }}'}", member))
	for _, expression := range []string{
		"mapping.used", "alias.used", "items[0]", "items | first", "hostvars.b.mapping.used", "lookup('vars', 'mapping').used",
		"(mapping | default({})).used", "mapping | length - 1", "items | length - 1", "(items is defined) | int", "('unused' in mapping) | int",
	} {
		if actual := formatOutcome(scope, expression); actual != "1" {
			t.Errorf("%s: expected 1, actual %s", expression, actual)
		}
		if _, err := os.Stat(marker); err == nil {
			t.Fatalf("%s evaluated the unused member", expression)
		}
	}
}

// Each definition reads itself twice, so deferring the error would take 2^maxVariableDepth steps.
func TestRecursionFailsAtTheFirstLimit(t *testing.T) {
	for name, document := range map[string]string{
		"variable":    `x: "{{ [x, x] }}"`,
		"dict member": `x: {a: "{{ [x.a | string, x.b | string] }}", b: "{{ [x.a, x.b] }}"}`,
		"list item":   `x: ["{{ x | select }}", "{{ x | select }}"]`,
		"hostvars":    `x: "{{ [hostvars.a.x, hostvars.b.x] }}"`,
		"lookup":      `x: {a: "{{ [lookup('vars', 'x').a, lookup('vars', 'x').a] }}"}`,
		"macro":       `x: "{% macro m() %}{{ [m(), m()] }}{% endmacro %}{{ m() }}"`,
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := newNativeScope(t, document).Var("x")
			if _, isRecursion := errors.AsType[*jinja.RecursionError](err); !isRecursion {
				t.Errorf("expected a RecursionError, actual %v", err)
			}
		})
	}
}

func TestLazyMemberKeepsHostTextUntrusted(t *testing.T) {
	scope := newNativeScope(t, `{conditions: {first: "{{ reported }}"}, alias: "{{ conditions }}"}`)
	scope.store.Set(scope.host, value.DictOf("reported", "1 == 1"), nil, true)
	condition := &value.Template{Source: "{{ alias.first }}"}
	for _, evaluation := range []string{"first", "memoized"} {
		if _, err := scope.On(scope.host).Holds(condition); !errors.Is(err, ErrForeignCode) {
			t.Errorf("%s evaluation: expected ErrForeignCode, actual %v", evaluation, err)
		}
	}
}

func TestBrokenConditionOnlyWarnsWhenAllowed(t *testing.T) {
	scope := newNativeScope(t, "items: [1]")
	if _, err := scope.Holds("items"); err == nil || !strings.Contains(err.Error(), "Conditionals must have a boolean result") {
		t.Errorf("expected the error for a result that is no boolean, actual %v", err)
	}
	var warnings []string
	scope.store.Config.AllowBrokenConditionals = true
	scope.store.Warn = func(message string) { warnings = append(warnings, message) }
	if holds, err := scope.Holds("items"); !holds || err != nil || len(warnings) != 1 {
		t.Errorf("expected true with one warning, actual %v, %v and %q", holds, err, warnings)
	}
}
