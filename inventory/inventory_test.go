package inventory

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nozzle/runner/value"
	"nozzle/runner/vault"
)

// files maps paths to contents. Those that start with #! are made executable.
type files map[string]string

func (f files) write(t testing.TB, dir string) string {
	t.Helper()
	for name, text := range f {
		path, mode := filepath.Join(dir, name), os.FileMode(0o600)
		if strings.HasPrefix(text, "#!") {
			mode = 0o700
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), mode)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// load reads the file or directory called "hosts".
func (f files) load(t testing.TB, options Options) *Inventory {
	t.Helper()
	inv, err := Load(t.Context(), []string{filepath.Join(f.write(t, t.TempDir()), "hosts")}, options)
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

func names(hosts []*Host) string {
	var list []string
	for _, host := range hosts {
		list = append(list, host.Name)
	}
	return strings.Join(list, " ")
}

func variables(inv *Inventory, host string) *value.Dict {
	vars := &value.Dict{}
	for _, layer := range inv.Layers(inv.Host(host)) {
		vars.Update(layer)
	}
	vars.Delete("inventory_file")
	vars.Delete("inventory_dir")
	return vars
}

func expect(t *testing.T, got any, want string) {
	t.Helper()
	if text := value.Str(value.Of(got)); text != want {
		t.Errorf("\n got %s\nwant %s", text, want)
	}
}

const siteINI = `lone
[site:children]
db
web
[web]
web[01:03:2]:2222 mode=0644 on=True off=false # note
[db]
db1 list="[1, '{{ x }}']"
web01
[site:vars]
x = 'a b'
`

func TestEveryFormatGivesTheSame(t *testing.T) {
	const siteYAML = `ungrouped: {hosts: lone}
site:
  vars: {x: a b}
  children:
    web:
      hosts:
        web[01:03:2]:2222: {mode: '0644', 'on': true, 'off': 'false'}
    db:
      hosts:
        db1: {list: [1, '{{ x }}']}
        web01:
`
	var exported strings.Builder
	if err := (files{"hosts": siteINI}).load(t, Options{}).WriteList(&exported, Output{Export: true}); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"ini": siteINI, "yaml": siteYAML, "script": "#!/bin/sh\ncat <<'END'\n" + exported.String() + "END\n",
		"untidy": "\ufeff" + strings.ReplaceAll(siteINI, "\n", " \r\n\r\n\t"),
	} {
		t.Run(name, func(t *testing.T) {
			inv := files{"hosts": text}.load(t, Options{})
			expect(t, names(inv.Hosts()), "lone web01 web03 db1")
			expect(t, inv.Groups().Value("site"), "['web01', 'web03', 'db1']")
			expect(t, inv.Host("web01").GroupNames(), "['db', 'site', 'web']")
			expect(t, inv.Host("lone").GroupNames(), "['ungrouped']")
			got, _ := value.JSON(variables(inv, "web03"), value.JSONStyle{SortKeys: true})
			expect(t, got, `{"ansible_port": 2222, "mode": "0644", "off": "false", "on": true, "x": "a b"}`)
			if _, ok := value.Items(variables(inv, "db1").Value("list"))[1].(*value.Template); !ok {
				t.Error("the inventory's strings are not templates")
			}
		})
	}
}

func TestHostList(t *testing.T) {
	inv, err := Load(t.Context(), []string{"a[x:y][9:10], [::2]:22,fe80::1,"}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, names(inv.Hosts()), "ax9 ax10 ay9 ay10 ::2 fe80::1")
	expect(t, variables(inv, "::2"), "{'ansible_port': 22}")
}

func TestDirectory(t *testing.T) {
	inv := files{
		"hosts/1": "[a]\nh1 x=1", "hosts/2/more.yml": "a: {hosts: {h1: {x: 2}, h2: }}", "hosts/.hidden": "[", "hosts/old.bak": "[", "hosts/keys/k": "[",
		"hosts/3.sh": "#!/bin/sh\n[ $1 = --list ] && echo '{\"b\": [\"h3\"]}' || echo \"{\\\"me\\\": \\\"$2\\\"}\"", "hosts/group_vars/a": "y: 3",
	}.load(t, Options{IgnoreExtensions: []string{".bak"}, IgnorePatterns: []string{"^key"}})
	expect(t, names(inv.Hosts()), "h1 h2 h3")
	expect(t, variables(inv, "h1"), "{'y': 3, 'x': 2}")
	expect(t, variables(inv, "h3"), "{'me': 'h3'}")
}

func TestBadSources(t *testing.T) {
	for text, want := range map[string]string{
		"[a]\nh x":                         "hosts:2: Expected key=value",
		"h p='hunter2":                     "hosts:1: Error parsing host definition",
		"[a]\nuser=me":                     "hosts:2: this line does not start with a host name",
		"[a b]":                            "hosts:1: Invalid section entry",
		"[a\nh":                            "hosts:1: a [ is never closed",
		"[a:var]":                          `did you mean "vars"?`,
		"[web]\n[wbe:vars]":                "hosts:2: section [wbe:vars] is for a group that is not defined",
		"[a:children]\nb":                  "hosts:2: Section [a:children] includes undefined group: b",
		"[a:children]\nb\n[b:children]\na": "hosts:4: group 'a' cannot be a child of 'b': it would contain itself",
		"h[3:1]":                           "begin <= end",
		"h[01:100]":                        "as many digits",
		"h[0:99999999999]":                 "more than 200000 hosts",
		"h[0:999][0:999]":                  "more than 200000 hosts",
		"\xff\xfeh\x00":                    "hosts:1: this line is not UTF-8",
		"a:\n  hosts:\n  - h":              "hosts:2:3: 'hosts' of group 'a' must be a dictionary",
		"a:\n  hosts:\n    12:":            "Host pattern 12 must be a string",
		"a:\n\thosts:":                     "hosts:2:1: Syntax Error",
		"user: me":                         "hosts:1:1: 'user' is not a valid group definition",
		"plugin: amazon.aws.aws_ec2":       "hosts:1:1: the inventory plugin amazon.aws.aws_ec2 is not supported",
		"#!/bin/sh\necho no >&2; exit 3":   "exit status 3\nno",
		"#!/bin/sh\necho '{'":              "is not JSON",
		"[broken]\nh":                      "broken.yml:1:",
	} {
		dir := files{"hosts": text, "group_vars/broken.yml": "a: b: c"}.write(t, t.TempDir())
		_, err := Load(t.Context(), []string{filepath.Join(dir, "hosts")}, Options{})
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
	dir := files{"hosts.ini": "h"}.write(t, t.TempDir())
	for name, want := range map[string]string{dir + "/host.ini": "did you mean", dir: "name the file", "": "is empty"} {
		if _, err := Load(t.Context(), []string{name}, Options{IgnoreExtensions: []string{".ini"}}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", name, err, want)
		}
	}
}

func TestPrecedence(t *testing.T) {
	inv := files{
		"hosts": "[z:children]\nb\na\nfirst\n[a]\nh n=host\n[b]\nh\n[first]\nh\n[all:vars]\nn=all\n[z:vars]\nn=parent\n[a:vars]\nn=a\n[b:vars]\nn=b\n" +
			"[first:vars]\nn=first\nansible_group_priority=0",
		"group_vars/all/1.yml": "n: hidden", "group_vars/all/2/x": "n: all-file", "group_vars/all/notes.md": "[", "group_vars/a.yaml": "n: a-file",
		"group_vars/b.yml": "", "host_vars/h.json": `{"n": "host-file"}`,
	}.load(t, Options{})
	beside := files{"group_vars/all": "n: all-play", "group_vars/z": "n: parent-play", "host_vars/h": "n: host-play"}.write(t, t.TempDir())
	order := func(host string) (values []any) {
		for _, layer := range inv.Layers(inv.Host(host)) {
			if layer.Has("n") {
				values = append(values, layer.Value("n"))
			}
		}
		return values
	}
	expect(t, order("h"), "['all', 'parent', 'first', 'a', 'b', 'all-file', 'a-file', 'host', 'host-file']")
	if err := inv.SetPlaybookDirs(beside); err != nil {
		t.Fatal(err)
	}
	expect(t, order("h"), "['all', 'parent', 'first', 'a', 'b', 'all-file', 'all-play', 'a-file', 'parent-play', 'host', 'host-file', 'host-play']")
	expect(t, order("localhost"), "['all', 'all-file', 'all-play']")
}

func TestMergeDicts(t *testing.T) {
	inv := files{"hosts": "h", "host_vars/h/1": "d: {a: 1}", "host_vars/h/2": "d: {b: 2}"}.load(t, Options{MergeDicts: true})
	expect(t, variables(inv, "h"), "{'d': {'a': 1, 'b': 2}}")
}

func TestLocalhost(t *testing.T) {
	inv := files{"hosts": "h", "host_vars/localhost": "x: 1"}.load(t, Options{})
	if inv.Host("localhost") != inv.Host("::1") || inv.Host("other") != nil {
		t.Error("the three local names, and only they, give the implicit host")
	}
	expect(t, names(inv.Hosts()), "h")
	expect(t, []any{variables(inv, "localhost").Value("ansible_connection"), variables(inv, "localhost").Value("x")}, "['local', 1]")
	expect(t, files{"hosts": "127.0.0.1"}.load(t, Options{}).Host("localhost").Name, "127.0.0.1")
}

func TestGroupNames(t *testing.T) {
	for mode, want := range map[string]string{"": "['1-a'] 1", "ignore": "['1-a'] 0", "always": "['__a'] 1", "silently": "['__a'] 0"} {
		warnings := 0
		inv := files{"hosts": "[1-a]\nh\n[1-a:vars]"}.load(t, Options{ForceValidGroupNames: mode, Warn: func(string) { warnings++ }})
		expect(t, fmt.Sprint(value.Repr(value.Of(inv.Host("h").GroupNames())), " ", warnings), want)
	}
}

func TestLockedFiles(t *testing.T) {
	sealed, _ := vault.Encrypt([]byte("a: 1"), "pw", "", nil)
	site := files{"hosts": "[dev]\nd\n[prod]\np", "group_vars/prod": string(sealed)}
	if _, err := Load(t.Context(), []string{site.write(t, t.TempDir())}, Options{}); !errors.Is(err, vault.ErrNoPassword) {
		t.Error(err)
	}
	inv := site.load(t, Options{KeepLocked: true})
	if inv.Locked(inv.Host("d")) != nil || !errors.Is(inv.Locked(inv.Host("p")), vault.ErrNoPassword) {
		t.Error("only prod is locked")
	}
}

func TestConstructed(t *testing.T) {
	// The evaluator knows only bare names, as an expression or as a condition.
	evaluate := func(template string, layers []*value.Dict) (any, error) {
		inside, isCondition := strings.CutPrefix(strings.TrimSuffix(template, ") else false }}"), "{{ true if (")
		for i := len(layers) - 1; i >= 0; i-- {
			if v, found := layers[i].Get(strings.Trim(inside, "{ }")); found && isCondition {
				return value.Truth(v), nil
			} else if found {
				return v, nil
			}
		}
		return nil, errors.New("undefined")
	}
	site := files{
		"hosts/1": "a zone=eu-1 tags=\"{'k': 'v', 'e': ''}\" big=True\nb big=False",
		"hosts/2.yml": "plugin: constructed\ncompose: {place: zone}\ngroups: {large: big}\n" +
			"keyed_groups: [{key: place, prefix: in, parent_group: zones}, {key: tags, trailing_separator: false}]\n",
	}
	inv := site.load(t, Options{Evaluate: evaluate})
	expect(t, inv.Host("a").GroupNames(), "['_e', '_k_v', 'in_eu_1', 'large', 'zones']")
	expect(t, inv.Host("b").GroupNames(), "['ungrouped']")
	site["hosts/2.yml"] += "strict: true"
	_, err := Load(t.Context(), []string{site.write(t, t.TempDir()) + "/hosts"}, Options{Evaluate: evaluate})
	if !strings.Contains(fmt.Sprint(err), "2.yml:2:11: for host b: undefined") {
		t.Error(err)
	}
}

func TestOutput(t *testing.T) {
	inv := files{"hosts": "[a]\nh1 x=1\nh2\n[b:children]\na\n[b:vars]\ny=2", "host_vars/h1": "u: !unsafe '{{ z }}'"}.load(t, Options{})
	var list, host, graph, tree strings.Builder
	if err := errors.Join(inv.WriteList(&list, Output{Limit: []*Host{inv.Host("h2")}}), inv.WriteHost(&host, "h1", Output{}),
		inv.WriteGraph(&graph, "b", Output{Vars: true, Export: true}), inv.WriteList(&tree, Output{YAML: true, Export: true, Limit: []*Host{inv.Host("h2")}})); err != nil {
		t.Fatal(err)
	}
	squeeze := func(b *strings.Builder) string { return strings.Join(strings.Fields(b.String()), "") }
	expect(t, squeeze(&list), `{"_meta":{"hostvars":{"h2":{"y":2}}},"a":{"hosts":["h2"]},"all":{"children":["ungrouped","b"]},"b":{"children":["a"]}}`)
	expect(t, squeeze(&host), `{"u":{"__ansible_unsafe":"{{z}}"},"x":1,"y":2}`)
	expect(t, graph.String(), "@b:\n  |--@a:\n  |  |--h1\n  |  |  |--{u = {{ z }}}\n  |  |  |--{x = 1}\n  |  |--h2\n  |--{y = 2}\n")
	expect(t, tree.String(), "all:\n  children:\n    b:\n      children:\n        a:\n          hosts:\n            h2: {}\n      vars:\n        y: 2\n")
	if inv.WriteHost(&host, "a", Output{}) == nil || inv.WriteGraph(&graph, "h1", Output{}) == nil {
		t.Error("a group passed for a host, or a host for a group")
	}
}

func FuzzINI(f *testing.F) {
	f.Add(siteINI)
	f.Fuzz(func(t *testing.T, text string) {
		inv, _ := Load(t.Context(), nil, Options{})
		g := newGraph(inv, map[string]*Host{})
		if err := g.readINI([]byte(text), "f"); err != nil {
			if !strings.HasPrefix(err.Error(), "f:") {
				t.Fatalf("no line: %v", err)
			}
			return
		}
		if g.settle(g.groupOrder, g.hostOrder); len(g.all.list().hosts) != len(g.hosts) {
			t.Fatalf("all has %d of %d hosts", len(g.all.list().hosts), len(g.hosts))
		}
	})
}
