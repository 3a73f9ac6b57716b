package files

import (
	"os"
	"strings"
	"testing"

	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/value"
)

// The expected values in this file are those of each release of ansible-core.

func TestEditedContentByRelease(t *testing.T) {
	for name, test := range map[string]struct {
		minor            int
		module           string
		arguments        args
		before, expected string
	}{
		"lineinfile in Latin-1": {17, "lineinfile", args{"regexp": "^café", "line": "thé", "encoding": "latin-1"}, "caf\xe9\n", "th\xe9\n"},
		"blockinfile in UTF-16": {
			17, "blockinfile", args{"block": "b", "marker": "{mark}", "marker_begin": "<", "marker_end": ">", "encoding": "utf-16"},
			"\xff\xfe\xe9\x00\n\x00", "\xff\xfe\xe9\x00\n\x00<\x00\n\x00b\x00\n\x00>\x00\n\x00",
		},
		"lineinfile keeps CRLF":    {19, "lineinfile", args{"line": "c"}, "a\r\nb\r\n", "a\r\nb\r\nc\n"},
		"lineinfile converts CRLF": {20, "lineinfile", args{"line": "c"}, "a\r\nb\r\n", "a\nb\nc\n"},
		"replace converts CRLF":    {20, "replace", args{"regexp": "a$", "replace": "X"}, "a\r\nb\r\n", "X\nb\n"},
	} {
		t.Run(name, func(t *testing.T) {
			call := moduletest.SelectRelease(inTree(t, "file", test.before), test.minor)
			test.arguments["path"] = "file"
			moduletest.Converge(t, call, test.module, test.arguments)
			wantFile(t, call, "file", test.expected)
		})
	}
}

func TestUnchangedFileKeepsCRLF(t *testing.T) {
	call := moduletest.SelectRelease(inTree(t, "file", "a\r\nb\r\n"), 20)
	moduletest.Holds(t, moduletest.Run(t, call, "lineinfile", args{"path": "file", "regexp": "a$", "line": "a"}), args{"changed": false})
	wantFile(t, call, "file", "a\r\nb\r\n")
}

func TestUnencodableLineLeavesFileUnchanged(t *testing.T) {
	call := inTree(t, "file", "caf\xe9\n")
	moduletest.Refuses(t, call, "lineinfile", args{"path": "file", "line": "€", "encoding": "latin-1"}, "iconv")
	wantFile(t, call, "file", "caf\xe9\n")
}

func TestResultsByRelease(t *testing.T) {
	hardLink := args{"src": "symlink", "dest": "hard", "state": "hard"}
	copyTree := args{"src": "directory/", "dest": "copy", "remote_src": true, "mode": "750", "directory_mode": "700"}
	for name, test := range map[string]struct {
		minor     int
		module    string
		arguments args
		// substring is sought in the repr of the result.
		substring string
		expected  bool
	}{
		"slurp without armor":       {17, "slurp", args{"src": "file", "armor": false}, "'content': 'text', 'encoding': 'utf-8'", true},
		"slurp message":             {18, "slurp", args{"src": "missing"}, "file not found", true},
		"revised slurp message":     {19, "slurp", args{"src": "missing"}, "File not found", true},
		"stat SELinux context":      {17, "stat", args{"path": "file", "get_selinux_context": true}, "'selinux_context': [", true},
		"stat without disk usage":   {20, "stat", args{"path": "empty"}, "disk_usage_bytes", false},
		"stat disk usage":           {21, "stat", args{"path": "empty"}, "'disk_usage_bytes': 0", true},
		"find blocks":               {21, "find", args{"paths": ".", "patterns": "empty"}, "'blocks': 0, 'disk_usage_bytes': 0", true},
		"file diff":                 {18, "file", args{"path": "file"}, "'diff'", true},
		"file without diff":         {19, "file", args{"path": "file"}, "'diff'", false},
		"null selects the default":  {18, "tempfile", args{"path": ".", "prefix": nil}, "/ansible.", true},
		"null is an empty string":   {19, "tempfile", args{"path": ".", "prefix": nil}, "/ansible.", false},
		"null required string":      {19, "file", args{"path": nil}, "'path': ''", true},
		"null patterns are refused": {19, "find", args{"paths": ".", "patterns": nil}, "unable to convert to list", true},
		"null boolean is refused":   {19, "file", args{"path": "file", "follow": nil}, "unable to convert to bool", true},
		"null optional string":      {19, "file", args{"path": "file", "owner": nil, "mode": nil}, "'failed'", false},
		"hard link to a symlink":    {17, "file", hardLink, "'state': 'link'", true},
		"hard link to its target":   {18, "file", hardLink, "'state': 'hard'", true},
		"copy applies mode":         {20, "nozzle.internal.copy", copyTree, "'mode': '0750'", true},
		"copy has directory_mode":   {21, "nozzle.internal.copy", copyTree, "'mode': '0700'", true},
	} {
		t.Run(name, func(t *testing.T) {
			call := moduletest.SelectRelease(inTree(t, "file", "text", "empty", ""), test.minor)
			need(t, os.Mkdir(call.Dir+"/directory", 0o755))
			need(t, os.Symlink("file", call.Dir+"/symlink"))
			actual := value.Repr(moduletest.Try(t, call, test.module, test.arguments))
			if strings.Contains(actual, test.substring) != test.expected {
				t.Errorf("expected presence of %q to be %t, actual result %s", test.substring, test.expected, actual)
			}
		})
	}
}
