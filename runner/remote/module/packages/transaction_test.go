package packages

import (
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/remote/sys"
	"nozzle/runner/value"
)

func TestChangingCommandsAreTransactions(t *testing.T) {
	for _, test := range []struct {
		module    string
		arguments args
		program   string
	}{
		{"apt", args{"upgrade": "dist"}, "apt-get"},
		{"apt", args{"autoremove": true}, "apt-get"},
		{"dnf", args{"name": "one"}, "dnf"},
		{"zypper", args{"name": "one"}, "zypper"},
		{"pip", args{"name": "one", "executable": "pip"}, "pip"},
	} {
		t.Run(test.module, func(t *testing.T) {
			call, _ := moduletest.StandIns(t, map[string]string{"apt-get": "", "dnf": "", "zypper": "", "pip": "", "rpm": ""})
			for isCheck, expected := range map[bool]string{false: test.program, true: ""} {
				var actual string
				monitor := &sys.Monitor{OnTransaction: func(program string) {
					if program != "" {
						actual = program
					}
				}}
				call.Check = isCheck
				result := module.Run(sys.WithMonitor(t.Context(), monitor), &call, test.module, value.Of(test.arguments).(*value.Dict))
				if actual != expected || result.Has("failed") {
					t.Errorf("check mode %t: expected the transaction %q, actual %q: %s", isCheck, expected, actual, value.Repr(result))
				}
			}
		})
	}
}
