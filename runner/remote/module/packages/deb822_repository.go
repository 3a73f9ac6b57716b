package packages

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

type deb822Args struct {
	Name     string `arg:"name,required"`
	Mode     any    `arg:"mode" default:"0644"`
	State    string `arg:"state" choices:"absent,present" default:"present"`
	SignedBy string `arg:"signed_by"`
	// InstallPythonDebian has no effect: python3-debian is not used.
	InstallPythonDebian bool `arg:"install_python_debian"`
	SourceFields
}

// SourceFields are the fields of sources.list(5), which have these names with capitals and dashes.
type SourceFields struct {
	AllowDowngradeToInsecure *bool    `arg:"allow_downgrade_to_insecure"`
	AllowInsecure            *bool    `arg:"allow_insecure"`
	AllowWeak                *bool    `arg:"allow_weak"`
	Architectures            []string `arg:"architectures"`
	ByHash                   *bool    `arg:"by_hash"`
	CheckDate                *bool    `arg:"check_date"`
	CheckValidUntil          *bool    `arg:"check_valid_until"`
	Components               []string `arg:"components"`
	DateMaxFuture            *int     `arg:"date_max_future"`
	Enabled                  *bool    `arg:"enabled"`
	Exclude                  []string `arg:"exclude"`
	Include                  []string `arg:"include"`
	InreleasePath            *string  `arg:"inrelease_path"`
	Languages                []string `arg:"languages"`
	Pdiffs                   *bool    `arg:"pdiffs"`
	Suites                   []string `arg:"suites"`
	Targets                  []string `arg:"targets"`
	Trusted                  *bool    `arg:"trusted"`
	Types                    []string `arg:"types" choices:"deb,deb-src" default:"deb"`
	URIs                     []string `arg:"uris"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.deb822_repository", Summary: "Add or remove a .sources file of apt", CheckMode: true,
		Exclusive: [][]string{{"exclude", "include"}},
	}, deb822Repository)
}

func buildSourcesPath(stem string) string { return aptSources + ".d/" + stem + ".sources" }

// selectFileStem returns the name of the repository's files, without an extension. An existing file keeps its name.
func (args *deb822Args) selectFileStem(behaviour compat.Behaviour) (string, error) {
	slug := strings.Map(func(r rune) rune {
		if isLetter(r) || isDigit(r) || r == '-' {
			return r
		}
		return -1
	}, strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(args.Name, "_", " "))), "-"))
	if slug == "" {
		return "", fmt.Errorf("name %q has no letter or digit to name a file by", args.Name)
	}
	if _, err := os.Stat(buildSourcesPath(slug)); err == nil || !behaviour.Has(compat.VerbatimSourceNames) {
		return slug, nil
	}
	if strings.Contains(args.Name, "/") {
		return "", fmt.Errorf("name %q contains a slash, which a file name cannot", args.Name)
	}
	return strings.ReplaceAll(args.Name, " ", "-"), nil
}

func deb822Repository(ctx context.Context, c *module.Call, args *deb822Args) (module.Result, error) {
	stem, err := args.selectFileStem(c.Behaviour)
	if err != nil {
		return nil, err
	}
	path, keyPath := buildSourcesPath(stem), "/etc/apt/keyrings/"+stem
	result := module.Result{"changed": false, "dest": path, "repo": nil, "key_filename": nil}
	if args.State == "absent" {
		for _, file := range []string{path, keyPath + ".asc", keyPath + ".gpg"} {
			if removed, err := removeOptional(c, file); err != nil {
				return result, err
			} else if removed {
				result["changed"] = true
			}
		}
		return result, nil
	}
	fields := maps.Collect(givenOptions(args.SourceFields, "yes", "no"))
	fields["name"] = []string{args.Name}
	for name, words := range fields {
		if err := singleLine(name, words...); err != nil {
			return nil, err
		}
	}
	keyChanged := false
	if _, err := os.Stat(args.SignedBy); err != nil && isURL(args.SignedBy) && !isArmored(args.SignedBy) {
		if args.SignedBy, keyChanged, err = storeKey(ctx, c, args.SignedBy, keyPath); err != nil {
			return nil, err
		}
		result["key_filename"] = args.SignedBy
	}
	if args.SignedBy != "" {
		fields["signed_by"] = []string{foldField(args.SignedBy)}
	}
	text := formatSource(fields)
	target := module.Target{Path: path, MakeParents: true, Attributes: sys.Attributes{Mode: args.Mode}}
	edited, err := c.Edit(ctx, target, func(string, bool) (string, error) { return text, nil })
	result["changed"], result["repo"], result["diff"] = keyChanged || edited.Changed(), text, edited.Diff
	return result, err
}

// storeKey downloads a key, and gives it the suffix by which apt knows its format.
func storeKey(ctx context.Context, c *module.Call, address, stem string) (path string, changed bool, err error) {
	key, err := readSmall(ctx, c, address, true)
	if err != nil {
		return "", false, fmt.Errorf("Could not fetch signed_by key: %w", err)
	}
	if path = stem + ".gpg"; isArmored(key) {
		path = stem + ".asc"
	}
	edited, err := c.Edit(ctx, readable(path), func(string, bool) (string, error) { return key, nil })
	return path, edited.Changed(), err
}

// foldField indents a value of several lines, with a dot for each empty one.
func foldField(text string) string {
	if text = strings.TrimSpace(text); !strings.Contains(text, "\n") {
		return text
	}
	var folded strings.Builder
	for line := range strings.Lines(text) {
		folded.WriteString("\n    " + cmp.Or(strings.TrimSpace(line), "."))
	}
	return folded.String()
}

func formatSource(fields map[string][]string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		parts := strings.Split(name, "_")
		for i, part := range parts {
			parts[i] = strings.ToUpper(part[:1]) + part[1:]
		}
		title := cmp.Or(map[string]string{"name": "X-Repolib-Name", "uris": "URIs"}[name], strings.Join(parts, "-"))
		v := strings.Join(fields[name], " ")
		if !strings.HasPrefix(v, "\n") {
			v = " " + v
		}
		text.WriteString(title + ":" + v + "\n")
	}
	return text.String()
}
