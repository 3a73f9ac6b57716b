package transport

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/shellwords"
	"nozzle/runner/wire"
)

// sudoPrompt replaces sudo's own, which depends on the language and on PAM.
const sudoPrompt = "[nozzle] become password:"

// shellMarker is wire.Marker as scripts spell it. The quotes keep a message that cites a script from passing for a marker.
var shellMarker = wire.Marker[:1] + `""` + wire.Marker[1:]

func (b Become) method() string { return b.Method[strings.LastIndexByte(b.Method, '.')+1:] }

// command is the line on which a login shell of any family runs script, in /bin/sh, as the become user.
// The password is never part of it.
func (b Become) command(script string) (string, error) {
	shell := []string{"/bin/sh", "-c", "echo " + shellMarker + wire.Started + "; " + script}
	if b == (Become{}) {
		return shellwords.Join(shell), nil
	}
	if strings.HasPrefix(b.User, "-") {
		return "", fmt.Errorf("%q is not a valid become_user", b.User)
	}
	if strings.Contains(b.Password, "\n") {
		return "", fmt.Errorf("the %s password holds a line break, so it cannot be typed", b.method())
	}
	flags, err := shellwords.Split(b.Flags)
	if err != nil {
		return "", fmt.Errorf("become_flags: %w", err)
	}
	switch b.method() {
	case "sudo":
		if b.Flags == "" {
			flags = []string{"-H", "-S", "-n"}
		}
		if b.Password != "" {
			flags = allowPrompt(flags)
		}
		// Without -S, sudo would not ask where it can be answered, or found wanting a password.
		if !slices.Contains(flags, "-S") {
			flags = append(flags, "-S")
		}
		flags = slices.Concat(flags, []string{"-p", sudoPrompt, "-u", b.User}, shell)
	case "doas":
		if b.Password == "" {
			flags = append(flags, "-n")
		}
		flags = slices.Concat(flags, []string{"-u", b.User}, shell)
	case "su":
		flags = append(flags, b.User, "-c", shellwords.Join(shell))
	default:
		return "", fmt.Errorf("the become method %q is not supported: use sudo, su or doas", b.Method)
	}
	// As under Ansible, become_exe is shell text, so it may hold arguments.
	return cmp.Or(b.Exe, b.method()) + " " + shellwords.Join(flags), nil
}

// allowPrompt takes -n out of sudo's flags.
func allowPrompt(flags []string) (kept []string) {
	for _, flag := range flags {
		if strings.HasPrefix(flag, "-") && strings.Trim(flag[1:], "AbEHiknPSs") == "" {
			flag = strings.ReplaceAll(flag, "n", "")
		}
		if flag != "-" && flag != "--non-interactive" {
			kept = append(kept, flag)
		}
	}
	return kept
}

// wantsTerminal reports whether the method takes its password from a terminal only.
func (b Become) wantsTerminal() bool {
	return b.Password != "" && (b.method() != "sudo" || strings.Contains(b.Exe, " "))
}

// isPrompt reports whether an unfinished line asks for the password. Those of su and doas cannot be chosen, and come
// in many languages. sudo-rs puts PAM's prompt after the chosen one: "[sudo: PROMPT] Password:".
func (b Become) isPrompt(line string) bool {
	line = strings.TrimSpace(line)
	if !strings.HasSuffix(line, ":") && !strings.HasSuffix(line, "：") {
		return false
	}
	if b.method() == "sudo" {
		return strings.Contains(line, sudoPrompt)
	}
	return b != Become{} && !strings.Contains(line, wire.Marker) && !strings.HasPrefix(line, b.method()+":")
}

func (b Become) missingPassword() error   { return fmt.Errorf("Missing %s password", b.method()) }
func (b Become) incorrectPassword() error { return fmt.Errorf("Incorrect %s password", b.method()) }

// explain turns what a method said before it gave up into an error.
func (b Become) explain(said string, passwordSent bool) error {
	has := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(said, phrase) })
	}
	switch {
	case has("must have a tty", "must be run from a terminal"):
		return fmt.Errorf("%w: %s", errNeedsTerminal, said)
	case passwordSent && has("Authentication fail", "incorrect password", "su: Sorry"):
		return b.incorrectPassword()
	case b.Password == "" && has("password is required", "Authentication required", "Authorization required", "authentication is required"):
		return b.missingPassword()
	}
	// sudo cites the command that it refuses, which is long and may hold secrets.
	if before, cited, ok := strings.Cut(said, "/bin/sh -c "); ok {
		said = before + "/bin/sh"
		if end := strings.LastIndex(cited, "' as "); end >= 0 {
			said += cited[end:]
		}
	}
	return fmt.Errorf("%s could not become %s: %s", b.method(), b.User, said)
}
