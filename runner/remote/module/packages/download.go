package packages

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	_ "nozzle/runner/remote/module/web" // get_url
	"nozzle/runner/value"
)

// maxKeySize is far above any keyring that signs a repository.
const maxKeySize = 16 << 20

func isURL(location string) bool { return strings.Contains(location, "://") }

// packageFiles are a task's temporary files.
type packageFiles struct {
	dir   string
	count int
}

func (f *packageFiles) newPath(suffix string) (_ string, err error) {
	if f.dir == "" {
		f.dir, err = os.MkdirTemp("", "nozzle-packages-")
	}
	f.count++
	return filepath.Join(f.dir, strconv.Itoa(f.count)+suffix), err
}

// add gives a file or an address the absolute path with a suffix by which tools tell a file from a name.
// It downloads in check mode too: only the content says whether there is anything to do.
func (f *packageFiles) add(ctx context.Context, c *module.Call, location, suffix string, validateCerts bool) (path string, err error) {
	if !isURL(location) {
		if location, err = filepath.Abs(c.ExpandPath(location)); err != nil || strings.HasSuffix(location, suffix) {
			return location, err
		}
	}
	if path, err = f.newPath(suffix); err != nil {
		return "", err
	}
	if !isURL(location) {
		return path, os.Symlink(location, path)
	}
	download := module.Call{Env: c.Env, Dir: c.Dir}
	result, err := download.Delegate(ctx, "get_url", value.DictOf("url", location, "dest", path, "validate_certs", validateCerts, "timeout", 30))
	if status, answered := result["status_code"]; err != nil && answered {
		return "", fmt.Errorf("Failed to download: %w (status %v)", err, status)
	} else if err != nil {
		return "", fmt.Errorf("Failed to download: %w", err)
	}
	return path, nil
}

func (f *packageFiles) remove() { _ = os.RemoveAll(f.dir) }

// readSmall reads a key or a description from a file or an address.
func readSmall(ctx context.Context, c *module.Call, location string, validateCerts bool) (string, error) {
	var files packageFiles
	defer files.remove()
	path, err := files.add(ctx, c, location, "", validateCerts)
	if err != nil {
		return "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxKeySize+1))
	if len(data) > maxKeySize {
		return "", fmt.Errorf("the file is larger than %d MiB", maxKeySize>>20)
	}
	return string(data), err
}
