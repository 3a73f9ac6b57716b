// Package files holds the modules that read and change files, and the hosts' halves of the actions that move them.
//
// Content is only ever replaced through module.Call.Write, so no file is seen half-written, and trees are only removed
// through sys.RemoveTree.
package files

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"syscall"

	"nozzle/runner/compat"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
)

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// exists is false for a dangling symlink.
func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// stateAt is module.StateOf for a path, or "absent".
func stateAt(path string) (string, error) {
	info, err := os.Lstat(path)
	if isMissing(err) {
		return "absent", nil
	} else if err != nil {
		return "", err
	}
	return module.StateOf(info), nil
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// join is Python's os.path.join: it leaves ".." for the kernel, which knows about symlinks.
func join(dir, name string) string {
	switch {
	case strings.HasPrefix(name, "/") || dir == "":
		return name
	case strings.HasSuffix(dir, "/"):
		return dir + name
	}
	return dir + "/" + name
}

// cause is the system's own wording of an error, as in "Permission denied".
func cause(err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return strings.ToUpper(errno.Error()[:1]) + errno.Error()[1:]
	}
	return err.Error()
}

// NewHash returns the hash that an argument names, or nil.
func NewHash(algorithm string) hash.Hash {
	if build := map[string]func() hash.Hash{
		"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
	}[algorithm]; build != nil {
		return build()
	}
	return nil
}

// Checksum is a file's digest in hex.
func Checksum(path, algorithm string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	digest := NewHash(algorithm)
	_, err = io.Copy(digest, file)
	return hex.EncodeToString(digest.Sum(nil)), err
}

// recode converts text between encodings with the host's iconv, whose tables would double the agent's size.
func recode(ctx context.Context, c *module.Call, text, from, to string) (string, error) {
	spell := strings.NewReplacer("utf-8", "utf8", "utf_8", "utf8", "latin-1", "latin1", "latin_1", "latin1", "_", "-")
	from, to = spell.Replace(strings.ToLower(from)), spell.Replace(strings.ToLower(to))
	if from == to {
		return text, nil
	}
	iconv := c.Tool("iconv", "-f", from, "-t", to)
	iconv.Stdin = strings.NewReader(text)
	converted, err := iconv.Output(ctx)
	if _, refused := errors.AsType[*sys.ExitError](err); refused {
		iconv.Stdin = nil
		if _, err := iconv.Output(ctx); err != nil { // so the text is not to blame
			return "", fmt.Errorf("unknown encoding: %s", from)
		}
	}
	return converted, err
}

// reportsAttributeDiff reports whether a result's diff holds a path's attributes before and after.
func reportsAttributeDiff(c *module.Call) bool {
	return c.Diff || !c.Behaviour.Has(compat.RevisedResultKeys)
}

// withUniversalNewlines wraps rewrite so that it sees CRLF and CR as LF. Text that rewrite does not change keeps them.
func withUniversalNewlines(c *module.Call, rewrite rewriteFunc) rewriteFunc {
	if !c.Behaviour.Has(compat.UniversalNewlines) {
		return rewrite
	}
	return func(old string, exists bool) (string, error) {
		normalized := strings.ReplaceAll(strings.ReplaceAll(old, "\r\n", "\n"), "\r", "\n")
		text, err := rewrite(normalized, exists)
		if text == normalized {
			return old, err
		}
		return text, err
	}
}

// rewriteFunc returns a file's new content.
type rewriteFunc = func(old string, exists bool) (string, error)

// editArguments are those of the modules that edit part of a text file.
type editArguments struct {
	Path     string `arg:"path,required,path" alias:"dest,destfile,name"`
	Backup   bool   `arg:"backup"`
	Validate string `arg:"validate"`
	Encoding string `arg:"encoding" default:"utf-8"`
	sys.Attributes
}

// editText is module.Call.Edit for a file in a.Encoding: rewrite takes and returns UTF-8, and the diff is in UTF-8.
func (a *editArguments) editText(ctx context.Context, c *module.Call, target module.Target, rewrite rewriteFunc) (module.Edited, error) {
	var before, after string
	edited, err := c.Edit(ctx, target, func(encoded string, exists bool) (_ string, err error) {
		if before, err = recode(ctx, c, encoded, a.Encoding, "utf-8"); err != nil {
			return "", err
		}
		if after, err = rewrite(before, exists); err != nil || after == before {
			return encoded, err
		}
		return recode(ctx, c, after, "utf-8", a.Encoding)
	})
	if c.Diff {
		edited.Diff["before"], edited.Diff["after"] = before, after
	}
	return edited, err
}

func (a *editArguments) target() module.Target {
	return module.Target{Path: a.Path, Attributes: a.Attributes, Backup: a.Backup, Validate: a.Validate, MakeParents: true}
}

// Ansible's rc for a path that is a directory, and for one that is missing.
const rcDirectory, rcMissing = 256, 257

// check refuses a directory, and a missing file unless that is allowed. noun is the module's word for the latter.
func (a *editArguments) check(allowMissing bool, noun string) (module.Result, error) {
	info, err := os.Stat(a.Path)
	switch {
	case err == nil && info.IsDir():
		return module.Result{"rc": rcDirectory}, fmt.Errorf("Path %s is a directory !", a.Path)
	case isMissing(err) && !allowMissing:
		return module.Result{"rc": rcMissing}, fmt.Errorf("%s %s does not exist !", noun, a.Path)
	}
	return nil, nil
}

// editResult reports an edit. message describes the change of content, if there was one.
func editResult(path string, edited module.Edited, message string) module.Result {
	var said []string
	if edited.Content {
		said = append(said, message)
	}
	attributes := map[string]any{"before_header": path + " (file attributes)", "after_header": path + " (file attributes)"}
	if edited.Attributes.Any() {
		said = append(said, "ownership, perms or SE linux context changed")
		maps.Copy(attributes, map[string]any{"before": edited.Attributes.Before, "after": edited.Attributes.After})
	}
	result := module.Result{"changed": edited.Changed(), "msg": strings.Join(said, " and "), "diff": []any{edited.Diff, attributes}}
	if edited.Content && !exists(path) { // in check mode, with no attributes to compare
		result["diff"] = edited.Diff
	}
	if edited.Backup != "" {
		result["backup_file"] = edited.Backup
	}
	return result
}

// terminated ends text with a newline, unless it is empty.
func terminated(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

func withoutEnding(line string) string { return strings.TrimRight(line, "\r\n") }
