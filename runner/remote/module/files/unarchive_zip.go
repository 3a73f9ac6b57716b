package files

import (
	"archive/zip"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
)

// zipArchive needs no unzip on the host.
type zipArchive struct {
	*Extraction
	call   *module.Call
	reader *zip.ReadCloser
	chosen []zipMember
}

type zipMember struct {
	*zip.File
	name string
}

// globs compiles shell patterns into one test.
func globs(patterns []string) (func(string) bool, error) {
	return anyPattern(patterns, pyregex.Glob)
}

func anyPattern(patterns []string, compile func(string) (*pyregex.Regexp, error)) (func(string) bool, error) {
	compiled := make([]*pyregex.Regexp, len(patterns))
	for i, pattern := range patterns {
		var err error
		if compiled[i], err = compile(pattern); err != nil {
			return nil, err
		}
	}
	return func(name string) bool {
		return slices.ContainsFunc(compiled, func(re *pyregex.Regexp) bool {
			match, _ := re.Match(name) // a file's name is too short to run into the engine's limit
			return match != nil
		})
	}, nil
}

func (z *zipArchive) members(context.Context) (names []string, err error) {
	for _, option := range z.ExtraOptions {
		if option != "-j" && option != "-o" && option != "-q" {
			return nil, fmt.Errorf("extra_opts: %s is not supported for zip files; -j, -o and -q are", option)
		}
	}
	included, err := globs(z.Include)
	if err != nil {
		return nil, err
	}
	excluded, err := globs(z.Exclude)
	if err != nil {
		return nil, err
	}
	flatten := slices.Contains(z.ExtraOptions, "-j")
	for _, file := range z.reader.File {
		name := strings.TrimLeft(file.Name, "/")
		if name == "" || z.Include != nil && !included(file.Name) || excluded(file.Name) || flatten && file.Mode().IsDir() {
			continue
		}
		if flatten {
			name = path.Base(name)
		}
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%s holds %q, which would land outside %s", z.Source, file.Name, z.Dest)
		}
		z.chosen, names = append(z.chosen, zipMember{file, name}), append(names, name)
	}
	if z.Include != nil && names == nil {
		return nil, fmt.Errorf("nothing in %s matches include", z.Source)
	}
	return names, nil
}

// permissions come from the archive if it was made on Unix. Set-id bits are dropped, as unzip does.
func (m zipMember) permissions() int {
	const madeOnUnix = 3
	if mode := m.Mode().Perm(); m.CreatorVersion>>8 == madeOnUnix && mode != 0 {
		return int(mode)
	}
	return 0o666 &^ int(sys.Umask())
}

// current reports whether a member is in place, or is to be left alone.
func (z *zipArchive) current(m zipMember) bool {
	dest := join(z.Dest, m.name)
	info, err := os.Lstat(dest)
	switch {
	case err != nil || info.Mode().Type() != m.Mode().Type():
		return false
	case info.IsDir() || z.KeepNewer && info.ModTime().After(m.Modified):
		return true
	case info.Mode().Type() == fs.ModeSymlink:
		target, _ := os.Readlink(dest)
		return crc32.ChecksumIEEE([]byte(target)) == m.CRC32
	case uint64(info.Size()) != m.UncompressedSize64 || z.Mode == nil && modeOf(info) != m.permissions():
		return false
	}
	file, err := os.Open(dest)
	if err != nil {
		return false
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, file)
	return err == nil && sum.Sum32() == m.CRC32
}

func (z *zipArchive) extracted(context.Context) (bool, error) {
	return !slices.ContainsFunc(z.chosen, func(m zipMember) bool { return !z.current(m) }), nil
}

func (z *zipArchive) extract(ctx context.Context) (map[string]any, error) {
	if err := z.extractMembers(ctx); err != nil {
		return nil, err
	}
	return map[string]any{"cmd": []string{}, "rc": 0, "out": "", "err": ""}, nil
}

func (z *zipArchive) extractMembers(ctx context.Context) error {
	// The root refuses a path that a symlink leads out of it.
	root, err := os.OpenRoot(z.Dest)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, m := range z.chosen {
		if err = root.MkdirAll(path.Dir(path.Clean(m.name)), 0o777); err == nil && !z.current(m) {
			err = z.extractMember(ctx, m)
		}
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("failed to unpack %s to %s: %s: %w", z.Source, z.Dest, m.name, err)
		}
	}
	return nil
}

func (z *zipArchive) extractMember(ctx context.Context, m zipMember) error {
	content, err := m.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	dest := filepath.Join(z.Dest, m.name)
	switch m.Mode().Type() {
	case fs.ModeDir:
		return os.MkdirAll(dest, m.Mode().Perm()|0o700)
	case fs.ModeSymlink:
		const maxTarget = 4096
		target, err := io.ReadAll(io.LimitReader(content, maxTarget))
		if err != nil {
			return err
		}
		return placeLink(os.Symlink, string(target), dest)
	}
	attributes := sys.Attributes{Mode: m.permissions(), UnsafeWrites: z.UnsafeWrites, InheritsLabel: true}
	if err := sys.WriteFile(ctx, z.call.Env, dest, content, attributes); err != nil {
		return err
	}
	return os.Chtimes(dest, time.Time{}, m.Modified)
}
