package files

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"syscall"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type fetchArguments struct {
	Source string `arg:"src,required,path"`
	// Known is the checksum of the controller's copy, if it has one.
	Known string `arg:"known"`
}

func init() {
	module.Register(spec.Module{Name: "nozzle.internal.fetch", Internal: true, ReadOnly: true}, runFetch)
}

// runFetch streams a file unless the controller has it. "unavailable" marks the failures that fail_on_missing excuses.
func runFetch(_ context.Context, c *module.Call, a *fetchArguments) (module.Result, error) {
	unavailable := module.Result{"unavailable": true}
	file, err := os.OpenFile(a.Source, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	switch {
	case isMissing(err):
		return unavailable, errors.New("the remote file does not exist, so nothing was fetched")
	case errors.Is(err, fs.ErrPermission):
		return unavailable, fmt.Errorf("file is not readable: %s: %s", a.Source, cause(err))
	case err != nil:
		return nil, err
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return nil, err
	case info.IsDir():
		return unavailable, errors.New("src is a directory, and fetch takes only files")
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", a.Source)
	}
	if a.Known != "" {
		if sum, err := Checksum(a.Source, "sha1"); err != nil || sum == a.Known {
			return nil, err
		}
	}
	// The controller makes the SHA-1. This much cheaper sum tells it whether that is this file's too.
	sum := crc32.NewIEEE()
	// The file's own WriteTo would send small pieces, each a frame.
	_, err = io.CopyBuffer(io.MultiWriter(c.Output, sum), struct{ io.Reader }{file}, make([]byte, 255<<10))
	return module.Result{"crc32": int(sum.Sum32())}, err
}
