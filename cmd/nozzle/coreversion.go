package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// coreVersion is the ansible-core version that a run reports and follows.
type coreVersion struct {
	version compat.Version
	// origin says what selected the version, as a phrase that follows it.
	origin string
}

func (c coreVersion) describeBehaviour() string {
	if c.version.IsNewerThanSupported() {
		return fmt.Sprintf("ansible-core %s, the newest implemented, for %s %s", compat.NewestVersion.FormatMinor(), c.version, c.origin)
	}
	return fmt.Sprintf("ansible-core %s, %s", c.version.FormatMinor(), c.origin)
}

// buildVariable returns the value of ansible_version.
func (c coreVersion) buildVariable() *value.Dict {
	text := c.version.String()
	return value.DictOf("string", text, "full", text, "major", c.version.Major, "minor", c.version.Minor, "revision", c.version.Revision)
}

// selectCoreVersion sets the run's version and behaviour. directory is where the search for a declared version starts,
// or "" for no search.
func (in *invocation) selectCoreVersion(directory string) (err error) {
	if in.core, err = in.findCoreVersion(directory); err != nil {
		return err
	}
	in.settings.SetBehaviour(compat.SelectBehaviour(in.core.version))
	if in.core.version.IsNewerThanSupported() {
		in.Warn(fmt.Sprintf("ansible-core %s, %s, is newer than this release of Nozzle: using the behaviour of %s",
			in.core.version, in.core.origin, compat.NewestVersion.FormatMinor()))
	}
	return nil
}

func (in *invocation) findCoreVersion(directory string) (coreVersion, error) {
	if text := in.settings.AnsibleVersion; text != "" {
		origin := strings.TrimPrefix(in.settings.Origin("NOZZLE_ANSIBLE_VERSION"), "env: ")
		version, err := compat.ParseVersion(text)
		if err != nil {
			return coreVersion{}, source.Errorf(source.Position{}, "%s: %w", origin, err).Hintf("write it like 2.17.5")
		}
		return coreVersion{version, "set by " + origin}, nil
	}
	for ; directory != ""; directory = getParentDirectory(directory) {
		if path, text := in.readDeclaredVersion(directory); path != "" {
			if version, err := compat.ParseVersion(text); err == nil {
				return coreVersion{version, "required by " + path}, nil
			}
			break
		}
	}
	return coreVersion{compat.DefaultVersion, "the default"}, nil
}

var lowerBoundPattern = regexp.MustCompile(`(?:>=|~=|==)\s*(\d+(?:\.\d+){0,2})`)

// readDeclaredVersion returns the file in directory that declares the accepted versions, and the lowest of them.
// Each kubespray release accepts one minor version only. Those before v2.23 have no meta/runtime.yml, and declare
// the version in the playbook that checks it.
func (in *invocation) readDeclaredVersion(directory string) (path, lowestVersion string) {
	path = filepath.Join(directory, "meta", "runtime.yml")
	if metadata, err := in.yaml.Vars(path); err == nil {
		if match := lowerBoundPattern.FindStringSubmatch(value.Field[string](metadata, "requires_ansible")); match != nil {
			lowestVersion = match[1]
		}
		return path, lowestVersion
	}
	if filepath.Base(directory) == "playbooks" { // the parent is searched next, and its meta/runtime.yml takes precedence
		return "", ""
	}
	for _, name := range []string{"ansible_version.yml", "playbooks/ansible_version.yml"} {
		path = filepath.Join(directory, name)
		plays, _ := in.yaml.File(path) // the playbook loader reports a syntax error, if the file is used at all
		for _, play := range value.Items(plays) {
			play, _ := play.(*value.Dict)
			if text := value.Field[string](value.Field[*value.Dict](play, "vars"), "minimal_ansible_version"); text != "" {
				return path, text
			}
		}
	}
	return "", ""
}

// getParentDirectory returns "" for the root directory.
func getParentDirectory(path string) string {
	if parent := filepath.Dir(path); parent != path {
		return parent
	}
	return ""
}

// getPlaybookDirectory returns the directory of the first playbook, which may be in a collection, or workingDirectory
// for a bare --version. It returns "" if the playbook is not a file, as for a built-in one.
func getPlaybookDirectory(in *invocation, workingDirectory string) string {
	if !in.flags.Args().Present() {
		return workingDirectory
	}
	loader := playbook.Loader{CollectionsPath: in.settings.CollectionsPath}
	if path := loader.FindPlaybook(in.flags.Args().First(), workingDirectory); path != "" {
		return filepath.Dir(path)
	}
	return ""
}
