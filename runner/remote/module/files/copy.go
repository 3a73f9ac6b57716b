package files

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

const (
	// maxDiffSize and binaryProbeSize decide, as under Ansible, which files --diff shows.
	maxDiffSize, binaryProbeSize = 104448, 8192
	// maxMD5Size bounds the files whose result has an md5sum: computing it would halve the speed of a large copy.
	maxMD5Size = 64 << 20
)

// Placement holds the arguments that say where and how a copy lands.
type Placement struct {
	Dest          string `arg:"dest,path"`
	Force         bool   `arg:"force" default:"true"`
	Follow        bool   `arg:"follow"`
	Backup        bool   `arg:"backup"`
	Validate      string `arg:"validate"`
	DirectoryMode any    `arg:"directory_mode"`
	sys.Attributes

	onValidated func(sys.Outcome)
}

type copyArguments struct {
	Placement
	// Source is a path on the host with remote_src; otherwise it only names the payload.
	Source      string `arg:"src"`
	Remote      bool   `arg:"remote_src"`
	LocalFollow bool   `arg:"local_follow"`
	// Name is the file's path below dest, should dest be a directory. Inline content has none.
	Name     string `arg:"name"`
	Checksum string `arg:"checksum"`
	Size     int    `arg:"size"`
}

func init() {
	module.Register(spec.Module{Name: "nozzle.internal.copy", Internal: true, CheckMode: true}, runCopy)
}

// content is what a file is to hold.
type content struct {
	// origin names it in results and diffs, and name is its path below a destination that is a directory.
	origin, name string
	size         int64
	// checksum is its SHA-1, so that it need not be opened if the file is up to date.
	checksum func() (string, error)
	open     func() (io.ReadCloser, error)
}

func known(checksum string) func() (string, error) {
	return func() (string, error) { return checksum, nil }
}

func contentOf(path string, size int64) (content, error) {
	sum, err := Checksum(path, "sha1")
	if err != nil {
		return content{}, fmt.Errorf("Source %s not readable: %s", path, cause(err))
	}
	return content{path, filepath.Base(path), size, known(sum), func() (io.ReadCloser, error) { return os.Open(path) }}, nil
}

func runCopy(ctx context.Context, c *module.Call, a *copyArguments) (module.Result, error) {
	if !a.Remote {
		checksum := known(a.Checksum)
		if a.Checksum == "" && c.PayloadChecksum != nil {
			if checksum = sync.OnceValues(c.PayloadChecksum); a.Force {
				// The controller hashes its file while this side hashes the old one, or takes in the new.
				go func() { _, _ = checksum() }()
			}
		}
		result, err := a.install(ctx, c, content{a.Source, a.Name, int64(a.Size), checksum, c.Payload})
		if err == nil && result["checksum"] == nil { // force is false
			result["dest"] = a.Dest
		}
		return result, err
	}
	source := c.ExpandPath(a.Source)
	info, err := os.Stat(source)
	switch {
	case err != nil:
		return nil, fmt.Errorf("Source %s not found", source)
	case a.Mode == "preserve":
		a.Mode = modeOf(info)
	}
	if info.IsDir() {
		return a.copyTree(ctx, c, source)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("source '%s' is not a file, so it cannot be copied", source)
	}
	desired, err := contentOf(source, info.Size())
	if err != nil {
		return nil, err
	}
	if sum, _ := desired.checksum(); a.Checksum != "" && a.Checksum != sum {
		return module.Result{"checksum": sum, "expected_checksum": a.Checksum}, errTransfer
	}
	result, err := a.install(ctx, c, desired)
	if err != nil {
		return result, err
	}
	directory := filepath.Dir(result["dest"].(string))
	if c.Check && result["changed"] == true && a.UnsafeWrites == nil && errors.Is(unix.Access(directory, unix.W_OK), os.ErrPermission) {
		return nil, fmt.Errorf("Destination %s not writable", directory)
	}
	if result["src"] = source; result["checksum"] == nil { // force is false
		result["msg"] = "file already exists"
	} else if result["md5sum"] == nil {
		result["md5sum"] = MD5(source)
	}
	return reshapeRemoteResult(ctx, c, result), nil
}

// reshapeRemoteResult adapts install's result, which has the keys of a copy from the controller, to a source on the host.
func reshapeRemoteResult(ctx context.Context, c *module.Call, result module.Result) module.Result {
	delete(result, "path")
	if !c.Diff || result["changed"] != true {
		delete(result, "diff")
	}
	return c.Describe(ctx, result, result["dest"].(string))
}

var errTransfer = errors.New("the file that arrived has the wrong checksum")

