package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"nozzle/runner/compat"
	"nozzle/runner/remote/sys"
)

func (t *fileTask) symlink() error {
	current, _ := os.Readlink(t.Path)
	if t.Source == "" && t.Follow && exists(t.Path) {
		t.Source = current
	}
	t.result["src"] = nilIfEmpty(t.Source)
	dir, _ := filepath.Split(t.Path)
	switch target := join(dir, t.Source); {
	case t.Source != "" && !t.Force && !exists(target):
		return fmt.Errorf("the link's target %s does not exist: set force=true to link to it anyway", target)
	case t.found != "link" && t.found != "absent" && !t.Force:
		return fmt.Errorf("refusing to convert from %s to symlink at %s: set force=true to replace it", t.found, t.Path)
	case t.Source == "" && t.found != "link":
		return errors.New("src is required to make a symlink")
	}
	if t.Source != "" && t.Source != current {
		if t.found == "link" {
			t.before["src"], t.after["src"] = current, t.Source
		}
		if err := t.relink(os.Symlink); err != nil || t.call.Check {
			return err
		}
	}
	if t.Follow && !exists(t.Path) {
		t.call.Warnf("the symlink's target does not exist, so its attributes were not set: set follow=false to mean the link itself")
		return nil
	}
	return t.adjust(t.followed())
}

func nilIfEmpty(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func (t *fileTask) hardLink() error {
	t.result["src"] = nilIfEmpty(t.Source)
	if t.Source == "" {
		if t.found != "hard" {
			return errors.New("src is required for creating new hardlinks")
		}
		return t.adjust(t.Path)
	}
	t.Source = t.call.ExpandPath(t.Source)
	if t.Follow && t.call.Behaviour.Has(compat.FollowedHardLinks) {
		t.Source = sys.Resolve(t.Source)
	}
	source, err := os.Stat(t.Source)
	if err != nil {
		return errors.New("src does not exist")
	}
	current, err := os.Lstat(t.Path)
	switch {
	case err == nil && os.SameFile(source, current):
		return t.adjust(t.Path)
	case t.found == "link" && t.Force:
		t.before["src"], _ = os.Readlink(t.Path)
		t.after["src"] = t.result["src"]
	case t.found == "absent" || t.Force:
	case t.found == "hard":
		return errors.New("dest is already a hard link to another file: set force=true to replace it")
	default:
		return fmt.Errorf("Cannot link, %s exists at destination", t.found)
	}
	if err := t.relink(os.Link); err != nil || t.call.Check {
		return err
	}
	return t.adjust(t.Path)
}

func (t *fileTask) relink(link func(source, path string) error) error {
	if entries, _ := os.ReadDir(t.Path); t.found == "directory" && len(entries) > 0 {
		return fmt.Errorf("directory %s is not empty, so it is not replaced by a link", t.Path)
	}
	if t.changed = true; t.call.Check {
		return nil
	}
	return placeLink(link, t.Source, t.Path)
}

// placeLink makes a link at path. It replaces a file or link in one step, and a directory only if that is empty.
func placeLink(link func(source, path string) error, source, path string) error {
	// Under its final name, a new link gets the SELinux context that the policy's name-based transitions give.
	if link(source, path) == nil {
		return nil
	}
	dir, _ := filepath.Split(path)
	draft := dir + ".nozzle-" + rand.Text()
	if err := link(source, draft); err != nil {
		return fmt.Errorf("Error while linking: %s: %s", path, cause(err))
	}
	defer os.Remove(draft)
	state, err := stateAt(path)
	if state == "directory" {
		err = os.Remove(path)
	}
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return fmt.Errorf("Error while replacing: %s: %s", path, cause(err))
	}
	return nil
}
