package command

import (
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/value"
)

type args = moduletest.Args

func TestCommandAndShell(t *testing.T) {
	dir := t.TempDir()
	moduletest.Shell(t, "cd '"+dir+"'; mkdir -p a/b; touch a/b/one.txt a/.hidden")
	for _, test := range []struct {
		module      string
		check       bool
		given, want args
	}{
		{"command", false, args{"_raw_params": `echo "a  b" $WORD ';' $UNSET`}, args{"stdout": "a  b x y ; $UNSET", "cmd": []string{"echo", "a  b", "$WORD", ";", "$UNSET"}, "changed": true, "rc": 0}},
		{"command", false, args{"argv": []any{"echo", "$WORD", 1}, "expand_argument_vars": false}, args{"stdout": "$WORD 1"}},
		{"command", false, args{"cmd": "cat", "stdin": "in", "strip_empty_ends": false}, args{"stdout": "in\n"}},
		{"command", false, args{"cmd": "cat", "stdin": "in", "strip_empty_ends": false, "stdin_add_newline": false}, args{"stdout": "in"}},
		{"command", false, args{"cmd": "no-such-program"}, args{"rc": 2, "changed": false, "msg": "[Errno 2] No such file or directory: b'no-such-program'"}},
		{"command", false, args{"cmd": " "}, args{"rc": 256, "msg": "no command given"}},
		{"command", false, args{"cmd": "a", "argv": "b"}, args{"rc": 256, "failed": true}},
		{"command", false, args{"cmd": `echo "open`}, args{"failed": true, "changed": false}},
		{"command", false, args{"cmd": "true", "chdir": "a/b/one.txt"}, args{"failed": true, "rc": nil}},
		{"command", false, args{"cmd": "false", "chdir": "a", "creates": "*/[!x]*.txt"}, args{"changed": false, "rc": 0, "stdout": "skipped, since */[!x]*.txt exists"}},
		{"command", false, args{"cmd": "false", "removes": dir + "/a/*den"}, args{"changed": false, "rc": 0}},
		{"command", true, args{"cmd": "false"}, args{"skipped": true, "changed": false}},
		{"command", true, args{"cmd": "false", "removes": "a/.h*"}, args{"skipped": nil, "changed": true}},
		{"shell", false, args{"cmd": "ls | cat; echo no >&2; exit 4", "chdir": "a"}, args{"stdout": "b", "stderr": "no", "rc": 4, "changed": true, "msg": "non-zero return code"}},
		{"shell", false, args{"argv": []string{"echo", "$WORD;"}}, args{"stdout": "$WORD;"}},
		{"ping", true, nil, args{"ping": "pong"}},
	} {
		call := module.Call{Check: test.check, Dir: dir, Env: append(os.Environ(), "WORD=x y")}
		moduletest.Holds(t, moduletest.Try(t, call, test.module, test.given), test.want)
	}
}

func TestExpect(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's terminals")
	}
	const asksTwice = `sh -c 'printf "name? "; read a; printf "name? "; read b </dev/tty; echo "$a-$b"'`
	run := func(given args) *value.Dict { return moduletest.Try(t, module.Call{}, "expect", given) }
	moduletest.Holds(t, run(args{"command": asksTwice, "responses": args{`name\? `: []string{"x", "y"}}, "timeout": nil}), args{"stdout": "name? name? x-y", "rc": 0})
	moduletest.Holds(t, run(args{"command": asksTwice, "responses": args{`name\? `: "z"}, "echo": true}), args{"stdout": "name? z\r\nname? z\r\nz-z"})
	moduletest.Refuses(t, module.Call{}, "expect", args{"command": asksTwice, "responses": args{"name": []string{"x"}}}, "No remaining responses")
	moduletest.Refuses(t, module.Call{}, "expect", args{"command": "sleep 3600", "responses": args{}, "timeout": 0}, "command exceeded timeout")
	moduletest.Refuses(t, module.Call{}, "expect", args{"command": "false", "responses": args{}}, "non-zero return code")
}

func TestExternal(t *testing.T) {
	scratch := t.TempDir()
	run := func(style, program string) *value.Dict {
		call := module.Call{Check: true, Env: append(os.Environ(), "TMPDIR="+scratch)}
		call.Payload = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(program)), nil }
		return moduletest.Try(t, call, "nozzle.internal.external", args{"name": "mine", "style": style, "args": args{"text": "it's $(id)"}})
	}
	moduletest.Holds(t, run("keyvalue", "#!/bin/sh\n. \"$1\"; echo '[junk]'; echo \"{\\\"msg\\\": \\\"$text $_ansible_check_mode\\\"}\"; echo more"),
		args{"msg": "it's $(id) True", "changed": false, "warnings": []string{"the module printed junk after the JSON data: more"}})
	moduletest.Holds(t, run("json", "#!/bin/sh\ncat \"$1\""), args{"text": "it's $(id)", "_ansible_check_mode": nil})
	moduletest.Holds(t, run("json", "#!/bin/sh\necho oops; exit 3"), args{"failed": true, "rc": 3, "module_stdout": "oops\n"})
	moduletest.Holds(t, run("binary", "\x00\x01"), args{"failed": true})
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func FuzzFindReply(f *testing.F) {
	f.Add("junk\n{\n\"a\": {}\n}\nmore")
	f.Fuzz(func(t *testing.T, output string) {
		if _, trailing := findReply(output); !strings.Contains(output, trailing) {
			t.Errorf("%q is not in the output", trailing)
		}
	})
}
