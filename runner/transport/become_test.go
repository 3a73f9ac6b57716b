package transport

import "testing"

func TestSudoPromptDetection(t *testing.T) {
	for name, test := range map[string]struct {
		line     string
		expected bool
	}{
		"sudo":                {sudoPrompt, true},
		"sudo-rs":             {"[sudo: " + sudoPrompt + "] Password: ", true},
		"sudo-rs, translated": {"[sudo: " + sudoPrompt + "] 密码：", true},
		"sudo-rs, incomplete": {"[sudo: " + sudoPrompt + "] Pass", false},
		"banner":              {"Last login:", false},
	} {
		if actual := (Become{Method: "sudo"}).isPrompt(test.line); actual != test.expected {
			t.Errorf("%s: expected %t, actual %t", name, test.expected, actual)
		}
	}
}
