package command

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
)

// verify checks the signature of an annotated tag, or else of the commit, before an update checks it out.
func (t *gitTask) verify(ctx context.Context, commit string) error {
	if !t.VerifyCommit {
		return nil
	}
	command := t.command("verify-commit", "--raw", commit)
	if kind, _ := t.git(ctx, "cat-file", "-t", "refs/tags/"+t.tag); kind == "tag" {
		command = t.command("verify-tag", "--raw", "refs/tags/"+t.tag)
	}
	command.Dir = t.Dest
	outcome, err := command.Run(ctx)
	if err != nil {
		return err
	}
	if outcome.Status != 0 {
		return fmt.Errorf("Failed to verify GPG signature of commit/tag %q: %s", t.Version, outcome.Stderr)
	}
	for line := range strings.Lines(outcome.Stderr) {
		// gpg ends this line with the primary key's fingerprint.
		if words := strings.Fields(line); strings.HasPrefix(line, "[GNUPG:] VALIDSIG ") && slices.Contains(t.GPGAllowlist, words[len(words)-1]) {
			return nil
		}
	}
	if len(t.GPGAllowlist) > 0 {
		return fmt.Errorf("%q is signed by a key that is not in gpg_allowlist", t.Version)
	}
	return nil
}

// archive writes the archive of the version, unless an identical one is there.
func (t *gitTask) archive(ctx context.Context) error {
	if t.Archive == "" {
		return nil
	}
	scratch, err := os.MkdirTemp("", "nozzle-git")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	fresh := filepath.Join(scratch, filepath.Base(t.Archive)) // git picks the format by the name
	if !slices.Contains([]string{".zip", ".gz", ".tar", ".tgz"}, filepath.Ext(fresh)) {
		return fmt.Errorf("archive %s has no extension that tells its format", t.Archive)
	}
	version := "HEAD"
	if t.Bare {
		version = t.Version
	}
	if _, err := t.git(ctx, slices.Concat([]string{"archive", "--output=" + fresh}, option("prefix", t.ArchivePrefix), []string{version})...); err != nil {
		return fmt.Errorf("Failed to perform archive operation: %w", err)
	}
	if digest(fresh) == digest(t.Archive) {
		return nil
	}
	if t.changedIf(true); t.call.Check {
		return nil
	}
	file, err := os.Open(fresh)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = t.call.Write(ctx, module.Target{Path: sys.Resolve(t.Archive), MakeParents: true}, func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
	return err
}

// digest is "" for a file that cannot be read.
func digest(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}
	return string(hash.Sum(nil))
}
