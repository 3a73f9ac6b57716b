package packages

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func TestVersionOrder(t *testing.T) {
	for ascending, compare := range map[string]func(a, b string) int{
		"1.0~~ 1.0~rc1 1.0 1.0-1 1.0-1ubuntu1 1.0-2 1.0a 1.0+b1 1.0.1 1.9 1.10 99999999999999999999 1:0.1": compareDebian,
		"1.a 1.0~rc1 1.0 1.0^git1 1.0a 1.0.1 1.9-2 1.9-10.el9 1.10":                                        compareRPM,
	} {
		versions := strings.Fields(ascending)
		for i, a := range versions {
			for j, b := range versions {
				if got := compare(a, b); (got < 0) != (i < j) || (got == 0) != (i == j) {
					t.Errorf("%s against %s gives %d", a, b, got)
				}
			}
		}
	}
}

func TestForeignArchitectures(t *testing.T) {
	db := parseDpkg("Package: dpkg\nStatus: install ok installed\nArchitecture: arm64\n\n" +
		"Package: lib\nStatus: hold ok installed\nArchitecture: armhf\nDescription: x\n Version: 9\nVersion: 1\n")
	expect(t, []any{db.find("dpkg:arm64").configured(), db.find("lib").hasFiles(), db.find("lib:armhf").version}, "[True, False, '1']")
}

func TestPlannedChanges(t *testing.T) {
	expect(t, plannedChanges(" Package Arch Version Repository Size\nUpdating:\n a-very-long-name\n     x86_64 1:2-3 base 1 k\n     replacing  b.noarch 1-1\n"+
		"Removing unused dependencies:\n c noarch 1-1 @base 0\n\nTransaction Summary\n Upgrade 1 Package and more\n"),
		"['Installed: a-very-long-name-1:2-3.x86_64', 'Removed: c-1-1.noarch']")
}

func TestNamesAreNeverOptions(t *testing.T) {
	for _, name := range []string{"apt", "dnf", "pip"} {
		refused(t, name, args{"name": " --config=x"}, "is not a package name")
	}
	refused(t, "package", args{"name": "x", "use": "command"}, "Could not find a matching action")
}

func FuzzToolOutput(f *testing.F) {
	f.Add("a:\n  Candidate: 1\n *** 1 500\n     \nInstalling:\n a b c d e\n", "deb [x] http://a@b c>=1:2-3")
	f.Fuzz(func(t *testing.T, a, b string) {
		if compareDebian(a, b) != -compareDebian(b, a) || compareRPM(a, b) != -compareRPM(b, a) {
			t.Error("the order depends on which comes first")
		}
		if strings.Contains(listName(b), "/") {
			t.Error("a list's name leaves its directory")
		}
		parsePolicies(a)
		parseDpkg(a)
		plannedChanges(a)
		zypperPlan(aptPlan(a))
		records(a, b)
		_, _ = parseRequests([]string{b}, func() ([]string, error) { return nil, nil }, false)
	})
}

func FuzzKeys(f *testing.F) {
	f.Add("\x98\x02\x04a\xcd\x01u\xce\x01\x06")
	f.Fuzz(func(t *testing.T, text string) {
		keys, _ := parseKeys(text)
		for _, key := range keys {
			if again, err := parseKeys(armor(key.packets)); err != nil || len(again) != 1 || !bytes.Equal(again[0].packets, key.packets) {
				t.Errorf("armor does not keep %q: %v", key.packets, err)
			}
		}
	})
}

func BenchmarkParseDpkg(b *testing.B) {
	for _, count := range []int{500, 5000} {
		var status strings.Builder
		for i := range count {
			fmt.Fprintf(&status, "Package: p%d\nStatus: install ok installed\nVersion: 1\nDescription: d\n%s\n", i, strings.Repeat(" a line of the description\n", 25))
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				parseDpkg(status.String())
			}
		})
	}
}
