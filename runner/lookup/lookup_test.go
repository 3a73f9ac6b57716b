package lookup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// scope is a Context over a dict, for a task in a role.
type scope struct {
	root string
	vars *value.Dict
}

func (s scope) Var(name string) (any, bool, error) {
	v, ok := s.vars.Get(name)
	return v, ok, nil
}

func (s scope) Lookup(name string, terms []any, options *value.Dict) ([]any, error) {
	return Run(context.Background(), s, name, terms, options)
}

func (s scope) Resolve(v any) (any, error) {
	written, ok := v.(*value.Template)
	if !ok {
		return v, nil
	}
	parsed, err := jinja.ParseInline(written.Source, written.At)
	if err != nil {
		return nil, err
	}
	return parsed.Evaluate(s)
}

func (scope) Load(string) (string, source.Position, error) {
	return "", source.Position{}, fs.ErrNotExist
}
func (scope) Behaviour() compat.Behaviour                 { return 0 }
func (scope) SettingOrigin(string) string                 { return "default" }
func (scope) Impure()                                     {}
func (scope) Warn(string)                                 {}
func (s scope) VarNames() []string                        { return s.vars.Names() }
func (s scope) With(vars *value.Dict) Context             { return scope{s.root, value.Merge(s.vars, vars)} }
func (s scope) SearchPath() []string                      { return []string{s.root + "/role", s.root} }
func (scope) ReadFile(path string) ([]byte, error)        { return os.ReadFile(path) }
func (scope) MatchHosts(pattern string) ([]string, error) { return []string{pattern}, nil }
func (scope) Setting(name string) (any, bool)             { return 5, name == "DEFAULT_FORKS" }

