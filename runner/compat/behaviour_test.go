package compat

import "testing"

func TestSelectBehaviour(t *testing.T) {
	for name, test := range map[string]struct {
		version  Version
		feature  Switch
		expected bool
	}{
		"last release with a removed feature": {Version{2, 13, 13}, WarnArgument, true},
		"first release without it":            {Version{2, 14, 0}, WarnArgument, false},
		"last release before a change":        {Version{2, 18, 20}, NativeTemplates, false},
		"first release with it":               {Version{2, 19, 0}, NativeTemplates, true},
		"later major release":                 {Version{3, 0, 0}, NativeTemplates, true},
	} {
		t.Run(name, func(t *testing.T) {
			if actual := SelectBehaviour(test.version).Has(test.feature); actual != test.expected {
				t.Errorf("expected %v, actual %v", test.expected, actual)
			}
		})
	}
}

func TestDefaultVersionHasTheZeroBehaviour(t *testing.T) {
	if actual := SelectBehaviour(DefaultVersion); actual != 0 {
		t.Errorf("expected no switch, actual %b", actual)
	}
}

func TestUnknownVersionHasTheNewestBehaviour(t *testing.T) {
	if expected, actual := SelectBehaviour(NewestVersion), SelectBehaviour(Version{9, 0, 0}); actual != expected {
		t.Errorf("expected %b, actual %b", expected, actual)
	}
}
