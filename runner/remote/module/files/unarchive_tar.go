package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
)

// tarArchive leaves the work to the host's GNU tar, whose options extra_opts are.
type tarArchive struct {
	*Extraction
	call *module.Call
	file string
}

// isTar tells a plain tar from a zip, which it passes for if its last member is one.
func isTar(file string) bool {
	const magicOffset = 257
	start, _ := readStart(file, magicOffset+int64(len("ustar")))
	return strings.HasSuffix(start, "ustar")
}

// tarHandler is Ansible's name for the kind of archive.
func tarHandler(file string) string {
	start, _ := readStart(file, 4)
	for magic, handler := range map[string]string{"\x1f\x8b": "TgzArchive", "BZh": "TarBzipArchive", "\xfd7zX": "TarXzArchive", "\x28\xb5\x2f\xfd": "TarZstdArchive"} {
		if strings.HasPrefix(start, magic) {
			return handler
		}
	}
	return "TarArchive"
}

func (t *tarArchive) command(options ...string) sys.Command {
	argv := append([]string{"tar", "-C", t.Dest}, options...)
	for _, name := range []string{"tar", "gtar"} { // where both exist, gtar is GNU's
		if path, err := t.call.Tool().Env.LookPath(name); err == nil {
			argv[0] = path
		}
	}
	if t.ExtraOptions != nil {
		argv = append(append(argv, "--show-transformed-names"), t.ExtraOptions...)
	}
	for _, pattern := range t.Exclude {
		argv = append(argv, "--exclude="+strings.TrimRight(pattern, "/"))
	}
	return t.call.Tool(slices.Concat(argv, []string{"-f", t.file, "--"}, t.Include)...)
}

func (t *tarArchive) members(ctx context.Context) (names []string, err error) {
	listing, err := t.command("--list", "--quoting-style=c").Run(ctx)
	if err == nil && listing.Status != 0 {
		err = errors.New(strings.TrimSpace(listing.Stderr))
	}
	if err != nil {
		return nil, fmt.Errorf("%q is no zip file and so needs GNU tar. Unable to list files in the archive: %w", t.Source, err)
	}
	for line := range strings.Lines(listing.Stdout) {
		// A directory's slash follows the quotes if a transformation took it off.
		quoted, slashed := strings.CutSuffix(withoutEnding(line), "/")
		name, err := strconv.Unquote(quoted)
		if slashed {
			name += "/"
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read tar's list of files at %q; does extra_opts change its format?", line)
		}
		if name = strings.TrimLeft(name, "/"); name != "" {
			names = append(names, name)
		}
	}
	return names, nil
}

func (t *tarArchive) extracted(ctx context.Context) (bool, error) {
	outcome, err := t.command("--diff").Run(ctx)
	differences := []string{"Mod time differs", "Size differs", "Contents differ", "Symlink differs", "File type differs", "Not linked to"}
	// Only root's tar restores owners and modes, and the task's own replace them.
	for difference, replaced := range map[string]bool{"Uid differs": t.Owner != "", "Gid differs": t.Group != "", "Mode differs": t.Mode != nil} {
		if !replaced && os.Geteuid() == 0 {
			differences = append(differences, difference)
		}
	}
	return !slices.ContainsFunc(differences, func(difference string) bool { return strings.Contains(outcome.Stdout, ": "+difference) }), err
}

func (t *tarArchive) extract(ctx context.Context) (map[string]any, error) {
	options := []string{"--extract"}
	if t.KeepNewer {
		options = append(options, "--keep-newer-files")
	}
	command := t.command(options...)
	outcome, err := command.Run(ctx)
	if err == nil && outcome.Status != 0 {
		err = &sys.ExitError{Argv: command.Argv, Outcome: outcome}
	}
	if err != nil {
		err = fmt.Errorf("failed to unpack %s to %s: %w", t.Source, t.Dest, err)
	}
	return map[string]any{"cmd": command.Argv, "rc": outcome.Status, "out": outcome.Stdout, "err": outcome.Stderr}, err
}
