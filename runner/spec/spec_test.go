package spec

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/value"
)

type sharedArguments struct {
	Owner string `arg:"owner"`
}

type sampleArguments struct {
	sharedArguments
	Path   string      `arg:"path,required,path" alias:"dest"`
	State  string      `arg:"state" choices:"yes,no,present" default:"present"`
	Follow *bool       `arg:"follow"`
	Ports  []int       `arg:"ports"`
	Token  string      `arg:"token,secret" alias:"key"`
	Labels *value.Dict `arg:"labels"`
}

var (
	sample = Declare[sampleArguments](Module{Name: "test.spec.sample", ReadOnly: true, Exclusive: [][]string{{"token", "owner"}}})
	_      = Declare[struct{}](Module{Name: "nozzle.spec.half", Internal: true})
)

func arguments(text string) *value.Dict {
	v, _ := value.ParseLiteral(text)
	return v.(*value.Dict)
}

func TestBind(t *testing.T) {
	for text, want := range map[string]string{
		"{'path': 'a', 'follow': None}":                                "/a present <nil> [] {} ",
		"{'dest': 'b', 'path': 'a', 'state': False, 'follow': 'no'}":   "/b no False [] {} ",
		"{'path': 1, 'ports': '80, 443', 'labels': 'a=1', 'owner': 0}": "/1 present <nil> [80 443] {'a': '1'} 0",
		"{}":                               "missing required arguments: path",
		"{'pth': 'a'}":                     "sample: unknown argument \"pth\"\nhint: did you mean \"path\"?",
		"{'path': 'a', 'state': 'gone'}":   "value of state must be one of: yes, no, present, got: gone",
		"{'path': 'a', 'follow': 'maybe'}": "argument 'follow' is of type str and we were unable to convert to bool",
		"{'path': 'a', 'key': 'k', 'owner': 'o'}": "parameters are mutually exclusive: token|owner",
	} {
		bound, err := Bind[sampleArguments](sample, arguments(text), func(path string) string { return "/" + path })
		got := fmt.Sprint(err)
		if err == nil {
			follow := strings.Replace(value.Repr(value.Of(bound.Follow)), "None", "<nil>", 1)
			got = fmt.Sprintf("%s %s %s %v %s %s", bound.Path, bound.State, follow, bound.Ports, value.Repr(bound.Labels), bound.Owner)
		}
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestConvert(t *testing.T) {
	for _, c := range []struct {
		v              any
		typeName, want string
	}{
		{" 5 ", "int", "5"}, {5.0, "int", "5"}, {5.5, "int", ""}, {"x", "int", ""}, {"1.5", "float", "1.5"},
		{true, "str", "'True'"}, {"a,b", "list", "['a', 'b']"}, {7, "list", "['7']"}, {&value.Dict{}, "list", ""},
		{`{"a": null}`, "dict", "{'a': None}"}, {"{'a': True}", "dict", "{'a': True}"}, {"{1, 2}", "dict", ""},
		{`a="x, y", b=c\ d`, "dict", "{'a': 'x, y', 'b': 'c d'}"}, {"word", "dict", ""},
	} {
		got := ""
		if v, ok := Convert(c.v, c.typeName); ok {
			got = value.Repr(v)
		}
		if got != c.want {
			t.Errorf("%v as %s: got %s, want %s", c.v, c.typeName, got, c.want)
		}
	}
}

func TestRegistry(t *testing.T) {
	for name, want := range map[string]*Module{"sample": sample, "test.spec.sample": sample, "ansible.legacy.sample": sample, "half": nil} {
		if Find(name) != want {
			t.Errorf("Find(%q) = %v", name, Find(name))
		}
	}
	if !slices.Equal(All(), []*Module{sample}) || !sample.CheckMode || sample.TakesFreeForm() {
		t.Error(All(), sample)
	}
	if got := sample.Secrets(arguments("{'key': 'k', 'path': 'p', 'token': ''}")); !slices.Equal(got, []string{"k"}) {
		t.Error(got)
	}
}
