package facts

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/singleflight"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/value"
)

// readFactPath returns the repr of the value at a path of keys.
func readFactPath(result any, keys ...string) string {
	for _, key := range keys {
		dict, _ := result.(*value.Dict)
		result = dict.Value(key)
	}
	return value.Repr(result)
}

// The expected values are those of ansible-core 2.21.
func TestMountFacts(t *testing.T) {
	root := hostOf(t, files{
		"/fstab": "# comment\nUUID=abcd-12 /missing ext4 defaults 0 1\n  /dev/vdz1\t/with\\040space xfs rw,noatime   0 2  # trailing\n" +
			"/swap1 none swap sw 0 0\n/swap2 none swap sw 0 0\nserver:/a /short nfs ro\n",
		"/link":      "-> fstab",
		"/malformed": "proc /proc proc defaults 0 0\nserver:/a /three nfs\n",
		"/mount":     "#!/bin/sh\necho 'proc on /proc type proc (rw,nosuid)'; echo '/dev/disk3s1 on /a b (apfs, local, journaled)'\n",
		"/slow":      "#!/bin/sh\nexec sleep 10\n",
	}).root
	fstab := root + "/fstab"
	mountBinary := moduletest.Args{"sources": "mount", "mount_binary": root + "/mount"}
	for name, test := range map[string]struct {
		args     moduletest.Args
		keys     []string
		expected string
	}{
		"uuid from the device":    {moduletest.Args{"sources": fstab}, []string{"/missing", "uuid"}, "'abcd-12'"},
		"passno is a number":      {moduletest.Args{"sources": fstab}, []string{"/with space", "passno"}, "2"},
		"first duplicate is kept": {moduletest.Args{"sources": fstab}, []string{"none", "device"}, "'/swap1'"},
		"absent dump":             {moduletest.Args{"sources": fstab}, []string{"/short", "dump"}, "None"},
		"source line": {
			moduletest.Args{"sources": fstab}, []string{"/short", "ansible_context", "source_data"}, "'server:/a /short nfs ro'",
		},
		"fstypes excludes": {moduletest.Args{"sources": fstab, "fstypes": "btr*"}, nil, "{}"},
		"devices includes": {moduletest.Args{"sources": fstab, "devices": "[!/]*"}, []string{"/short", "fstype"}, "'nfs'"},
		"devices excludes": {moduletest.Args{"sources": fstab, "devices": "[!/]*"}, []string{"none"}, "None"},
		"missing source":   {moduletest.Args{"sources": root + "/missing"}, nil, "{}"},
		"malformed source": {moduletest.Args{"sources": root + "/malformed"}, nil, "{}"},
		"default sources":  {moduletest.Args{"mount_binary": nil}, []string{"/proc", "block_size"}, "4096"},
		"Linux mount":      {mountBinary, []string{"/proc", "options"}, "'rw,nosuid'"},
		"macOS mount":      {mountBinary, []string{"/a b", "fstype"}, "'apfs'"},
		"ignored timeout": {
			moduletest.Args{"sources": "mount", "mount_binary": root + "/slow", "timeout": 0.01, "on_timeout": "ignore"}, nil, "{}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := moduletest.Run(t, module.Call{}, "mount_facts", test.args)
			if actual := readFactPath(result, append([]string{"ansible_facts", "mount_points"}, test.keys...)...); actual != test.expected {
				t.Errorf("expected %s, actual %s", test.expected, actual)
			}
		})
	}
	t.Run("aggregate_mounts has duplicates, but no repeated source", func(t *testing.T) {
		result := moduletest.Run(t, module.Call{}, "mount_facts",
			moduletest.Args{"sources": []string{fstab, root + "/link"}, "include_aggregate_mounts": true})
		mounts := value.Items(value.Field[*value.Dict](result, "ansible_facts").Value("aggregate_mounts"))
		if len(mounts) != 5 || result.Has("warnings") {
			t.Errorf("expected 5 mounts and no warning, actual %s", value.Repr(result))
		}
	})
	t.Run("duplicates cause a warning by default", func(t *testing.T) {
		result := moduletest.Run(t, module.Call{}, "mount_facts", moduletest.Args{"sources": fstab})
		if actual := readFactPath(result, "warnings"); !strings.Contains(actual, "repeat mounts of none") {
			t.Errorf("expected a warning about the mount point none, actual %s", actual)
		}
	})
	for expected, args := range map[string]moduletest.Args{
		"must be a positive number or null, not 0.0": {"timeout": 0},
		"must be a string or null, not 5":            {"mount_binary": 5},
		"sources contains an empty string":           {"sources": []string{""}},
		"mount_binary is null":                       {"sources": "mount", "mount_binary": nil},
		"Failed to execute false":                    {"sources": "mount", "mount_binary": "false"},
		"timed out after 0.01 seconds":               {"sources": "mount", "mount_binary": root + "/slow", "timeout": 0.01},
	} {
		t.Run(expected, func(t *testing.T) { moduletest.Refuses(t, module.Call{}, "mount_facts", args, expected) })
	}
}

func TestMountFactsUnresponsiveFileSystem(t *testing.T) {
	for onTimeout, expectError := range map[string]bool{"error": true, "warn": false, "ignore": false} {
		t.Run(onTimeout, func(t *testing.T) {
			result, err := mountQuery{
				&mountFactsArgs{Timeout: new(0.01), OnTimeout: onTimeout}, hostOf(t, files{"/proc/mounts": "server:/a /a nfs ro 0 0\n"}),
				func(string) <-chan singleflight.Result { return nil },
			}.gatherFacts(t.Context())
			actual := readFactPath(value.Of(result), "ansible_facts", "mount_points", "/a", "device")
			if (err != nil) != expectError || !expectError && actual != "'server:/a'" {
				t.Errorf("expected an error: %t, or else the entry; actual device %s, error %v", expectError, actual, err)
			}
		})
	}
}

func FuzzParseMountTable(f *testing.F) {
	f.Add(`/dev/a /b\040c\ ext4 rw 0 1 # d`)
	f.Add("a on /b type c (d)")
	f.Fuzz(func(t *testing.T, text string) {
		for _, parseLine := range []func(string) (mountEntry, bool){parseFstabLine, parseMountOutputLine} {
			entries, _ := parseMountTable("source", text, parseLine)
			for _, entry := range entries {
				if len(entry.counters) > 2 || !strings.Contains(text, entry.line) {
					t.Errorf("invalid entry %+v", entry)
				}
			}
		}
		var escaped strings.Builder
		for _, character := range []byte(text) {
			fmt.Fprintf(&escaped, `\%03o`, character)
		}
		if actual := unescapeMountField(escaped.String()); actual != text {
			t.Errorf("expected %q, actual %q", text, actual)
		}
	})
}
