package main

import (
	"slices"
	"strings"
	"testing"
)

func TestCommandLine(t *testing.T) { runScripts(t, "cli") }

func TestNormalise(t *testing.T) {
	for _, c := range []struct{ given, want string }{
		{"site.yml -bvvf10", "--become --verbose --verbose --forks=10 -- site.yml"},
		{"-i a, -ihosts -i=b --inventory-file c", "--inventory=a, --inventory=hosts --inventory=b --inventory=c --"},
		{"-ea=b --extra-vars=c=d", "--extra-vars=a=b --extra-vars=c=d --"},
		{"--syntax --lim w1", "--syntax-check --limit=w1 --"},
		{"--vault-pass p", "--vault-password-file=p --"},
		{"-C -- -b -", "--check -- -b -"},
		{"-l -b", "expected one argument"},
		{"--tags", "expected one argument"},
		{"--list", "ambiguous option"},
		{"--limt x", "unrecognized arguments: --limt"},
		{"-bZ", "unrecognized arguments: -Z"},
	} {
		args, err := normalise(playbookCommand(nil), strings.Fields(c.given))
		if got := strings.Join(args, " "); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q, %v; want %q", c.given, got, err, c.want)
		}
	}
}

func FuzzNormalise(f *testing.F) {
	for _, seed := range []string{"site.yml\n-bvvf10", "-e\na=b c\n--\n-x", "--lim=\n-", "-b-\n-v"} {
		f.Add(seed)
	}
	app := playbookCommand(nil)
	f.Fuzz(func(t *testing.T, lines string) {
		once, err := normalise(app, strings.Split(lines, "\n"))
		if err != nil {
			return
		}
		if twice, err := normalise(app, once); err != nil || !slices.Equal(once, twice) {
			t.Errorf("%q became %q, and then %q, %v", lines, once, twice, err)
		}
	})
}
