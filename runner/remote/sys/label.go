package sys

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const labelAttribute = "security.selinux"

func isSELinuxEnabled() bool { return unix.Access("/sys/fs/selinux/enforce", unix.F_OK) == nil }

// SELinuxLabel is a file's security context, or "" where SELinux is off.
func SELinuxLabel(path string) string {
	if !isSELinuxEnabled() {
		return ""
	}
	return strings.TrimRight(string(extendedAttribute(path, labelAttribute)), "\x00")
}

// RestoreLabel gives path the context that the SELinux policy has for it, as restorecon does.
func RestoreLabel(ctx context.Context, env Env, path string) error {
	return Attributes{}.Setter(ctx, env, false).applyDefaultLabel(path, path)
}

// findDefaultLabel returns the context that the policy has for a file of file's type at path, or "" if it has none.
func (s *Setter) findDefaultLabel(file, path string) (string, error) {
	info, err := os.Lstat(file)
	if err != nil {
		return "", err
	}
	fileType := "file"
	if info.IsDir() {
		fileType = "dir"
	} else if info.Mode()&os.ModeSymlink != 0 {
		fileType = "lnk_file"
	}
	// matchpathcon resolves symlinks only in a path that exists.
	directory, err := filepath.Abs(Resolve(filepath.Dir(path)))
	if err != nil {
		return "", err
	}
	output, err := s.runMatchpathcon("-n", "-m", fileType, "--", filepath.Join(directory, filepath.Base(path)))
	if err != nil {
		return "", fmt.Errorf("cannot find the default SELinux context of %s: %w", path, err)
	}
	return strings.TrimPrefix(strings.TrimSpace(output), "<<none>>"), nil
}

// applyDefaultLabel gives file the policy's context for path. file keeps the context that it inherited from its directory
// on a host without matchpathcon, on a file system with one context for the whole mount, and for a confined user.
func (s *Setter) applyDefaultLabel(file, path string) error {
	if s.InheritsLabel || !isSELinuxEnabled() {
		return nil
	}
	if _, err := s.getToolEnv().LookPath("matchpathcon"); err != nil {
		return nil
	}
	label, err := s.findDefaultLabel(file, path)
	if err != nil || label == "" {
		return err
	}
	err = unix.Lsetxattr(file, labelAttribute, []byte(label+"\x00"), 0)
	if err != nil && !errors.Is(err, unix.ENOTSUP) && !errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("cannot set the SELinux context %s on %s: %w", label, path, err)
	}
	return nil
}

func (s *Setter) getToolEnv() Env {
	return s.env.With("PATH=" + s.env.Get("PATH") + ":/usr/sbin:/sbin")
}

func (s *Setter) runMatchpathcon(arguments ...string) (string, error) {
	return Command{Argv: append([]string{"matchpathcon"}, arguments...), Env: s.getToolEnv()}.Output(s.ctx)
}

// applyLabel sets the parts of file's context that were asked for. "_default" means what the policy gives path.
func (s *Setter) applyLabel(file, path string, change *Change) error {
	if s.SEUser+s.SERole+s.SEType+s.SELevel == "" {
		return nil
	}
	current := strings.SplitN(SELinuxLabel(file), ":", 4)
	if len(current) < 3 {
		return nil
	}
	requested, expected := []string{s.SEUser, s.SERole, s.SEType, s.SELevel}, slices.Clone(current)
	var defaults []string
	if slices.Contains(requested, "_default") {
		label, err := s.findDefaultLabel(file, path)
		if err != nil {
			return err
		}
		defaults = strings.SplitN(label, ":", 4)
	}
	for i := range expected {
		switch {
		case requested[i] == "_default" && len(defaults) == len(expected):
			expected[i] = defaults[i]
		case requested[i] != "_default" && requested[i] != "":
			expected[i] = requested[i]
		}
	}
	if slices.Equal(current, expected) {
		return nil
	}
	if !s.check {
		err := unix.Lsetxattr(file, labelAttribute, []byte(strings.Join(expected, ":")+"\x00"), 0)
		if errors.Is(err, unix.ENOTSUP) {
			return nil // NFS, vfat and their like have one context for the whole mount
		} else if err != nil {
			return fmt.Errorf("invalid selinux context: %w", err)
		}
	}
	change.note("secontext", current, expected)
	return nil
}

// extendedAttribute is nil if path has none of that name.
func extendedAttribute(path, name string) []byte {
	return sized(func(into []byte) (int, error) { return unix.Lgetxattr(path, name, into) })
}

// sized calls read twice, for the size and then the data.
func sized(read func(into []byte) (int, error)) []byte {
	size, err := read(nil)
	if err != nil {
		return nil
	}
	data := make([]byte, size)
	if size, err = read(data); err != nil || size > len(data) {
		return nil
	}
	return data[:size]
}

// copyExtendedAttributes carries over ACLs, the SELinux label and the like, as far as the user may set them.
func copyExtendedAttributes(from, to string) error {
	names := sized(func(into []byte) (int, error) { return unix.Llistxattr(from, into) })
	for name := range strings.SplitSeq(string(names), "\x00") {
		// These vouch for the old content.
		if name == "" || name == "security.capability" || name == "security.ima" || name == "security.evm" {
			continue
		}
		err := unix.Lsetxattr(to, name, extendedAttribute(from, name), 0)
		if err != nil && !errors.Is(err, os.ErrPermission) && !errors.Is(err, unix.ENOTSUP) {
			return fmt.Errorf("cannot keep the extended attribute %s of %s: %w", name, from, err)
		}
	}
	return nil
}
