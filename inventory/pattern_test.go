package inventory

import (
	"fmt"
	"strings"
	"testing"
)

const patternINI = "[web]\nw[1:3]\n[db]\nd1\nw2\n[none]\n[v6]\nfd00::1\n[d1]\nw3"

func TestMatch(t *testing.T) {
	inv := files{"hosts": patternINI}.load(t, Options{})
	for pattern, want := range map[string]string{
		"all": "w1 w2 w3 d1 fd00::1", "db:web": "d1 w2 w1 w3", "db, w1,": "d1 w2 w1", "w3 w1": "w3 w1", "": "", "none": "",
		"!db:web": "w1 w3", "web:&db": "w2", "!web,!v6": "d1", "all:&web:&db:&w*": "w2", "d1": "d1",
		"w?": "w1 w2 w3", "w[13]*": "w1 w3", `~(w|d)1`: "w3 w1 d1", "fd00::1": "fd00::1", "fd00::*": "fd00::1",
		"web[0]": "w1", "web[-1]": "w3", "web[1:]": "w2 w3", "web[0:1]:db[0]": "w1 w2 d1", "web[5:9]": "", "none[0]": "",
		"localhost": "localhost", "w1:typo:!x*": "w1 [typo x*]", "bastion[0]": " [bastion[0]]",
	} {
		hosts, unmatched, err := inv.Match(pattern)
		if got := strings.TrimSuffix(fmt.Sprint(names(hosts), " ", unmatched), " []"); err != nil || got != want {
			t.Errorf("%q: got %q, %v, want %q", pattern, got, err, want)
		}
	}
	for _, pattern := range []string{"web[3]", "web[-99999999999999999999]", "~(", "all:!"} {
		if _, _, err := inv.Match(pattern); err == nil {
			t.Errorf("%q is no error", pattern)
		}
	}
}

func TestLimit(t *testing.T) {
	inv := files{"hosts": patternINI}.load(t, Options{})
	dir := files{"retry": "\ufeffw1\r\n\r\n d1 \r\n", "empty": "\n"}.write(t, t.TempDir())
	for text, want := range map[string]string{"@" + dir + "/retry,w3": "w1 d1 w3", "!web": "d1 fd00::1", "w1,x*,none": "w1", "localhost": "localhost"} {
		if hosts, err := inv.Limit(text); err != nil || names(hosts) != want {
			t.Errorf("%q: got %q, %v", text, names(hosts), err)
		}
	}
	for text, want := range map[string]string{
		"": "empty", " ": "empty", ",": "empty", ":": "empty", ":!w1": "empty term", ",!w1": "empty term", "all:!": "nothing after !", "~": "nothing after ~",
		"wbe": `did you mean "web"?`, "all:!typo": `"typo" is no host`, "all:&typo": `"typo" is no host`, "w1,typo[0]": `"typo" is no host`,
		"x*": "no hosts to target", "@" + dir + "/empty": "names no host", "@" + dir + "/absent": "Unable to find",
	} {
		if hosts, err := inv.Limit(text); len(hosts) > 0 || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %q, %v, want %s", text, names(hosts), err, want)
		}
	}
}

func FuzzMatch(f *testing.F) {
	f.Add("web[0:1]:&db:!~w.,d?")
	inv := files{"hosts": patternINI}.load(f, Options{})
	f.Fuzz(func(t *testing.T, pattern string) {
		hosts, _, _ := inv.Match(pattern)
		seen := map[*Host]bool{}
		for _, host := range hosts {
			if seen[host] {
				t.Fatalf("%s is there twice", host.Name)
			}
			seen[host] = true
		}
		if strings.Trim(pattern, ",: ") == "" && (len(hosts) > 0 || inv.CheckNames(pattern) == nil) {
			t.Fatal("an empty pattern passed")
		}
	})
}
