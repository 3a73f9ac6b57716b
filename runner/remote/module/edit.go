package module

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
)

// Target is a file that a module writes, and the task's wishes for it.
type Target struct {
	Path       string
	Attributes sys.Attributes
	// Backup keeps a dated copy of the old content.
	Backup bool
	// Validate is a command with %s for the new content's path; the file is replaced only if it succeeds.
	Validate string
	// OnValidated, if not nil, receives the outcome of a Validate command that succeeded.
	OnValidated func(sys.Outcome)
	// MakeParents creates missing directories above the file.
	MakeParents bool
	// MakeEmpty has Edit create a missing file even if it is to hold nothing.
	MakeEmpty bool
	// ReplaceLink has Edit put the new content in a symlink's place, not in the file that it leads to.
	// The new file has the mode and owner of that file.
	ReplaceLink bool

	// linkPath is Path before Edit resolved it. The backup goes beside it.
	linkPath string
}

// Edited is what Edit did, or in check mode would do.
type Edited struct {
	// Content says that the content changed.
	Content    bool
	Attributes sys.Change
	// Backup is the copy's path, or "".
	Backup string
	// Diff is the result's "diff"; it holds the content only under --diff.
	Diff map[string]any
}

// Changed reports whether content or attributes changed.
func (e Edited) Changed() bool { return e.Content || e.Attributes.Any() }

// Edit rewrites a file, or the file that a symlink leads to, with what rewrite makes of its content. It honours check
// mode, and no other edit of that file runs meanwhile. A missing file reads as "", and is made only if rewrite returns
// something else.
func (c *Call) Edit(ctx context.Context, target Target, rewrite func(old string, exists bool) (string, error)) (edited Edited, err error) {
	header := target.Path + " (content)"
	edited.Diff = map[string]any{"before": "", "after": "", "before_header": header, "after_header": header}
	path := sys.Resolve(target.Path)
	defer Lock(path)()
	old, err := readText(path)
	exists := err == nil
	if !exists && !errors.Is(err, fs.ErrNotExist) {
		return edited, err
	}
	text, err := rewrite(old, exists)
	if err != nil {
		return edited, err
	}
	if c.Diff {
		edited.Diff["before"], edited.Diff["after"] = old, text
	}
	differs := text != old || !exists && target.MakeEmpty
	if !target.ReplaceLink {
		target.linkPath, target.Path = target.Path, path
	}
	if exists {
		// After a write there would be nothing left to tell.
		if edited.Attributes, err = target.Attributes.Apply(ctx, c.Env, target.Path, c.Check || differs); err != nil {
			return edited, err
		}
	}
	if differs && !c.Check {
		edited.Backup, err = c.Write(ctx, target, func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return err
		})
		if !exists {
			edited.Attributes = target.Attributes.CompareWithDefaults(target.Path)
		}
	}
	edited.Content = differs && err == nil
	return edited, err
}

// readText does not wait on a pipe or read a device without end. The null device is an empty file.
func readText(path string) (string, error) {
	if path == os.DevNull {
		return "", nil
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("Path %s is not a regular file", path)
	}
	var text strings.Builder
	text.Grow(int(info.Size()))
	_, err = io.Copy(&text, file)
	return text.String(), err
}

// Write replaces the target with what fill writes, atomically, and returns the backup's path if one was made. An error
// from fill leaves the file alone. Check mode and Lock are the caller's business.
func (c *Call) Write(ctx context.Context, target Target, fill func(io.Writer) error) (backup string, err error) {
	if target.MakeParents {
		if err := os.MkdirAll(filepath.Dir(target.Path), 0o777); err != nil {
			return "", fmt.Errorf("Error creating %s: %w", filepath.Dir(target.Path), err)
		}
	}
	draft, err := sys.NewDraft(ctx, c.Env, target.Path, target.Attributes)
	if err != nil {
		return "", err
	}
	defer draft.Discard()
	if err := fill(draft.File); err != nil {
		return "", err
	}
	modelPath := target.Path
	if target.ReplaceLink {
		modelPath = sys.Resolve(target.Path)
	}
	if err := draft.SealAs(modelPath); err != nil {
		return "", err
	}
	if err := c.validate(ctx, target, draft.Name()); err != nil {
		return "", err
	}
	if target.Backup {
		if backup, err = c.Backup(ctx, cmp.Or(target.linkPath, target.Path)); err != nil {
			return "", err
		}
	}
	return backup, draft.Commit()
}

// ValidationError is a validate command's refusal of new content.
type ValidationError struct{ sys.Outcome }

func (e *ValidationError) Error() string {
	return fmt.Sprintf("failed to validate: rc:%d error:%s", e.Status, e.Stderr)
}

func (c *Call) validate(ctx context.Context, target Target, path string) error {
	command := target.Validate
	if command == "" {
		return nil
	}
	if !strings.Contains(command, "%s") {
		return fmt.Errorf("validate must contain %%s: %s", command)
	}
	argv, err := shellwords.Split(command)
	if err != nil {
		return fmt.Errorf("validate: %w", err)
	}
	for i, word := range argv {
		shown := path
		if strings.ContainsAny(word, " \t\n") { // a script, as in sh -c 'check %s'
			shown = shellwords.Quote(path)
		}
		argv[i] = strings.NewReplacer("%%", "%", "%s", shown).Replace(c.Env.ExpandPath(word))
	}
	outcome, err := sys.Command{Argv: argv, Env: c.Env, Dir: c.Dir}.Run(ctx)
	if err == nil && outcome.Status != 0 {
		return &ValidationError{outcome}
	}
	if err == nil && target.OnValidated != nil {
		target.OnValidated(outcome)
	}
	return err
}

// Backup copies a file to a dated name beside it, with its owner, mode, time, ACL and SELinux context. It returns ""
// if there is no file.
func (c *Call) Backup(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	// Ansible's name holds its module's process id. One process makes all of ours, so count on to a free one.
	var backup string
	for id := os.Getpid(); err == nil; id++ {
		backup = fmt.Sprintf("%s.%d.%s~", path, id, time.Now().Format("2006-01-02@15:04:05"))
		_, err = os.Lstat(backup)
	}
	if err := c.writeBackup(ctx, backup, file); err != nil {
		return "", fmt.Errorf("Could not make backup of %s to %s: %w", path, backup, err)
	}
	return backup, os.Chtimes(backup, time.Time{}, info.ModTime())
}

func (c *Call) writeBackup(ctx context.Context, backupPath string, original *os.File) error {
	draft, err := sys.NewDraft(ctx, c.Env, backupPath, sys.Attributes{})
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := io.Copy(draft.File, original); err != nil {
		return err
	}
	if err := draft.SealAs(sys.Resolve(original.Name())); err != nil {
		return err
	}
	return draft.Commit()
}

// pathLocks holds a *sync.Mutex for each path that has been written.
var pathLocks sync.Map

// Lock keeps other requests from editing a resolved path until unlock is called.
func Lock(path string) (unlock func()) {
	entry, _ := pathLocks.LoadOrStore(path, new(sync.Mutex))
	mutex := entry.(*sync.Mutex)
	mutex.Lock()
	return mutex.Unlock
}
