package files

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"nozzle/runner/compat"
	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

// maxSlurpSize bounds a file that travels inside a result.
const maxSlurpSize = 128 << 20

type slurpArguments struct {
	Source string `arg:"src,required,path" alias:"path"`
	Armor  bool   `arg:"armor" default:"true"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.slurp", Summary: "Read a file, as base64 or as text.", ReadOnly: true}, runSlurp)
}

func runSlurp(_ context.Context, c *module.Call, a *slurpArguments) (module.Result, error) {
	content, err := readStart(a.Source, maxSlurpSize+1)
	newError := func(message string) error {
		if c.Behaviour.Has(compat.RevisedMessages) {
			message = strings.ToUpper(message[:1]) + message[1:]
		}
		return fmt.Errorf("%s: %s", message, a.Source)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, newError("file not found")
	case errors.Is(err, fs.ErrPermission):
		return nil, newError("file is not readable")
	case errors.Is(err, syscall.EISDIR):
		return nil, newError("source is a directory and must be a file")
	case err != nil:
		return nil, fmt.Errorf("unable to slurp file: %w", err)
	case len(content) > maxSlurpSize:
		return nil, fmt.Errorf("%s is larger than the %d MiB that slurp reads; use fetch", a.Source, maxSlurpSize>>20)
	}
	if !a.Armor {
		return module.Result{"content": content, "source": a.Source, "encoding": "utf-8"}, nil
	}
	return module.Result{"content": base64.StdEncoding.EncodeToString([]byte(content)), "source": a.Source, "encoding": "base64"}, nil
}

// readStart reads at most limit bytes of a file.
func readStart(path string, limit int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var content strings.Builder
	_, err = io.Copy(&content, io.LimitReader(file, limit))
	return content.String(), err
}
