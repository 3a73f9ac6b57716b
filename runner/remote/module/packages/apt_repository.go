package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/facts"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

const aptSources = "/etc/apt/sources.list"

type aptRepositoryArgs struct {
	Repo          string `arg:"repo,required"`
	State         string `arg:"state" choices:"absent,present" default:"present"`
	Mode          any    `arg:"mode"`
	Filename      string `arg:"filename"`
	Codename      string `arg:"codename"`
	UpdateCache   bool   `arg:"update_cache" alias:"update-cache" default:"true"`
	ValidateCerts bool   `arg:"validate_certs" default:"true"`
	// InstallPythonApt has nothing to switch: python3-apt is never needed.
	InstallPythonApt bool `arg:"install_python_apt"`
	UpdateRetries
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.apt_repository", Summary: "Add or remove a line of apt's sources", CheckMode: true}, aptRepository)
}

// sourceEdit is a change to one list of sources. A list with no text is no file.
type sourceEdit struct{ path, before, after string }

func aptRepository(ctx context.Context, c *module.Call, args *aptRepositoryArgs) (module.Result, error) {
	if err := singleLine("repo", strings.TrimSpace(args.Repo)); err != nil {
		return nil, err
	}
	line := args.Repo
	archive, isPPA := strings.CutPrefix(line, "ppa:")
	if isPPA {
		if !strings.Contains(archive, "/") {
			archive += "/ppa"
		}
		args.Codename = cmp.Or(args.Codename, facts.Release(c))
		args.Filename = cmp.Or(args.Filename, listName("ppa "+strings.TrimPrefix(line, "ppa:")+" "+args.Codename))
		line = "deb https://ppa.launchpadcontent.net/" + archive + "/ubuntu " + args.Codename + " main"
	}
	source, enabled := parseSource(line)
	if !enabled {
		return nil, fmt.Errorf("Invalid repository string: %s", args.Repo)
	}
	defer module.Lock(aptSources + ".d")()
	edits, err := args.plan(source)
	if err != nil {
		return nil, err
	}
	if edits != nil && !c.Check {
		if isPPA && args.State == "present" {
			if err := args.trustPPA(ctx, c, archive); err != nil {
				return nil, err
			}
		}
		if err := args.apply(ctx, c, edits); err != nil {
			return nil, err
		}
	}
	var added, removed []string
	var diffs []map[string]string
	for _, edit := range edits {
		diff := map[string]string{"before": edit.before, "after": edit.after, "before_header": edit.path, "after_header": edit.path}
		if edit.before == "" {
			added, diff["before_header"] = append(added, edit.path), "/dev/null"
		} else if edit.after == "" {
			removed, diff["after_header"] = append(removed, edit.path), "/dev/null"
		}
		if c.Diff {
			diffs = append(diffs, diff)
		}
	}
	return module.Result{"changed": edits != nil, "repo": args.Repo, "state": args.State, "sources_added": added, "sources_removed": removed, "diff": diffs}, nil
}

// parseSource gives a line's source with single spaces and no comment, or "" if it has none, even commented out.
func parseSource(line string) (source string, enabled bool) {
	line, disabled := strings.CutPrefix(strings.TrimSpace(line), "#")
	line, _, _ = strings.Cut(line, "#")
	words := strings.Fields(line)
	if len(words) < 3 || !slices.Contains([]string{"deb", "deb-src", "rpm", "rpm-src"}, words[0]) {
		return "", false
	}
	return strings.Join(words, " "), !disabled
}

// listName makes a file's name of the first word that is not the type or an option, without scheme and credentials.
func listName(source string) string {
	if before, rest, found := strings.Cut(source, "["); found {
		_, after, _ := strings.Cut(rest, "]")
		source = before + after
	}
	if words := strings.Fields(source); len(words) > 1 && words[0] != "ppa" {
		source = words[1]
	}
	if _, address, found := strings.Cut(source, "://"); found {
		source = address[strings.LastIndexByte(address, '@')+1:]
	}
	return strings.Join(strings.FieldsFunc(source, func(r rune) bool { return !isLetter(r) && !isDigit(r) }), "_")
}

func (args *aptRepositoryArgs) plan(source string) (edits []sourceEdit, err error) {
	paths, _ := filepath.Glob(aptSources + ".d/*.list")
	uncommented := false
	for _, path := range append([]string{aptSources}, paths...) {
		before, err := readOptional(path)
		if err != nil {
			return nil, err
		}
		var after strings.Builder
		for line := range strings.Lines(before) {
			switch other, enabled := parseSource(line); {
			case other != source || !enabled && (args.State == "absent" || uncommented):
				after.WriteString(line)
			case args.State == "absent":
			case enabled:
				return nil, nil
			default:
				uncommented = true
				after.WriteString(strings.TrimLeft(line, "# \t"))
			}
		}
		if after.String() != before {
			edits = append(edits, sourceEdit{path, before, after.String()})
		}
	}
	if edits != nil || args.State == "absent" {
		return edits, nil
	}
	path := cmp.Or(args.Filename, listName(source)) + ".list"
	if !filepath.IsAbs(path) {
		path = filepath.Join(aptSources+".d", path)
	}
	before, err := readOptional(path)
	return []sourceEdit{{path, before, endLine(before) + source + "\n"}}, err
}

// endLine makes text ready for another line.
func endLine(text string) string {
	if text != "" && !strings.HasSuffix(text, "\n") {
		return text + "\n"
	}
	return text
}

// apply puts the old lists back if apt cannot use the new ones, since a bad source breaks every later update.
func (args *aptRepositoryArgs) apply(ctx context.Context, c *module.Call, edits []sourceEdit) (err error) {
	store := func(ctx context.Context, path, from, to string) error {
		if to == "" {
			return os.Remove(path)
		}
		target := module.Target{Path: path, MakeParents: true, Attributes: sys.Attributes{Mode: args.Mode}}
		if from == "" && args.Mode == nil {
			target = readable(path)
		}
		_, err := c.Edit(ctx, target, func(string, bool) (string, error) { return to, nil })
		return err
	}
	for _, edit := range edits {
		if err := store(ctx, edit.path, edit.before, edit.after); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				err = errors.Join(err, store(context.WithoutCancel(ctx), edit.path, edit.after, edit.before))
			}
		}()
	}
	if args.UpdateCache {
		return args.update(ctx, c, time.Minute)
	}
	return nil
}

// trustPPA adds the signing key that Launchpad names for an archive.
func (args *aptRepositoryArgs) trustPPA(ctx context.Context, c *module.Call, archive string) error {
	text, err := readSmall(ctx, c, "https://api.launchpad.net/1.0/~"+strings.Replace(archive, "/", "/+archive/", 1), args.ValidateCerts)
	if err != nil {
		return fmt.Errorf("failed to fetch PPA information: %w", err)
	}
	parsed, _ := value.ParseJSON([]byte(text))
	description, _ := parsed.(*value.Dict)
	id := value.Field[string](description, "signing_key_fingerprint")
	if id == "" {
		return fmt.Errorf("Launchpad names no signing key for %s", archive)
	}
	_, err = aptKey(ctx, c, &aptKeyArgs{
		ID: id, Keyserver: "hkp://keyserver.ubuntu.com:80", State: "present", Keyring: aptKeyring + ".d/" + listName("ppa "+archive) + ".gpg",
	})
	return err
}
