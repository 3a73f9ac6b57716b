package packages

import (
	"strings"
	"testing"

	"nozzle/runner/remote/module/moduletest"
)

func TestPipCheckModeWithoutDryRun(t *testing.T) {
	call, _ := moduletest.StandIns(t, map[string]string{"old-pip": `[ "$1" = list ] && printf 'Py_YAML==6.0.1\nsix==1.16.0\n'`})
	call.Check = true
	for _, test := range []struct {
		name, requirement, state string
		expected                 bool
	}{
		{"installed", "py.yaml", "present", false},
		{"missing", "other", "present", true},
		{"matching specifiers", "six[extra]>=1.10,<2", "present", false},
		{"another version", "six==1.15", "present", true},
		{"a URL", "git+https://example.invalid/six", "present", true},
		{"latest", "six", "latest", true},
		{"removal", "six", "absent", true},
		{"already removed", "other", "absent", false},
	} {
		t.Run(test.name, func(t *testing.T) {
			result := moduletest.Run(t, call, "pip", args{"name": test.requirement, "state": test.state, "executable": "old-pip"})
			moduletest.Holds(t, result, args{"changed": test.expected})
		})
	}
}

func TestPipUsesTheInterpreter(t *testing.T) {
	for _, test := range []struct{ name, interpreterScript, expected string }{
		{"its own pip", "true", "site-python -m pip.__main__ install six"},
		{"pip3 if it has none", "false", "pip3 install six"},
	} {
		t.Run(test.name, func(t *testing.T) {
			call, getCommands := moduletest.StandIns(t, map[string]string{"site-python": test.interpreterScript, "pip3": "", "python3": ""})
			call.Env = call.Env.With("NOZZLE_PYTHON_INTERPRETER=/usr/bin/env site-python")
			moduletest.Run(t, call, "pip", args{"name": "six"})
			if actual := getCommands(); !strings.HasSuffix(actual, "\n"+test.expected) {
				t.Errorf("expected the last command %q, actual %q", test.expected, actual)
			}
		})
	}
}

func TestSatisfiesSpecifiers(t *testing.T) {
	for _, test := range []struct {
		version, specifiers string
		expected            bool
	}{
		{"1.0", "", true}, {"1.0", "==1", true}, {"1.10", ">1.9", true}, {"1.4.2", "==1.4.*", true}, {"1.40", "==1.4.*", false},
		{"1.4.2", ">=1, !=1.4.*", false}, {"2.9", "~=2.2", true}, {"3.0", "~=2.2", false}, {"2.3.0", "~=2.2.0", false},
		{"2.0rc1", "<2", false}, {"2.0rc1", "<2.0rc2", true}, {"2.0rc1", ">=2", false}, {"2.post1", ">2", false}, {"2-1", ">=2.post1", true},
		{"1.0+local", "==1.0", true}, {"1.0", "==1.0+local", false}, {"1!0.1", ">9", true}, {"1.dev1", "<=1a1", true},
		{"odd", "===odd", true}, {"odd", ">1", false},
	} {
		t.Run(test.version+test.specifiers, func(t *testing.T) {
			if actual := satisfiesSpecifiers(test.version, test.specifiers); actual != test.expected {
				t.Errorf("expected %t, actual %t", test.expected, actual)
			}
		})
	}
}

func FuzzSatisfiesSpecifiers(f *testing.F) {
	f.Add("1!2.0rc1.post2.dev3+a", "~=2,<3.*")
	f.Fuzz(func(t *testing.T, version, specifiers string) {
		satisfiesSpecifiers(version, specifiers)
		if _, isValid := parsePythonVersion(version); isValid && !satisfiesSpecifiers(version, "=="+version+",>="+version) {
			t.Errorf("%q does not equal itself", version)
		}
	})
}
