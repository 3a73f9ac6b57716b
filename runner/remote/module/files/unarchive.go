package files

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// Extraction holds the arguments of unarchive that the host acts on.
type Extraction struct {
	Source        string   `arg:"src,required"`
	Dest          string   `arg:"dest,required"`
	Remote        bool     `arg:"remote_src"`
	Creates       string   `arg:"creates,path"`
	ListFiles     bool     `arg:"list_files"`
	KeepNewer     bool     `arg:"keep_newer"`
	Exclude       []string `arg:"exclude"`
	Include       []string `arg:"include"`
	ExtraOptions  []string `arg:"extra_opts"`
	ValidateCerts bool     `arg:"validate_certs" default:"true"`
	// BufferSize tunes Ansible's own unzipping, and has no effect on the outcome.
	BufferSize int `arg:"io_buffer_size"`
	sys.Attributes
}

func init() {
	module.Register(spec.Module{Name: "nozzle.internal.unarchive", Internal: true, CheckMode: true}, runUnarchive)
}

// archive is one kind of archive, opened for one task.
type archive interface {
	// members lists the paths that extraction makes, relative to the destination.
	members(ctx context.Context) ([]string, error)
	// extracted reports whether extraction would change nothing.
	extracted(ctx context.Context) (bool, error)
	// extract returns the result's extract_results.
	extract(ctx context.Context) (map[string]any, error)
}

func runUnarchive(ctx context.Context, c *module.Call, a *Extraction) (module.Result, error) {
	if matches, _ := filepath.Glob(a.Creates); a.Creates != "" && (matches != nil || exists(a.Creates)) {
		return module.Result{"skipped": true, "msg": fmt.Sprintf("skipped, since %s exists", a.Creates)}, nil
	}
	given := c.Env.ExpandPath(a.Dest)
	var err error
	if a.Dest, err = filepath.Abs(c.ExpandPath(a.Dest)); err != nil || !isDirectory(a.Dest) {
		return nil, fmt.Errorf("dest '%s' must be an existing dir", given)
	}
	if !filepath.IsAbs(given) {
		c.Warnf("dest '%s' is relative, and is taken as the absolute path '%s'", given, a.Dest)
	}
	result := module.Result{"dest": a.Dest, "src": a.Source}
	if filepath.IsAbs(given) {
		result["dest"] = given
	}
	setter := a.Setter(ctx, c.Env, c.Check)
	if err := setter.Verify(); err != nil {
		if fault, ok := errors.AsType[*sys.ModeError](err); ok {
			result["details"] = "bad symbolic permission for mode: " + fault.Clause
		}
		return result, err
	}
	file := c.ExpandPath(a.Source)
	if !a.Remote || strings.Contains(a.Source, "://") {
		dir, err := os.MkdirTemp(c.Env.Get("TMPDIR"), "nozzle-")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		if file, err = a.obtain(ctx, c, dir); err != nil {
			return nil, err
		}
	}
	if file, err = filepath.Abs(file); err != nil {
		return nil, err
	}
	switch start, err := readStart(file, 1); {
	case isMissing(err):
		return nil, fmt.Errorf("Source '%s' does not exist", a.Source)
	case err != nil:
		return nil, fmt.Errorf("Source '%s' not readable: %s", a.Source, cause(err))
	case start == "":
		return nil, fmt.Errorf("archive '%s' is empty", a.Source)
	}
	var opened archive
	if zipped, err := zip.OpenReader(file); err == nil && !isTar(file) {
		defer zipped.Close()
		opened, result["handler"] = &zipArchive{Extraction: a, call: c, reader: zipped}, "ZipArchive"
	} else if c.Check {
		return module.Result{"skipped": true, "msg": "check mode cannot tell what tar would change"}, nil
	} else {
		if err == nil {
			zipped.Close()
		}
		opened, result["handler"] = &tarArchive{Extraction: a, call: c, file: file}, tarHandler(file)
	}
	err = a.unpack(ctx, opened, setter, c.Check, result)
	return c.Describe(ctx, result, a.Dest), err
}

// obtain puts an archive from the controller or a URL in dir.
func (a *Extraction) obtain(ctx context.Context, c *module.Call, dir string) (string, error) {
	if a.Remote {
		address, err := url.Parse(a.Source)
		if err != nil {
			return "", errors.Unwrap(err)
		}
		file := dir + "/source" + path.Ext(address.Path)
		download := *c
		download.Check = false
		_, err = download.Delegate(ctx, "ansible.builtin.get_url", value.DictOf("url", a.Source, "dest", file, "validate_certs", a.ValidateCerts))
		if err != nil {
			err = fmt.Errorf("Failure downloading %s, %w", address.Redacted(), err)
		}
		return file, err
	}
	file := dir + "/source" + filepath.Ext(a.Source)
	return file, savePayload(c, file, 0o600)
}

func savePayload(c *module.Call, path string, mode os.FileMode) error {
	payload, err := c.Payload()
	if err != nil {
		return err
	}
	defer payload.Close()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, payload)
	return errors.Join(err, file.Close())
}

func (a *Extraction) unpack(ctx context.Context, opened archive, setter *sys.Setter, check bool, result module.Result) error {
	members, err := opened.members(ctx)
	if err != nil {
		return err
	}
	if a.ListFiles {
		result["files"] = members
	}
	done := !slices.ContainsFunc(members, func(name string) bool {
		state, _ := stateAt(join(a.Dest, name))
		return state == "absent"
	})
	if done {
		done, err = opened.extracted(ctx)
	}
	if err == nil && !done && !check {
		result["extract_results"], err = opened.extract(ctx)
	}
	if result["changed"] = !done && err == nil; err != nil || setter.Attributes == (sys.Attributes{}) {
		return err
	}
	// An archive need not list the directories above its files, and may hold symlinks that lead out of the destination.
	root, seen := sys.Resolve(a.Dest), map[string]bool{}
	for _, name := range slices.Backward(members) {
		for name = filepath.Clean(name); filepath.IsLocal(name) && !seen[name]; name = filepath.Dir(name) {
			seen[name] = true
			if dir := filepath.Join(root, filepath.Dir(name)); sys.Resolve(dir) != dir && !strings.HasPrefix(sys.Resolve(dir), join(root, "")) {
				continue
			}
			change, err := setter.Apply(filepath.Join(root, name))
			if err != nil && !isMissing(err) {
				return err
			}
			if change.Any() {
				result["changed"] = true
			}
			if !strings.Contains(name, "/") {
				break
			}
		}
	}
	return nil
}
