package differential

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

// observation is a flattened result or state: a value for each key, with what varies between two runs masked.
type observation map[string]string

// masks replace process ids, times and random names.
var masks = []struct {
	pattern     *regexp.Regexp
	replacement string
}{
	{regexp.MustCompile(`\.\d+\.\d{4}-\d\d-\d\d@\d\d:\d\d:\d\d~`), ".BACKUP~"},
	{regexp.MustCompile(`(?m)^([\w-]+:[^:\n]*):2\d{4}:`), "$1:TODAY:"},       // in /etc/shadow
	{regexp.MustCompile(`(?m)^# \(\S+ installed on .*\)$`), "# (installed)"}, // by crontab
}

func maskVariableText(text string) string {
	for _, mask := range masks {
		text = mask.pattern.ReplaceAllString(text, mask.replacement)
	}
	return text
}

// variableKeys are result keys whose values differ between two runs of one program.
var variableKeys = []string{"start", "end", "delta", "atime", "mtime", "ctime", "inode", "dev", "cache_update_time"}

// messageKeys hold errors and warnings, which Nozzle words differently (docs/differences.md), or repeat the arguments.
var messageKeys = []string{"warnings", "deprecations", "invocation"}

// failureKeys are compared in a failed task's result.
var failureKeys = []string{"failed", "changed", "rc", "exit_status"}

// stableUnitProperties are the part of a unit's `status` that holds no time, process id or host name.
var stableUnitProperties = []string{"Id", "LoadState", "ActiveState", "SubState", "UnitFileState", "Result"}

func observeResult(t *testing.T, document []byte) observation {
	t.Helper()
	var result any
	lab.Must(t, json.Unmarshal(document, &result))
	observed := observation{}
	observed.addValue(t, "result", result)
	return observed
}

func (observed observation) addValue(t *testing.T, path string, data any) {
	switch data := data.(type) {
	case map[string]any:
		// A failed loop is told from a failed item by `skipped`.
		_, isLoop := data["skipped"]
		isFailure := data["failed"] == true && !isLoop
		if isFailure && data["changed"] == nil {
			data["changed"] = false
		}
		if data["module_stderr"] != nil { // rc is the exit status of Python or sudo
			delete(data, "rc")
		}
		if len(data) == 0 {
			observed[path] = "{}"
		}
		for key, member := range data {
			switch {
			case slices.Contains(messageKeys, key), strings.HasSuffix(path, ".status") && !slices.Contains(stableUnitProperties, key):
			case isFailure && !slices.Contains(failureKeys, key), key == "msg" && data["skipped"] == true:
			case strings.HasSuffix(path, ".skipped_paths"): // the value is an error message
				observed[path+"."+key] = "MESSAGE"
			case key == "stdout_lines", key == "stderr_lines": // these repeat stdout and stderr
			case slices.Contains(variableKeys, key):
				observed[path+"."+key] = "VARIABLE"
			default:
				observed.addValue(t, path+"."+key, member)
			}
		}
	case []any:
		if isUnordered(path, data) {
			slices.SortFunc(data, func(a, b any) int { return cmp.Compare(getSortKey(t, a), getSortKey(t, b)) })
		}
		if len(data) == 0 {
			observed[path] = "[]"
		}
		for index, member := range data {
			observed.addValue(t, fmt.Sprintf("%s[%d]", path, index), member)
		}
	case string:
		observed[maskVariableText(path)] = fmt.Sprintf("%q", maskVariableText(data))
	default:
		observed[path] = formatJSON(t, data)
	}
}

// isUnordered recognizes the lists that Ansible makes from a directory's entries, or from dnf's sets.
func isUnordered(path string, list []any) bool {
	isText := func(member any) bool {
		_, isString := member.(string)
		return isString
	}
	return strings.HasSuffix(path, ".files") || strings.HasSuffix(path, ".directories") ||
		strings.HasSuffix(path, ".results") && slices.ContainsFunc(list, isText)
}

func getSortKey(t *testing.T, data any) string {
	if file, isMap := data.(map[string]any); isMap {
		return maskVariableText(fmt.Sprint(file["path"], "\x00", file["size"], file["mode"], file["uid"], file["gid"], file["checksum"]))
	}
	return formatJSON(t, data)
}

// observeState describes each path of a state archive. Backups of one file share a key.
func observeState(t *testing.T, archive []byte) observation {
	t.Helper()
	descriptions := map[string][]string{}
	walkArchive(t, bytes.NewReader(archive), func(header *tar.Header, content []byte) {
		description := fmt.Sprintf("%s %d:%d", header.FileInfo().Mode(), header.Uid, header.Gid)
		// twin.sh dates every file 2020, and tasks set earlier times. A later time is the time of the run.
		if header.Typeflag == tar.TypeReg && strings.HasPrefix("/"+header.Name, pool) && header.ModTime.Year() <= 2020 {
			description += " modified " + header.ModTime.UTC().Format("2006-01-02T15:04:05")
		}
		if header.Linkname != "" {
			description += " -> " + maskVariableText(header.Linkname)
		}
		for _, key := range slices.Sorted(maps.Keys(header.PAXRecords)) {
			if name, isAttribute := strings.CutPrefix(key, "SCHILY.xattr."); isAttribute {
				description += fmt.Sprintf(" %s=%q", name, header.PAXRecords[key])
			}
		}
		path := "/" + maskVariableText(header.Name)
		descriptions[path] = append(descriptions[path], description+"\n"+maskVariableText(string(content)))
	})
	observed := observation{}
	for path, described := range descriptions {
		slices.Sort(described)
		observed[path] = strings.Join(described, "\n")
	}
	return observed
}
