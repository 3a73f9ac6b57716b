// Package transfer holds the controller's halves of the actions that move files to and from hosts.
//
// A file travels with its checksum in one call, and the host decides whether to read it, so a task is one round trip
// whether or not it changes anything. Nothing that a host answers decides where the controller writes, beyond a name
// below the task's destination.
package transfer

import (
	"bytes"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"nozzle/runner/action"
	"nozzle/runner/lookup"
	"nozzle/runner/pypath"
	"nozzle/runner/remote/module/files"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/vault"
	"nozzle/runner/wire"
)

// forward makes a call to an action's host half, with those of the task's arguments that it takes, and then overrides,
// as alternating names and values.
func forward(t *action.Task, half string, payload *wire.Payload, overrides ...any) wire.Call {
	args := value.NewDict(t.Args.Len() + len(overrides)/2)
	for _, argument := range spec.Find(half).Arguments() {
		for _, name := range append([]string{argument.Name}, argument.Aliases...) {
			if v := t.Args.Value(name); v != nil {
				args.Set(argument.Name, v)
			}
		}
	}
	args.Update(value.DictOf(overrides...))
	call := t.Call(half, args)
	call.Payload = payload
	return call
}

func only(call wire.Call) action.Remote { return action.Remote{Calls: []wire.Call{call}} }

// find looks for a file that a task names, in the roles' and the playbook's subdir.
func find(t *action.Task, subdir, name string) (string, error) {
	path, err := lookup.Find(t.Vars.SearchPath(), subdir, name)
	if err != nil {
		return "", fmt.Errorf("%w on the controller; for a file that is on the host, set remote_src", err)
	}
	return path, nil
}

// localFile is content on the controller, ready to be sent.
type localFile struct {
	payload *wire.Payload
	// checksum gives "" if the host is to ask the payload for it.
	checksum func() (string, error)
	mode     int
}

func inMemory(data []byte) localFile {
	return localFile{
		payload:  &wire.Payload{Size: int64(len(data)), Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }},
		checksum: func() (string, error) { return fmt.Sprintf("%x", sha1.Sum(data)), nil },
	}
}

func modeOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Mode & 0o7777) }

// openLocal leaves a file on disk until it is sent, unless it is a vault to decrypt: plain text is never written there.
func openLocal(t *action.Task, path string, decrypt bool) (localFile, error) {
	info, err := os.Stat(path)
	if err != nil {
		return localFile{}, err
	}
	if !info.Mode().IsRegular() {
		return localFile{}, fmt.Errorf("source '%s' is not a file, so it cannot be copied", path)
	}
	if decrypt && isVault(path) {
		plain, err := t.Vars.ReadFile(path)
		if errors.Is(err, vault.ErrNoPassword) {
			err = fmt.Errorf("A vault password or secret must be specified to decrypt %s", path)
		}
		file := inMemory(plain)
		file.mode = modeOf(info)
		return file, err
	}
	file := localFile{
		payload:  &wire.Payload{Size: info.Size(), Open: func() (io.ReadCloser, error) { return os.Open(path) }},
		checksum: func() (string, error) { return files.Checksum(path, "sha1") },
		mode:     modeOf(info),
	}
	if info.Size() < largeFile {
		return file, nil
	}
	version := fileVersion{path, info.Size(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ino}
	shared, _ := checksums.LoadOrStore(version, sync.OnceValues(file.checksum))
	file.checksum = shared.(func() (string, error))
	if t.Base.Async == 0 { // a detached job has no controller to ask
		file.payload.Checksum, file.checksum = file.checksum, func() (string, error) { return "", nil }
	}
	return file, nil
}

func isVault(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var start [64]byte
	n, _ := io.ReadFull(file, start[:])
	return vault.IsEncrypted(start[:n])
}

// largeFile is the size from which a file is hashed once for all hosts, and only when one asks.
const largeFile = 8 << 20

type fileVersion struct {
	path           string
	size, modified int64
	inode          uint64
}

// checksums holds a func() (string, error) for each fileVersion. A stale one cannot do harm by itself: the host checks
// what it receives against it.
var checksums sync.Map

// copyCall sends a file to the host's half of copy. origin names it in diffs; name is its path below a directory.
func copyCall(t *action.Task, file localFile, origin, name string, overrides ...any) (wire.Call, error) {
	checksum, err := file.checksum()
	if t.Args.Value("mode") == "preserve" {
		overrides = append(overrides, "mode", file.mode)
	}
	overrides = append([]any{"src", origin, "name", name, "checksum", checksum, "size", file.payload.Size, "remote_src", false}, overrides...)
	return forward(t, "nozzle.internal.copy", file.payload, overrides...), err
}

func failed(result *value.Dict) bool { return value.Truth(result.Value("failed")) }

// localPath anchors a path on the controller at the playbook's directory.
func localPath(t *action.Task, path string) string {
	dirs := t.Vars.SearchPath()
	if path = pypath.Expand(path); len(dirs) > 0 {
		path = pypath.Join(dirs[len(dirs)-1], path)
	}
	return path
}
