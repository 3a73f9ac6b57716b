package files

import (
	"os/exec"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
)

func createArchiveSources(t *testing.T) module.Call {
	t.Helper()
	call, _ := moduletest.StandIns(t, nil)
	call.Dir = t.TempDir()
	t.Chdir(call.Dir)
	moduletest.Shell(t, "mkdir -p d/s e; echo 1 >d/a; echo 2 >d/s/b.log; ln -s a d/l; echo 3 >e/c; echo 4 >e/.hidden")
	return call
}

func TestArchiveConverges(t *testing.T) {
	const listTar = "tar tf out"
	for _, test := range []struct {
		name                                     string
		arguments                                moduletest.Args
		listCommand, expectedList, expectedState string
	}{
		{"directory", moduletest.Args{"path": "d"}, listTar, "d/a d/l d/s/ d/s/b.log", "archive"},
		{"plain tar", moduletest.Args{"path": "e/c", "format": "tar"}, listTar, "c", "archive"},
		{"xz", moduletest.Args{"path": "e/c", "format": "xz"}, "xz -dc <out", "3", "compress"},
		{"bz2", moduletest.Args{"path": "e/*", "format": "bz2"}, listTar, "c", "archive"},
		{"zip", moduletest.Args{"path": "d", "format": "zip"}, "unzip -p out", "1 1 2", "archive"},
		{"single file", moduletest.Args{"path": "d/a"}, "gzip -dc <out", "1", "compress"},
		{"force_archive", moduletest.Args{"path": "d/a", "force_archive": true}, listTar, "a", "archive"},
		{"exclusion_patterns", moduletest.Args{"path": "d", "exclusion_patterns": "*.log"}, listTar, "d/a d/l d/s/", "archive"},
		{"exclude_path", moduletest.Args{"path": "d/*,e/c,missing", "exclude_path": "d/a"}, listTar, "d/l d/s/b.log e/c", "incomplete"},
		{"remove", moduletest.Args{"path": "e", "remove": true}, listTar + "; ls", "e/.hidden e/c d out", "archive"},
	} {
		t.Run(test.name, func(t *testing.T) {
			format, _ := test.arguments["format"].(string)
			if program := map[string]string{"xz": "xz", "bz2": "bzip2", "zip": "unzip"}[format]; program != "" {
				if _, err := exec.LookPath(program); err != nil {
					t.Skip(err)
				}
			}
			call := createArchiveSources(t)
			test.arguments["dest"], test.arguments["mode"] = "out", "0640"
			result := moduletest.Converge(t, call, "archive", test.arguments)
			moduletest.Holds(t, result, moduletest.Args{"dest_state": test.expectedState, "mode": "0640"})
			if actual := strings.Join(strings.Fields(moduletest.Shell(t, test.listCommand)), " "); actual != test.expectedList {
				t.Errorf("expected %q, actual %q", test.expectedList, actual)
			}
		})
	}
}

func TestArchiveRejectsBadArguments(t *testing.T) {
	for expected, arguments := range map[string]moduletest.Args{
		`must specify "dest"`:     {"path": "d"},
		"no source paths":         {"path": "missing*", "dest": "out"},
		"can not be contained":    {"path": "d", "dest": "d/s/out", "remove": true},
		"with exclusion_patterns": {"path": "d", "dest": "out", "remove": true, "exclusion_patterns": "*.log"},
	} {
		t.Run(expected, func(t *testing.T) { moduletest.Refuses(t, createArchiveSources(t), "archive", arguments, expected) })
	}
}
