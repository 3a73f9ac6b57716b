package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

type archiveArgs struct {
	Paths             []string `arg:"path,required,path"`
	Dest              string   `arg:"dest,path"`
	Format            string   `arg:"format" choices:"bz2,gz,tar,xz,zip" default:"gz"`
	ExcludePaths      []string `arg:"exclude_path,path"`
	ExclusionPatterns []string `arg:"exclusion_patterns"`
	ForceArchive      bool     `arg:"force_archive"`
	Remove            bool     `arg:"remove"`
	sys.Attributes
}

func init() {
	module.Register(spec.Module{
		Name: "community.general.archive", Summary: "Archive or compress files on the host.", CheckMode: true,
	}, runArchive)
}

// archivePlan is what an archive task reads.
type archivePlan struct {
	// sources and missingSources are the expanded paths that are not excluded.
	sources, missingSources []string
	// root is the prefix, with its final slash, that the names of members omit.
	root string
	// isContainer is false if a single file is only compressed.
	isContainer bool
	members     []string
}

func runArchive(ctx context.Context, c *module.Call, a *archiveArgs) (module.Result, error) {
	paths, excludedPaths := expandGlobs(a.Paths), expandGlobs(a.ExcludePaths)
	plan, err := a.buildPlan(slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return slices.Contains(excludedPaths, path) }))
	if err != nil {
		return nil, err
	}
	result := module.Result{
		"dest": a.Dest, "dest_state": plan.getDestState(a.Dest), "arcroot": plan.root, "archived": plan.members,
		"missing": plan.missingSources, "expanded_paths": paths, "expanded_exclude_paths": excludedPaths,
	}
	changed := a.Remove && len(plan.sources) > 0
	if len(plan.sources) > 0 {
		written, err := a.updateDest(ctx, c, plan)
		if err != nil {
			return nil, fmt.Errorf("cannot write the %s archive %s: %w", a.Format, a.Dest, err)
		}
		changed = changed || written
	}
	if exists(a.Dest) {
		change, err := a.Apply(ctx, c.Env, a.Dest, c.Check)
		if err != nil {
			return nil, err
		}
		changed = changed || change.Any()
	}
	result["changed"] = changed
	if a.Remove && !c.Check {
		for _, source := range plan.sources {
			err = errors.Join(err, sys.RemoveTree(ctx, source))
		}
	}
	return c.Describe(ctx, result, a.Dest), err
}

// expandGlobs replaces each pattern with its matches. A path without wildcards is kept even if it does not exist.
func expandGlobs(patterns []string) (paths []string) {
	for _, pattern := range patterns {
		matches, err := filepath.Glob(pattern)
		if !pyregex.IsGlob(pattern) || err != nil || exists(pattern) {
			paths = append(paths, pattern)
			continue
		}
		paths = append(paths, slices.DeleteFunc(matches, func(path string) bool { // as in a shell, * does not match a leading dot
			return strings.HasPrefix(filepath.Base(path), ".") && !strings.HasPrefix(filepath.Base(pattern), ".")
		})...)
	}
	return paths
}

// buildPlan also sets the default of Dest.
func (a *archiveArgs) buildPlan(paths []string) (*archivePlan, error) {
	if len(paths) == 0 {
		return nil, errors.New("Error, no source paths were found")
	}
	hasSeveralFiles := len(paths) > 1 || isDirectory(paths[0]) || a.ForceArchive || slices.ContainsFunc(a.Paths, pyregex.IsGlob)
	plan := &archivePlan{root: findCommonDirectory(paths), isContainer: hasSeveralFiles || a.Format == "tar" || a.Format == "zip"}
	switch {
	case a.Dest == "" && hasSeveralFiles:
		return nil, errors.New(`Error, must specify "dest" when archiving multiple files or trees`)
	case a.Dest == "":
		a.Dest = paths[0] + "." + a.Format
	}
	if a.Remove && len(a.ExclusionPatterns) > 0 {
		return nil, errors.New("remove with exclusion_patterns is not supported: it would delete files that are not in the archive")
	}
	isExcluded, err := globs(a.ExclusionPatterns)
	if err != nil {
		return nil, err
	}
	for _, source := range paths {
		if _, err := os.Lstat(source); isMissing(err) {
			plan.missingSources = append(plan.missingSources, source)
			continue
		}
		if a.Remove {
			if err := checkRemovableSource(source, a.Dest); err != nil {
				return nil, err
			}
		}
		plan.sources = append(plan.sources, source)
		err := filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && (path != source || !entry.IsDir()) && path != a.Dest && entry.Type() != fs.ModeSocket && !isExcluded(path) {
				plan.members = append(plan.members, path)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return plan, nil
}

func checkRemovableSource(source, dest string) error {
	if strings.HasPrefix(sys.Resolve(dest)+"/", filepath.Clean(sys.Resolve(source))+"/") {
		return fmt.Errorf("Error, created archive can not be contained in source paths when remove=true: %s", source)
	}
	return sys.RefuseSystemDirectory(source)
}

// findCommonDirectory returns the longest prefix of all paths that ends in a slash.
func findCommonDirectory(paths []string) string {
	directory, _ := filepath.Split(paths[0])
	for _, path := range paths {
		for !strings.HasPrefix(path, directory) {
			directory, _ = filepath.Split(strings.TrimSuffix(directory, "/"))
		}
	}
	return directory
}

func (plan *archivePlan) getDestState(dest string) string {
	switch {
	case len(plan.sources) == 0 && !exists(dest):
		return "absent"
	case len(plan.sources) > 0 && len(plan.missingSources) > 0:
		return "incomplete"
	case plan.isContainer || len(plan.sources) == 0 && (strings.Contains(filepath.Base(dest), ".tar") || strings.HasSuffix(dest, ".tgz")):
		return "archive"
	}
	return "compress"
}

// updateDest replaces Dest if its content differs from a new archive. The encoding is deterministic, so equal sources give equal bytes.
func (a *archiveArgs) updateDest(ctx context.Context, c *module.Call, plan *archivePlan) (changed bool, err error) {
	directory, err := os.MkdirTemp(c.Env.Get("TMPDIR"), "nozzle-")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(directory)
	path, err := plan.createArchive(ctx, c, a.Format, directory)
	if err != nil {
		return false, err
	}
	newChecksum, err := Checksum(path, "sha256")
	oldChecksum, _ := Checksum(a.Dest, "sha256") // a missing or unreadable Dest is replaced
	if changed = newChecksum != oldChecksum; !changed || c.Check || err != nil {
		return changed, err
	}
	_, err = c.Write(ctx, module.Target{Path: a.Dest, Attributes: a.Attributes}, func(w io.Writer) error { return copyFileContent(w, path) })
	return true, err
}
