package sys

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeExecutable(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
}

func TestResolverSeesEachEdit(t *testing.T) {
	root := t.TempDir()
	writeExecutable(t, root+"/getent", "#!/bin/sh\n[ $3 = node ] || exit 2\necho '192.0.2.9 STREAM node'; echo '192.0.2.9 DGRAM'")
	resolver := Resolver{Env: Env{"PATH=" + root}, Root: root}
	for _, test := range []struct{ name, file, content, host, expected string }{
		{"first entry", "hosts", "192.0.2.1 a.test NODE", "node", "[192.0.2.1] <nil>"},
		{"edit of the same size", "hosts", "192.0.2.2 a.test NODE", "node", "[192.0.2.2] <nil>"},
		{"only in NSS", "hosts", "192.0.2.2 a.test # node", "node", "[192.0.2.9] <nil>"},
		{"DNS before files", "nsswitch.conf", "hosts: dns files", "a.test", "[] lookup a.test: no such host"},
		{"files before DNS", "nsswitch.conf", "hosts: files dns", "a.test", "[192.0.2.2] <nil>"},
	} {
		writeExecutable(t, root+"/etc/"+test.file, test.content)
		if actual := fmt.Sprint(resolver.LookupHost(t.Context(), test.host)); actual != test.expected {
			t.Errorf("%s: expected %s, actual %s", test.name, test.expected, actual)
		}
	}
}

func TestHomeOfDirectoryUserIsExpanded(t *testing.T) {
	directory := t.TempDir()
	writeExecutable(t, directory+"/getent", "#!/bin/sh\necho \"$3:*:5000:5000::/net/$3:/bin/sh\"")
	if actual, expected := (Env{"PATH=" + directory}).ExpandPath("~ldap-user/.ssh"), "/net/ldap-user/.ssh"; actual != expected {
		t.Errorf("expected %s, actual %s", expected, actual)
	}
}

func FuzzParseHostEntries(f *testing.F) {
	f.Add("127.0.0.1 localhost # comment\n::1\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, entry := range parseHostEntries(text) {
			if !entry.address.IsValid() || len(entry.names) == 0 || !strings.Contains(text, entry.names[0]) {
				t.Errorf("%q gave %v", text, entry)
			}
		}
	})
}
