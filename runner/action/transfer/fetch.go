package transfer

import (
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/remote/module/files"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type fetchArguments struct {
	Source           any  `arg:"src"`
	Dest             any  `arg:"dest"`
	Flat             bool `arg:"flat"`
	FailOnMissing    bool `arg:"fail_on_missing" default:"true"`
	ValidateChecksum bool `arg:"validate_checksum" default:"true"`
}

func init() {
	action.Register(spec.Module{
		Name: "ansible.builtin.fetch", Summary: "Copy a file from the host to the controller.", CheckMode: true, IgnoresUnknown: true,
	}, action.Traits{}, runFetch)
}

func runFetch(ctx context.Context, t *action.Task, a *fetchArguments) (*value.Dict, error) {
	source, sourceIsText := a.Source.(string)
	root, destIsText := a.Dest.(string)
	switch {
	case t.Check:
		return value.DictOf("changed", false, "skipped", true, "msg", "check mode is not (yet) supported by fetch"), nil
	case !value.Truth(a.Source) || !value.Truth(a.Dest):
		return nil, errors.New("src and dest are required")
	case !sourceIsText:
		return nil, errors.New("Invalid type supplied for source: src must be a string")
	case !destIsText:
		return nil, errors.New("dest must be a string")
	}
	if strings.HasPrefix(source, "~") && !a.Flat { // the copy's path has the home directory spelled out
		found, err := t.Send(ctx, t.Call("ansible.builtin.stat", value.DictOf("path", source, "get_checksum", false, "get_mime", false)))
		if err != nil {
			return nil, err
		}
		source = cmp.Or(value.Field[string](value.Field[*value.Dict](found, "stat"), "path"), source)
	}
	dest, err := fetchDestination(localPath(t, root), t.Host, source, a.Flat)
	if err != nil {
		return nil, err
	}
	known, _ := files.Checksum(dest, "sha1")
	arrival := &arrival{ctx: ctx, path: dest, sum: sha1.New()}
	defer arrival.discard()
	call := t.Call("nozzle.internal.fetch", value.DictOf("src", source, "known", known))
	call.Output = arrival
	reply, err := t.Send(ctx, call)
	if err = cmp.Or(arrival.err, err); err != nil {
		return nil, err
	}
	result := value.DictOf("changed", false, "file", source)
	if message := value.Str(reply.Value("msg")); failed(reply) {
		if a.FailOnMissing || !reply.Has("unavailable") {
			return result, errors.New(message)
		}
		result.Set("msg", message+", ignored")
		return result, nil
	}
	checksum := known
	if result.Set("dest", dest); reply.Has("crc32") {
		checksum = hex.EncodeToString(arrival.sum.Sum(nil))
		if result.Update(value.DictOf("remote_checksum", nil, "remote_md5sum", nil)); reply.Value("crc32") == int(arrival.crc) {
			result.Set("remote_checksum", checksum)
		} else if a.ValidateChecksum {
			return result, errors.New("checksum mismatch")
		}
		if err := arrival.commit(); err != nil {
			return result, err
		}
	}
	result.Update(value.DictOf("changed", checksum != known, "checksum", checksum, "md5sum", files.MD5(dest)))
	return result, nil
}

// fetchDestination is always root or a path below it, whatever the host's name and the source hold.
func fetchDestination(root, host, source string, flat bool) (string, error) {
	isDirectory := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	}
	dest := filepath.Clean(root)
	switch source = filepath.Clean("/" + source); {
	case !flat:
		dest = filepath.Join(root, filepath.Clean("/"+host), source)
	case strings.HasSuffix(root, "/"):
		dest = filepath.Join(root, filepath.Base(source))
	case isDirectory(root):
		return "", errors.New("dest is an existing directory: end it with / to put the file inside")
	}
	if flat && isDirectory(dest) {
		return "", fmt.Errorf("calculated dest '%s' is an existing directory: choose another dest", dest)
	}
	return dest, nil
}

// arrival takes in a fetched file. It makes nothing on disk until there is something to keep.
type arrival struct {
	ctx   context.Context
	path  string
	sum   hash.Hash
	crc   uint32
	draft *sys.Draft
	err   error
}

func (a *arrival) Write(p []byte) (n int, _ error) {
	if a.draft == nil && a.err == nil {
		if a.err = os.MkdirAll(filepath.Dir(a.path), 0o777); a.err == nil {
			a.draft, a.err = sys.NewDraft(a.ctx, nil, sys.Resolve(a.path), sys.Attributes{})
		}
	}
	if a.err == nil {
		a.sum.Write(p)
		a.crc = crc32.Update(a.crc, crc32.IEEETable, p)
		n, a.err = a.draft.Write(p)
	}
	return n, a.err
}

func (a *arrival) commit() error {
	if _, err := a.Write(nil); err != nil {
		return err
	}
	if err := a.draft.Seal(); err != nil {
		return err
	}
	return a.draft.Commit()
}

func (a *arrival) discard() {
	if a.draft != nil {
		a.draft.Discard()
	}
}