func newScope(t *testing.T) scope {
	t.Helper()
	s := scope{t.TempDir(), value.DictOf("node_a", 1, "node_b", 2)}
	for name, content := range map[string]string{
		"role/files/motd": " role {{ x }}\n", "files/motd": "play\n", "role/vars/debian.yml": "", "files/a.conf": "", "files/b.conf": "",
		"hosts.csv":                 "\ufeffw1,10.0.0.1\r\n\r\n\"w \"\"2\"\"\",\"a,b\"c\r\n",
		"app.ini":                   "\ufeff[DEFAULT]\r\nbase = /srv\r\n[app]\r\n# note\r\nDir: %(base)s/100%%\r\nlog1=a\r\n  b\r\nlog2=c\r\nloop=%(loop)s\r\n",
		"twice.ini":                 "[a]\nx=1\nX=2\n",
		"role/templates/page.j2":    "# {{ ansible_managed }}\n{% include 'part.j2' %}",
		"templates/part.j2":         "{{ node_a }}",
		"role/templates/list.j2":    "[{{ node_b }}]",
		"role/templates/forever.j2": "{{ lookup('template', 'forever.j2') }}",
		"kept":                      "hunter2 salt=saltsalt\r\n",
		"blank":                     "\n",
	} {
		path := filepath.Join(s.root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// query gives the repr of q(arguments), or its error.
func (s scope) query(arguments string) string {
	result, err := s.Resolve(&value.Template{Source: "{{ q(" + arguments + ") }}"})
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.ReplaceAll(value.Repr(result), s.root, "")
}

func TestResults(t *testing.T) {
	s := newScope(t)
	t.Setenv("NOZZLE_TEST_SET", "set")
	for arguments, want := range map[string]string{
		`'items', [1, [2]], 3`:                                                   `[1, [2], 3]`,
		`'ansible.builtin.list', [1], 2`:                                         `[[1], 2]`,
		`'flattened', [1, [2, [3]]], 4`:                                          `[1, 2, 3, 4]`,
		`'indexed_items', ['a', 'b']`:                                            `[(0, 'a'), (1, 'b')]`,
		`'nested', [1, [2, 3]], 'ab'`:                                            `[[1, 'ab'], [2, 3, 'ab']]`,
		`'together', [1, 2], [3]`:                                                `[[1, 3], [2, None]]`,
		`'dict', {'a': 1}`:                                                       `[{'key': 'a', 'value': 1}]`,
		`'random_choice', 7, 7`:                                                  `[7]`,
		`'subelements', [{'a': [1, 2], 'b': 3}], 'a'`:                            `[({'b': 3}, 1), ({'b': 3}, 2)]`,
		`'sequence', '2-6/2:w%02d', 'count=0', 1`:                                `['w02', 'w04', 'w06', '1']`,
		`'sequence', 'start=2 end=0 stride=-1'`:                                  `['2', '1', '0']`,
		`'vars', 'node_a', 'nope', default=''`:                                   `[1, '']`,
		`'varnames', '_b$'`:                                                      `['node_b']`,
		`'env', 'NOZZLE_TEST_SET', 'NOZZLE_TEST_UNSET'`:                          `['set', '']`,
		`'config', 'DEFAULT_FORKS', 'X', on_missing='skip'`:                      `[5]`,
		`'inventory_hostnames', 'all', '!etcd'`:                                  `['all,!etcd']`,
		`'inventory_hostnames', ''`:                                              `[]`,
		`'file', 'motd'`:                                                         `[' role {{ x }}']`,
		`'unvault', 'files/a.conf'`:                                              `['']`,
		`'fileglob', '*.conf'`:                                                   `['/files/a.conf', '/files/b.conf']`,
		`'first_found', ['no', 'motd']`:                                          `['/role/files/motd']`,
		`'first_found', {'files': 'no', 'skip': true}`:                           `[]`,
		`'first_found', files='debian.yml', paths='x:vars'`:                      `['/role/vars/debian.yml']`,
		`'pipe', 'cat files/motd'`:                                               `['play']`,
		`'lines', 'echo a; echo b'`:                                              `['a', 'b']`,
		`'csvfile', 'w1 file=hosts.csv delimiter=,'`:                             `['10.0.0.1']`,
		`'csvfile', 'w "2"', file='hosts.csv', delimiter=','`:                    `['a,bc']`,
		`'ini', 'dir', 'no', file='app.ini', section='app'`:                      `['/srv/100%', '']`,
		`'ini', 'log\d file=app.ini section=app re=true'`:                        `['a\nb', 'c']`,
		`'template', 'page.j2', 'list.j2'`:                                       `['# Ansible managed\n1', [2]]`,
		`'template', 'list.j2', convert_data=false, template_vars={'node_b': 3}`: `['[3]']`,
		`'password', '/dev/null seed=foo'`:                                       `['6JUEsF6-,RiuGZDEWF4r']`,
		`'password', '/dev/null seed=foo chars=digits,,,ab length=9'`:            `['6a34a2a1b']`,
		`'password', 'kept'`:                                                     `['hunter2']`,
	} {
		if got := s.query(arguments); got != want {
			t.Errorf("%s: got %s, want %s", arguments, got, want)
		}
	}
}

func TestErrors(t *testing.T) {
	s := newScope(t)
	for arguments, want := range map[string]string{
		`'flie', 'motd'`:                               `did you mean "file"`,
		`'file', 'nope'`:                               "role/files/nope",
		`'first_found', 'nope'`:                        "found none of the files",
		`'vars', 'nope'`:                               "No variable found with this name: nope",
		`'sequence', 'start=4 end=1'`:                  "make stride negative",
		`'sequence', 'count=99999999999'`:              "more than",
		`'nested', range(9999), range(9999)`:           "more than",
		`'pipe', 'exit 3'`:                             "returned 3",
		`'csvfile', 'a typo=1'`:                        "typo is not a valid option",
		`'ini', 'x', file='twice.ini', section='a'`:    "twice.ini:3: Duplicate option",
		`'ini', 'loop', file='app.ini', section='app'`: "form a loop",
		`'template', 'forever.j2'`:                     "nest more than",
		`'password', 'blank'`:                          "is empty",
	} {
		if got := s.query(arguments); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want an error with %s", arguments, got, want)
		}
	}
}

func TestFirstFoundLoopSkipsUndefinedCandidates(t *testing.T) {
	s := newScope(t)
	term := value.DictOf("files", value.NewList(&value.Template{Source: "{{ nope }}.yml"}, &value.Template{Source: "{{ 'debian' }}.yml"}))
	got, err := s.Lookup("first_found", []any{term}, LoopOptions("include_vars"))
	if err != nil || len(got) != 1 || got[0] != s.root+"/role/vars/debian.yml" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestRenderFileSeesChanges(t *testing.T) {
	s := newScope(t)
	path := s.root + "/changing.j2"
	for text, want := range map[string]string{"{{ node_a }}\n": "1\n", "{{ template_path }}": path} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := RenderFile(s, path, jinja.DefaultSyntax()); got != want {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestEveryHostGetsTheStoredPassword(t *testing.T) {
	s := newScope(t)
	results := make([]string, 50)
	var hosts sync.WaitGroup
	for i := range results {
		hosts.Go(func() { results[i] = s.query(`'password', 'new dir/secret chars=digits length=15'`) })
	}
	hosts.Wait()
	hashed := s.query(`'password', 'new dir/secret encrypt=md5_crypt'`)
	stored, err := os.ReadFile(s.root + "/new dir/secret")
	if err != nil {
		t.Fatal(err)
	}
	password, salt, _ := strings.Cut(strings.TrimSpace(string(stored)), " salt=")
	for _, result := range results {
		if result != "['"+password+"']" || len(password) != 15 {
			t.Fatalf("a host got %s, and %q is stored", result, stored)
		}
	}
	if !strings.HasPrefix(hashed, "['$1$"+salt+"$") {
		t.Errorf("the hash %s lacks the stored salt %q", hashed, salt)
	}
	for _, path := range []string{"/new dir", "/new dir/secret"} {
		if info, err := os.Stat(s.root + path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v", path, err)
		}
	}
}

func TestURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "a\r\nb\n")
	}))
	defer server.Close()
	s := newScope(t)
	if got := s.query(`'url', '` + server.URL + `', username='u', password='right'`); got != `['a', 'b']` {
		t.Errorf("got %s", got)
	}
	_, err := s.Lookup("url", []any{server.URL + "/?token=hunter2"}, value.DictOf("username", "u", "password", "hunter2"))
	if err == nil || !strings.Contains(err.Error(), "401") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func FuzzFileFormats(f *testing.F) {
	f.Add("[a]\nx = %(y)s,\"q\"\"\"\n more\ny: %%\n")
	f.Fuzz(func(t *testing.T, text string) {
		for row := range csvRows(text, ',') {
			if len(row) == 0 {
				t.Fatal("a row has no cells")
			}
		}
		file := &iniFile{sections: map[string]*value.Dict{}}
		if file.parse(text, "fuzz.ini", nil) == nil {
			for _, file.options = range file.sections {
				_, _ = file.matching("")
			}
		}
	})
}
