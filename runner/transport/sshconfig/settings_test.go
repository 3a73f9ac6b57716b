package sshconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const config = "\ufeff" + `# a comment
Host web? !web9
	User = deploy   # who
	HostName %h.Example.test
	IdentityFile "~/my keys/%r@%n"
Host db
	Include conf.d/*
	Port 1
Match originalhost app user admin
	Port 2202
Match host *.example.test exec "test %n = web2"
	Port 2203
Match final host db.internal
	User late
Host inner
	ProxyJump a@first:2201,second
Host second
	User hop
Host loop
	ProxyJump loop
Host *
	UnheardOf yes
	ConnectTimeout 1m
`

func newResolver(t *testing.T) *Resolver {
	home := t.TempDir()
	for name, text := range map[string]string{
		"config":    strings.ReplaceAll(config, "\n", "\r\n"),
		"conf.d/db": "Port 5\nHostName db.internal\nHost other\nPort 6\n",
		"self":      "Include self\n",
	} {
		path := filepath.Join(home, ".ssh", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return &Resolver{Home: home, LocalUser: "me", SystemFile: home + "/absent"}
}

func describe(s *Settings) string {
	text := fmt.Sprintf("%s@%s %s %s", s.User, s.Address, s.Timeout, s.HostKeyPolicy)
	if s.IdentityFiles != nil {
		text += fmt.Sprint(" ", s.IdentityFiles)
	}
	if s.ProxyCommand != "" {
		text += " by " + s.ProxyCommand
	}
	if s.Jump != nil {
		text += " via " + describe(s.Jump)
	}
	return text
}

func TestResolve(t *testing.T) {
	r := newResolver(t)
	for _, c := range []struct {
		request Request
		want    string
	}{
		{Request{Host: "web1"}, "deploy@web1.example.test:22 1m0s ask [~/my keys/deploy@web1]"},
		{Request{Host: "web2"}, "deploy@web2.example.test:2203 1m0s ask [~/my keys/deploy@web2]"},
		{Request{Host: "web9"}, "me@web9:22 1m0s ask"},
		{Request{Host: "db"}, "late@db.internal:5 1m0s ask"},
		{Request{Host: "other"}, "me@other:22 1m0s ask"},
		{Request{Host: "app"}, "me@app:22 1m0s ask"},
		{Request{Host: "app", User: "admin"}, "admin@app:2202 1m0s ask"},
		{Request{Host: "::1", User: `CORP\ann`}, `CORP\ann@[::1]:22 1m0s ask`},
		{Request{Host: "web1", User: "u", Port: 7, IdentityFile: "/k", Timeout: time.Second, SkipHostKeyCheck: true, Args: "-C -l x -p8 -i /l"},
			"u@web1.example.test:7 1s no [/k /l ~/my keys/u@web1]"},
		{Request{Host: "web1", Args: "-F none -oPort=3 -o 'port 4' -o ControlMaster=auto"}, "me@web1:3 0s ask"},
		{Request{Host: "inner"}, "me@inner:22 1m0s ask via hop@second:22 1m0s ask via a@first:2201 1m0s ask"},
		{Request{Host: "inner", Args: "-o ProxyCommand=none"}, "me@inner:22 1m0s ask"},
		{Request{Host: "h", Args: "-o ProxyCommand='ssh -o StrictHostKeyChecking=no -W %h:%p -p 23 b@gate -i /k '"},
			"me@h:22 1m0s ask via b@gate:23 1m0s no [/k]"},
		{Request{Host: "h", Args: "-o ProxyCommand='ssh gate nc %h %p'"}, "me@h:22 1m0s ask by ssh gate nc h 22"},
		{Request{Host: "h", Args: "-o ProxyCommand='ssh -W else:%p gate'"}, "me@h:22 1m0s ask by ssh -W else:22 gate"},

		{Request{Host: "loop"}, "more than 8 jump hosts: does the ProxyJump of loop apply to itself?"},
		{Request{Host: "h;id"}, `"me@h;id" is not a valid user and host name`},
		{Request{Host: "h", Args: "-L 1:a:2"}, "the ssh option -L is not supported"},
		{Request{Host: "h", Args: "-o"}, "ssh option -o needs a value"},
		{Request{Host: "h", Args: "Port=2"}, `the ssh arguments hold "Port=2", which is not an option`},
		{Request{Host: "h", Args: "-p 99999"}, `"99999" is not a valid value for the ssh option port`},
		{Request{Host: "h", Args: "-o StrictHostKeyChecking=nope"}, `"nope" is not a valid value for the ssh option stricthostkeychecking`},
		{Request{Host: "h", Args: "-F ~/missing"}, "open ~/missing: no such file or directory"},
		{Request{Host: "h", Args: "-F ~/.ssh/self"}, "~/.ssh/self: too many nested Include directives"},
	} {
		s, err := r.Resolve(c.request)
		got := fmt.Sprint(err)
		if err == nil {
			got = describe(s)
		}
		if got = strings.ReplaceAll(got, r.Home, "~"); got != c.want {
			t.Errorf("%+v:\n got %s\nwant %s", c.request, got, c.want)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(strings.ReplaceAll(config, "exec", "user"), "web1")
	f.Fuzz(func(t *testing.T, text, host string) {
		if text != "" && !slices.Equal(fields(quote(text)), []string{text}) {
			t.Fatalf("%q does not survive quoting", text)
		}
		_, _ = parseCommandLine(strings.Fields(text))
		// The fuzzer's text must run no command, and Include reads nothing since the files are given.
		lines := slices.DeleteFunc(parseLines("f", text), func(l line) bool {
			return slices.ContainsFunc(l.words, func(word string) bool { return strings.Contains(strings.ToLower(word), "exec") })
		})
		l := &lookup{Resolver: &Resolver{}, alias: host, options: options{}}
		if l.apply(lines) == nil {
			l.settings()
		}
	})
}
