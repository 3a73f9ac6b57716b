package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

type mountArgs struct {
	// Path and Src are not flagged as paths: "none", "swap" and "tmpfs" are words, and must not be anchored.
	Path      string `arg:"path,required" alias:"name"`
	Src       string `arg:"src"`
	FSType    string `arg:"fstype"`
	Opts      string `arg:"opts" secret_if:"opts_no_log"`
	OptsNoLog bool   `arg:"opts_no_log"`
	Dump      string `arg:"dump" default:"0"`
	PassNo    string `arg:"passno" default:"0"`
	State     string `arg:"state,required" choices:"absent,absent_from_fstab,mounted,present,unmounted,remounted,ephemeral"`
	Fstab     string `arg:"fstab,path"`
	Boot      bool   `arg:"boot" default:"true"`
	Backup    bool   `arg:"backup"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.posix.mount", Summary: "Mount or unmount a file system, and keep its line in fstab.", CheckMode: true}, mount)
}

// mountTask works through mount(8) and umount(8): a child that hangs on a dead server can be abandoned, and we cannot.
type mountTask struct {
	*mountArgs
	call   *module.Call
	edited module.Edited
}

func mount(ctx context.Context, c *module.Call, args *mountArgs) (module.Result, error) {
	args.Path, args.Src = c.Env.ExpandPath(args.Path), c.Env.ExpandPath(args.Src)
	args.Fstab = cmp.Or(args.Fstab, "/etc/fstab") // not a declared default, since null selects it under every version
	if args.Path == "" {
		return nil, errors.New("path is empty")
	}
	if slices.Contains([]string{"mounted", "present", "ephemeral"}, args.State) && (args.Src == "" || args.FSType == "") {
		missing := slices.Concat(flagIf(args.Src == "", "src"), flagIf(args.FSType == "", "fstype"))
		return nil, fmt.Errorf("state=%s needs %s", args.State, strings.Join(missing, ", "))
	}
	secret := args.Opts
	args.Opts = cmp.Or(args.Opts, "defaults")
	if !args.Boot && args.State != "ephemeral" && !slices.Contains(strings.Split(args.Opts, ","), "noauto") {
		args.Opts += ",noauto"
	}
	t := &mountTask{mountArgs: args, call: c}
	changed, err := t.converge(ctx)
	hide := args.OptsNoLog && secret != ""
	if err != nil {
		if hide {
			err = errors.New(strings.ReplaceAll(err.Error(), secret, "********"))
		}
		return nil, err
	}
	result := module.Result{
		"changed": changed, "name": args.Path, "opts": choose(hide, "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER", args.Opts),
		"dump": args.Dump, "passno": args.PassNo, "fstab": args.Fstab, "boot": choose(args.Boot, "yes", "no"), "backup_file": t.edited.Backup,
	}
	for key, given := range map[string]string{"src": args.Src, "fstype": args.FSType} {
		if given != "" {
			result[key] = given
		}
	}
	return result, nil // with no diff, since other lines of fstab may hold passwords
}

func (t *mountTask) converge(ctx context.Context) (changed bool, err error) {
	current, err := mountAt(t.Path)
	if err != nil {
		return false, err
	}
	switch t.State {
	case "unmounted":
		if current == nil {
			return false, nil
		}
		return true, t.unmount(ctx)
	case "remounted":
		return true, t.remount(ctx)
	case "ephemeral":
		if current == nil {
			return true, t.mount(ctx)
		}
		if current.Source != t.Src && !sameFile(t.Src, t.Path) && current.Source != sys.Resolve(t.Src) {
			return false, fmt.Errorf("the ephemeral mount point already has another source mounted: %s", current.Source)
		}
		return true, t.remount(ctx)
	case "absent", "absent_from_fstab":
		return t.remove(ctx, current != nil)
	}
	var before string
	err = t.editFstab(ctx, func(old string) (string, error) {
		before = old
		return t.entry().setIn(old), nil
	})
	switch {
	case err != nil || t.State == "present" || current != nil && !t.edited.Content:
		return t.edited.Content, err
	case current != nil:
		err = t.remount(ctx)
	default:
		err = t.mount(ctx)
	}
	if err != nil && t.edited.Content { // a line that does not mount could stop the next boot
		written := t.entry().setIn(before)
		err = errors.Join(err, t.editFstab(context.WithoutCancel(ctx), func(now string) (string, error) {
			return choose(now == written, before, t.entry().removeFrom(now)), nil
		}))
	}
	return true, err
}

func (t *mountTask) entry() fstabEntry {
	return fstabEntry{t.Src, t.Path, t.FSType, t.Opts, t.Dump, t.PassNo}
}

func (t *mountTask) editFstab(ctx context.Context, rewrite func(string) (string, error)) (err error) {
	target := module.Target{Path: t.Fstab, Backup: t.Backup && !t.edited.Content, MakeParents: true}
	t.edited, err = t.call.Edit(ctx, target, func(old string, _ bool) (string, error) { return rewrite(old) })
	return err
}

// remove unmounts before it edits fstab, so that a second try after a failure still finds work to do.
func (t *mountTask) remove(ctx context.Context, mounted bool) (bool, error) {
	listed := joinLines(fileLines(t.Fstab))
	if mounted && t.State == "absent" && t.entry().removeFrom(listed) != listed {
		if err := t.unmount(ctx); err != nil {
			return false, err
		}
	}
	err := t.editFstab(ctx, func(old string) (string, error) { return t.entry().removeFrom(old), nil })
	if err != nil || !t.edited.Content || t.State != "absent" || t.call.Check || !filepath.IsAbs(t.Path) {
		return t.edited.Content, err
	}
	if info, err := os.Lstat(t.Path); err == nil && info.IsDir() {
		if err := os.Remove(t.Path); err != nil {
			return true, fmt.Errorf("Error rmdir %s: %w", t.Path, errors.Unwrap(err))
		}
	}
	return true, nil
}

func (t *mountTask) run(ctx context.Context, doing string, argv ...string) error {
	if t.call.Check {
		return nil
	}
	outcome, err := t.call.Tool(argv...).Run(ctx)
	if err == nil && outcome.Status != 0 {
		return fmt.Errorf("Error %s %s: %s%s", doing, t.Path, outcome.Stdout, outcome.Stderr)
	}
	return err
}

func (t *mountTask) unmount(ctx context.Context) error {
	return t.run(ctx, "unmounting", "umount", "--", t.Path)
}

// mount makes the mount point if need be, and takes it away again if the mount fails.
func (t *mountTask) mount(ctx context.Context) error {
	if t.call.Check {
		return nil
	}
	var made []string
	for dir := filepath.Clean(t.Path); !exists(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		made = append(made, dir)
	}
	if made != nil {
		if err := os.MkdirAll(t.Path, 0o777); err != nil {
			return fmt.Errorf("Error making dir %s: %w", t.Path, err)
		}
	}
	argv := []string{"mount", "-T", t.Fstab, "--", t.Path}
	if t.State == "ephemeral" {
		argv = []string{"mount", "-t", t.FSType, "-o", t.Opts, "--", t.Src, t.Path}
	}
	err := t.run(ctx, "mounting", argv...)
	if err != nil && ctx.Err() == nil {
		for _, dir := range made {
			_ = os.Remove(dir) // the mount's error is the one to report
		}
	}
	return err
}

// remount falls back to unmounting and mounting only where that cannot lose the options asked for.
func (t *mountTask) remount(ctx context.Context) error {
	ownOptions := t.State != "mounted" && t.Opts != "defaults"
	err := t.run(ctx, "remounting", slices.Concat([]string{"mount", "-o", "remount" + choose(ownOptions, ","+t.Opts, "")},
		flagIf(t.State != "ephemeral" && exists(t.Fstab), "-T", t.Fstab), []string{"--", t.Path})...)
	if err == nil || t.State == "remounted" && (ownOptions || !t.entry().listedIn(fileLines(t.Fstab))) {
		return err
	}
	if err := t.unmount(ctx); err != nil {
		return err
	}
	return t.mount(ctx)
}

// mountAt finds the topmost mount at a path. It follows symlinks only if it must, since that touches the file system.
func mountAt(path string) (*sys.Mount, error) {
	if !filepath.IsAbs(path) {
		return nil, nil
	}
	mounts, err := sys.Mounts()
	for _, spell := range []func(string) string{filepath.Clean, sys.Resolve} {
		point := spell(path)
		for _, m := range slices.Backward(mounts) {
			if m.Mountpoint == point {
				return m, nil
			}
		}
	}
	return nil, err
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