// install makes the destination hold the desired content, with the task's attributes.
func (p Placement) install(ctx context.Context, c *module.Call, desired content) (module.Result, error) {
	path, intoDirectory := p.Dest, strings.HasSuffix(p.Dest, "/")
	if intoDirectory || isDirectory(path) {
		if desired.name == "" {
			return nil, errors.New("can not use content with a dir as dest")
		}
		path = join(path, desired.name)
	}
	unresolvedPath := path
	if p.Follow {
		if state, _ := stateAt(path); state == "link" {
			path = sys.Resolve(path)
		}
	}
	defer module.Lock(sys.Resolve(path))()
	info, err := os.Lstat(path)
	switch {
	case err != nil && !isMissing(err):
		return nil, fmt.Errorf("Destination directory %s is not accessible", filepath.Dir(path))
	case err == nil && !p.Force:
		return module.Result{"dest": path, "src": desired.origin}, nil
	}
	result := module.Result{"dest": path, "diff": []any{}}
	if err == nil && info.Mode().IsRegular() && info.Size() == desired.size {
		held, _ := Checksum(path, "sha1") // an unreadable file may still be replaceable
		if result["checksum"], err = desired.checksum(); err != nil {
			return nil, err
		} else if result["checksum"] == held {
			change, err := p.Apply(ctx, c.Env, path, c.Check)
			before, after := map[string]any{"path": path}, map[string]any{"path": path}
			for key := range change.After {
				before[key], after[key] = change.Before[key], change.After[key]
			}
			if module.StateOf(info) == "hard" { // Ansible runs the file module with state=file here
				before["state"], after["state"] = "hard", "file"
			}
			result["path"], result["changed"] = path, change.Any()
			if reportsAttributeDiff(c) {
				result["diff"] = map[string]any{"before": before, "after": after}
			}
			return c.Describe(ctx, result, path), err
		}
	}
	if c.Diff {
		diff, err := desired.diff(unresolvedPath)
		if err != nil {
			return nil, err
		}
		result["diff"] = []any{diff}
	}
	if c.Check {
		result["checksum"], err = desired.checksum()
		result["changed"] = err == nil
		return result, err
	}
	if intoDirectory {
		if err := p.makeDirectory(ctx, c, filepath.Dir(path)); err != nil {
			return nil, err
		}
	}
	if err := p.write(ctx, c, path, desired, result); err != nil {
		if result["checksum"] == nil {
			result["checksum"], _ = desired.checksum()
		}
		return result, err
	}
	result["changed"], result["src"] = true, desired.origin
	return c.Describe(ctx, result, path), nil
}

// makeDirectory gives the directories that it creates the task's owner, and directory_mode.
func (p Placement) makeDirectory(ctx context.Context, c *module.Call, dir string) error {
	p.Mode, p.Flags = p.DirectoryMode, ""
	setter := p.Setter(ctx, c.Env, false)
	return makeDirectories(dir, func(made string) error {
		_, err := setter.Apply(made)
		return err
	})
}

func (p Placement) write(ctx context.Context, c *module.Call, path string, desired content, result module.Result) error {
	target := module.Target{Path: path, Attributes: p.Attributes, Backup: p.Backup, Validate: p.Validate, OnValidated: p.onValidated}
	backup, err := c.Write(ctx, target, func(file io.Writer) error {
		source, err := desired.open()
		if err != nil {
			return err
		}
		defer source.Close()
		sum, legacySum := sha1.New(), md5.New()
		sinks := []io.Writer{file, sum, legacySum}
		if desired.size > maxMD5Size {
			sinks = sinks[:2]
		}
		if _, err := io.Copy(io.MultiWriter(sinks...), source); err != nil {
			return err
		}
		if result["md5sum"] = nil; desired.size <= maxMD5Size {
			result["md5sum"] = hex.EncodeToString(legacySum.Sum(nil))
		}
		expected, err := desired.checksum()
		if result["checksum"] = hex.EncodeToString(sum.Sum(nil)); err == nil && result["checksum"] != expected {
			result["expected_checksum"] = expected
			return errTransfer
		}
		return err
	})
	if backup != "" {
		result["backup_file"] = backup
	}
	if refusal, ok := errors.AsType[*module.ValidationError](err); ok {
		result["exit_status"], result["stdout"], result["stderr"] = refusal.Status, refusal.Stdout, refusal.Stderr
		return errors.New("failed to validate")
	}
	return err
}

// diff compares the file at path with the content. A content that it reads stays in memory, as a payload opens once.
func (n *content) diff(path string) (map[string]any, error) {
	diff := map[string]any{}
	show := func(side, prefix, header, text string, size int64) {
		switch {
		case size > maxDiffSize:
			diff[prefix+"_larger"] = maxDiffSize
		case strings.Contains(text[:min(len(text), binaryProbeSize)], "\x00"):
			diff[prefix+"_binary"] = 1
		default:
			diff[side], diff[side+"_header"] = text, header
		}
	}
	diff["before"] = ""
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		old, _ := readStart(path, maxDiffSize)
		delete(diff, "before")
		show("before", "dst", path, old, info.Size())
	}
	var text []byte
	if n.size <= maxDiffSize {
		source, err := n.open()
		if err != nil {
			return nil, err
		}
		defer source.Close()
		if text, err = io.ReadAll(source); err != nil {
			return nil, err
		}
		n.open = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(text)), nil }
	}
	show("after", "src", cmp.Or(n.origin, path), string(text), n.size)
	return diff, nil
}

// MD5 is a result's md5sum for a file: nil if it is large or cannot be read.
func MD5(path string) any {
	if info, err := os.Stat(path); err == nil && info.Size() <= maxMD5Size {
		if sum, err := Checksum(path, "md5"); err == nil {
			return sum
		}
	}
	return nil
}
