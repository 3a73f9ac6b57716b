package filter

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// scope is a jinja.Context over a dict, and a value.Lazy over the same.
type scope struct{ *value.Dict }

func (s scope) Var(name string) (any, bool, error) {
	v, ok := s.Get(name)
	return v, ok, nil
}

func (s scope) Fetch(name string) (any, bool, error) {
	if name == "broken" {
		return nil, false, errors.New("a variable that nothing needs was evaluated")
	}
	return s.Var(name)
}

func (scope) Lookup(string, []any, *value.Dict) ([]any, error) { return nil, errors.ErrUnsupported }
func (scope) Load(string) (string, source.Position, error) {
	return "", source.Position{}, fs.ErrNotExist
}
func (scope) Behaviour() compat.Behaviour { return 0 }
func (scope) Impure()                     {}
func (scope) Warn(string)                 {}

func evaluate(text string, vars *value.Dict) (any, error) {
	expression, err := jinja.ParseExpression(text, source.Position{})
	if err != nil {
		return nil, err
	}
	return expression.Evaluate(scope{vars})
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Each line of the file is "expression  ==>  repr", or has ERROR in place of the repr.
func TestCases(t *testing.T) {
	vars := value.DictOf("certificate", readFile(t, "testdata/ca.pem"))
	for line := range strings.Lines(readFile(t, "testdata/cases.txt")) {
		text, want, _ := strings.Cut(strings.TrimSpace(line), "  ==>  ")
		result, err := evaluate(text, vars)
		if got := value.Repr(result); (err != nil) != (want == "ERROR") || err == nil && got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestSetFiltersKeepFirstSeenOrder(t *testing.T) {
	got, err := evaluate(`[[3, 1, 3, 2] | union([9, 1]), [3, 1, 2] | intersect([2, 3]), [3, 1, 2] | difference([1]), [3, 1] | symmetric_difference([2, 1])]`, nil)
	if want := "[[3, 1, 2, 9], [3, 2], [3, 2], [3, 2]]"; value.Repr(got) != want {
		t.Errorf("got %s, %v", value.Repr(got), err)
	}
}

func TestHostVariablesStayLazy(t *testing.T) {
	host := scope{value.DictOf("ip", "10.0.0.1", "broken", nil)}
	vars := value.DictOf("hostvars", scope{value.DictOf("w1", host)})
	for _, text := range []string{
		`hostvars | dict2items | map(attribute='value.ip') | first`,
		`['w1'] | map('extract', hostvars) | flatten | map(attribute='ip') | first`,
		`(hostvars | dict2items | items2dict).w1.ip`,
		`hostvars | rekey_on_member('ip') | first`,
	} {
		if got, err := evaluate(text, vars); got != "10.0.0.1" {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestCombineLeavesItsInputsAlone(t *testing.T) {
	vars := value.DictOf("a", value.DictOf("d", value.DictOf("l", []int{1, 2})), "b", value.DictOf("d", value.DictOf("l", []int{2, 3})))
	before := value.Repr(vars)
	if _, err := evaluate(`a | combine(b, a, recursive=true, list_merge='append_rp')`, vars); err != nil || value.Repr(vars) != before {
		t.Errorf("%s, %v", value.Repr(vars), err)
	}
}

func TestHugeResultsAreRefused(t *testing.T) {
	for _, text := range []string{
		`range(20) | permutations`, `range(99) | combinations(50)`, `[1, 2] | product(repeat=99)`, `'::/0' | usable_range`,
		`[1] | to_json(indent=999999999)`, `'a' | comment(prefix_count=999999999)`,
	} {
		if _, err := evaluate(text, nil); err == nil {
			t.Errorf("%s gave no error", text)
		}
	}
}

func FuzzTextFilters(f *testing.F) {
	f.Add("fd00::1/64", "-1")
	f.Add("10.0.0.1", "24")
	f.Add("1.2.3-rc.1", "%Y.%m")
	f.Add("http://u:p@[::1]:80/a?b#c", "MB")
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, text := range []string{
			`a | ipaddr(b)`, `a | ipwrap(b)`, `a | ipsubnet(b)`, `a | ipsubnet(b, -1)`, `a | nthhost(b)`, `[a, b] | cidr_merge`, `a is ipv6`,
			`a is version(b)`, `a is version(b, version_type='pep440')`, `a | to_datetime(b)`, `a | urlsplit`, `a | urldecode`,
			`a | human_to_bytes(b)`, `a | b64decode`, `a | win_dirname`, `a | split(b)`, `{a: b} | to_yaml`,
		} {
			if result, err := evaluate(text, value.DictOf("a", a, "b", b)); err == nil && result == "invalid IP" {
				t.Errorf("%s gave an address that is none", text)
			}
		}
	})
}

func BenchmarkLargeInputs(b *testing.B) {
	names, dicts := value.NewList(), value.NewList()
	for i := range 100_000 {
		name := "host" + strconv.Itoa(i)
		names.Items = append(names.Items, name)
		dicts.Items = append(dicts.Items, value.DictOf(name, i, "shared", value.DictOf(name, i, "list", []int{i})))
	}
	vars := value.DictOf("names", names, "dicts", dicts)
	for _, text := range []string{
		`names | difference(names[::2])`, `dicts | difference(dicts[::2])`, `dicts | combine`,
		`dicts | combine(recursive=true, list_merge='append_rp')`, `dicts | to_nice_yaml`, `dicts | json_query('[].shared.list[]')`,
		`names | map('regex_replace', '^host(.*)$', '10.0.0.1') | map('ipaddr', 'address')`,
	} {
		b.Run(text, func(b *testing.B) {
			for b.Loop() {
				if _, err := evaluate(text, vars); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
