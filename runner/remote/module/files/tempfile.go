package files

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type tempfileArguments struct {
	State  string `arg:"state" choices:"file,directory" default:"file"`
	Path   string `arg:"path,path"`
	Prefix string `arg:"prefix" default:"ansible."`
	Suffix string `arg:"suffix"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.tempfile", Summary: "Create a temporary file or directory."}, runTempfile)
}

func runTempfile(ctx context.Context, c *module.Call, a *tempfileArguments) (module.Result, error) {
	dir, err := filepath.Abs(cmp.Or(a.Path, c.Env.Get("TMPDIR"), "/tmp"))
	if err != nil {
		return nil, err
	}
	var path string
	if pattern := a.Prefix + "*" + a.Suffix; a.State == "directory" {
		path, err = os.MkdirTemp(dir, pattern)
	} else {
		var file *os.File
		if file, err = os.CreateTemp(dir, pattern); err == nil {
			path, err = file.Name(), file.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	return c.Describe(ctx, module.Result{"changed": true, "path": path}, path), nil
}
