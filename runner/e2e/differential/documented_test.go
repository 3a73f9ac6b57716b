package differential

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

// documentedDifference recognizes one deliberate difference. Each of its conditions that is set must hold.
type documentedDifference struct {
	// quotation is from docs/modules.md.
	quotation string
	// modules are space-separated short names.
	modules string
	// keyPattern matches a result's key without "result." and a loop's "results[N].", or a path of the state.
	keyPattern string
	condition  func(c comparison, d difference) bool
}

const (
	editingModules = "lineinfile blockinfile replace"
	ownershipKeys  = "mode|owner|group|uid|gid"
)

var documentedDifferences = []documentedDifference{
	{"In check mode, a result keeps keys that Ansible omits there", "", `^\w`, func(c comparison, d difference) bool {
		return c.task.check && d.expected == "" && !c.actualFailure
	}},
	{"and, where Ansible has one, `rc`", "", `^rc$`, func(c comparison, d difference) bool {
		return d.expected == "" && c.expectedFailure && c.actualFailure
	}},
	{"`--diff` also shows", "copy template assemble sysctl", `^diff`, func(c comparison, d difference) bool {
		return c.task.diff && d.expected == ""
	}},
	{"name the real source", "copy template assemble unarchive", `(^src|after_header)$`, func(_ comparison, d difference) bool {
		return strings.Contains(d.expected, "ansible-tmp-") || strings.Contains(d.expected, "ansible-local-")
	}},
	{"A task that fails leaves the file as it was", "", `^/`, func(c comparison, d difference) bool {
		// In a loop, another item may have changed the same file.
		isLoop := len(c.task.invocations) > 1 && (c.hasMessage("failed to look up") || c.hasMessage("mode must be"))
		return c.expectedFailure && c.actualFailure && (c.isUnchanged(d) || isLoop)
	}},
	{"A loop continues after an item that fails", "copy template", `^\w`, func(c comparison, _ difference) bool {
		return len(c.task.invocations) > 1 && c.expected["result.skipped"] == "" && c.actual["result.failed"] == "true"
	}},
	{"a relative path is absolute in the result", "", `^\w`, func(_ comparison, d difference) bool {
		return strings.ReplaceAll(d.actual, "/srv/play/", "") == d.expected
	}},
	{"Mode and owner apply through a symlink", editingModules, `^(/|diff|msg|changed|` + ownershipKeys + `)`,
		func(c comparison, d difference) bool {
			return c.hasSymlinkArgument("path") && c.hasArgument("mode", "owner", "group") && d.hasEqualContent()
		}},
	{"With `remote_src`, a replaced file keeps its mode and owner", "copy", `^(/|` + ownershipKeys + `)`,
		func(c comparison, d difference) bool {
			return c.hasArgument("remote_src") && d.hasEqualContent()
		}},
	{"is `ok` also in a directory that the user cannot write", "copy", `^\w`, func(c comparison, _ difference) bool {
		return c.hasMessage("not writable") && !c.actualChange
	}},
	{"`path_content` is listed only under `--diff`", "file", `^diff.before.path_content`, func(c comparison, _ difference) bool {
		return !c.task.diff
	}},
	{"`state=hard` replaces a symlink only with `force`", "file", ``, func(c comparison, _ difference) bool {
		return c.hasValue("state", "hard") && c.hasSymlinkArgument("path") && c.actualFailure
	}},
	{"an owner or group that does not exist yet is no error", "file copy", `^\w`, func(c comparison, _ difference) bool {
		return c.task.check && c.hasMessage("failed: failed to look up")
	}},
	{"The diff of a symlink has no mode", "file", `^diff.\w+.mode$`, func(c comparison, d difference) bool {
		return d.actual == "" && c.hasValue("follow", false)
	}},
	{"that of a link to be replaced has no attributes", "file", `^diff.\w+.(mode|owner|group)$`, func(c comparison, _ difference) bool {
		return c.task.check && (c.hasValue("state", "link") || c.hasValue("state", "hard"))
	}},
	{"fails as a permission error, with no `rc`", editingModules, `^rc$`, func(c comparison, d difference) bool {
		return c.task.becomeUser != "" && c.actualFailure && d.actual == ""
	}},
	{"Check mode predicts a change of mode or owner", "ini_file", `^changed$`, func(c comparison, d difference) bool {
		return c.task.check && c.hasArgument("mode", "owner", "group") && d.actual == "true"
	}},
	{"Check mode works under every version", "assemble", `^\w`, func(c comparison, _ difference) bool {
		return c.hasMessage("does not support check mode")
	}},
	{"`extract_results.cmd` is Nozzle's own", "unarchive", `^extract_results.cmd`, nil},
	{"`password_lock: false` on an account without a password changes nothing", "user", `^(changed|stderr)$`,
		func(c comparison, _ difference) bool {
			return c.hasMessage("would result in a passwordless account") ||
				c.task.check && c.hasValue("password_lock", false) && !c.actualChange && c.hasAccountWithoutPassword()
		}},
	{"A path below a regular file fails there too", "", `^\w`, func(c comparison, _ difference) bool {
		return c.task.check && c.actualFailure && (c.hasValue("path", pool+"a.txt/below") || c.hasValue("dest", pool+"a.txt/below"))
	}},
	{"A failure has no `rc`", "known_hosts", `^rc$`, nil},
	{"A missing fstab is created only to hold an entry", "mount", `/fstab$`, func(_ comparison, d difference) bool {
		return d.actual == "" && d.hasEqualContent()
	}},
	{"`state=absent` with a version keeps another version", "apt", ``, func(c comparison, _ difference) bool {
		return c.hasValue("state", "absent") && c.hasArgument("purge") && c.hasVersionedName() && !c.actualChange
	}},
	{"`deb` has its output, and marks dependencies", "apt", `^(stdout|stderr|diff|/opt/packages/automatic)`,
		func(c comparison, _ difference) bool {
			return c.hasArgument("deb")
		}},
	{"and takes `>=` too", "apt", ``, func(c comparison, _ difference) bool {
		return c.hasValue("state", "absent") && c.hasMessage("Unable to locate package nz-one>")
	}},
	{"An installed package that matches `exclude` stays as it is", "dnf", ``, func(c comparison, _ difference) bool {
		return c.hasArgument("exclude") && !c.actualFailure && strings.Contains(c.previousState["/opt/packages/rpm.list"], "one-2.0")
	}},
	{"`update_only` upgrades the installed matches of a glob", "dnf", ``, func(c comparison, _ difference) bool {
		return c.hasMessage("one* not installed due to update_only") && !c.actualFailure
	}},
	{"A mask that systemctl refuses fails the task", "systemd_service", ``, func(c comparison, _ difference) bool {
		return c.hasValue("masked", true) && c.actualFailure && strings.Contains(c.actualJSON, "Unable to mask")
	}},
	{"it does not warn that the home exists", "user", `^stderr$`, func(_ comparison, d difference) bool {
		return strings.Contains(d.expected, "/home/nested/") && d.actual == ""
	}},
	{"Its other members are copied although one fails", "copy", `^/`, func(c comparison, _ difference) bool {
		return (c.hasValue("src", "tree") || c.hasValue("src", "tree/")) && c.expectedFailure && c.actualFailure
	}},
	{"does not link a file to itself", "file", ``, func(c comparison, _ difference) bool {
		isSelfLink := func(invocation arguments) bool {
			return invocation["state"] == "hard" && invocation["src"] == invocation["path"]
		}
		return slices.ContainsFunc(c.task.invocations, isSelfLink)
	}},
	{"`umask` also applies to the missing home", "user", `^/home/.*/$`, func(c comparison, d difference) bool {
		return c.hasArgument("umask") && strings.HasPrefix(d.actual, "drwx------")
	}},
	{"A `daemon_reload` that fails is ignored only", "systemd_service", `^\w`, func(c comparison, _ difference) bool {
		return c.task.becomeUser != "" && strings.Contains(c.actualJSON, "during daemon-reload")
	}},
	{"Mode and owner apply through a symlink", editingModules, `^\w`, func(c comparison, _ difference) bool {
		// Only one of the link and its target may belong to the user.
		return c.hasSymlinkArgument("path") && c.hasArgument("mode", "owner", "group") && c.task.becomeUser != ""
	}},
	{"removes only the lines before the first section", "ini_file", `^(/|size$)`, func(c comparison, _ difference) bool {
		return slices.ContainsFunc(c.task.invocations, func(invocation arguments) bool {
			return invocation["state"] == "absent" && invocation["section"] == nil && invocation["option"] == nil
		})
	}},
	{"`state=absent` also takes an RPM file", "dnf", ``, func(c comparison, _ difference) bool {
		return c.hasMessage("Cannot remove paths")
	}},
	{"notes in `results` only a glob that matches nothing", "dnf", `^results`, func(c comparison, _ difference) bool {
		return c.hasValue("state", "absent") && c.hasMessage("No match for argument")
	}},
	{"A backup keeps the set-user-ID and set-group-ID bits", "", `BACKUP~$`, func(_ comparison, d difference) bool {
		// The key holds every backup of one file, in an order that depends on their modes.
		sortLines := func(text string) []string {
			return slices.Sorted(strings.SplitSeq(strings.ReplaceAll("\n"+text, "\ngr", "\n-r"), "\n"))
		}
		return slices.Equal(sortLines(d.expected), sortLines(d.actual))
	}},
	{"A crontab that cannot be read fails the task", "cron", `^\w`, func(c comparison, _ difference) bool {
		return c.task.becomeUser != "" && c.actualFailure && (c.hasArgument("user") || strings.Contains(c.actualJSON, "fopen: Permission denied"))
	}},
	{"`results` omits the version that an upgrade or downgrade replaces", "dnf", `^results`, func(c comparison, d difference) bool {
		return c.task.check && c.actualChange && d.actual == "" && strings.HasPrefix(d.expected, `"Removed: `)
	}},
	{"The diff is empty if `state=absent` finds no file", "ini_file", `^diff.after$`, func(c comparison, d difference) bool {
		return c.hasValue("state", "absent") && d.expected == `"\n"` && d.actual == `""`
	}},
	{"`diff` is a list also if `backrefs` leaves a missing file uncreated", "lineinfile", `^diff`, func(c comparison, _ difference) bool {
		return c.hasArgument("backrefs") && c.hasArgument("create") && !c.actualChange
	}},
	{"adds no second `!`", "user", `^/etc/shadow$`, func(c comparison, d difference) bool {
		return c.hasValue("password_lock", true) && strings.ReplaceAll(d.expected, ":!!$", ":!$") == d.actual
	}},
	{"A directory is never copied into itself", "copy", `^exit_status$`, func(c comparison, _ difference) bool {
		return c.expectedFailure && strings.Contains(c.actualJSON, "into itself")
	}},
}

func TestDifferencesAreDocumented(t *testing.T) {
	page := lab.Read(t, "../../../docs/modules.md")
	for _, documented := range documentedDifferences {
		if !strings.Contains(page, documented.quotation) {
			t.Errorf("docs/modules.md does not say %q", documented.quotation)
		}
	}
}

// comparison is what is known of one task.
type comparison struct {
	task task
	// expected and actual are the results.
	expected, actual         observation
	previousState            observation
	expectedJSON, actualJSON string
	// isDocumented sets these for the loop item that a difference belongs to, or else for the task.
	expectedFailure, actualFailure, actualChange bool
}

var resultPrefix = regexp.MustCompile(`^result\.(results\[\d+\]\.)?`)

func (c comparison) isDocumented(d difference) bool {
	module, key := c.task.module[strings.LastIndexByte(c.task.module, '.')+1:], resultPrefix.ReplaceAllString(d.key, "")
	prefix := cmp.Or(resultPrefix.FindString(d.key), "result.")
	c.expectedFailure, c.actualFailure = c.expected[prefix+"failed"] == "true", c.actual[prefix+"failed"] == "true"
	c.actualChange = c.actual[prefix+"changed"] == "true"
	return slices.ContainsFunc(documentedDifferences, func(documented documentedDifference) bool {
		return (documented.modules == "" || slices.Contains(strings.Fields(documented.modules), module)) &&
			regexp.MustCompile(documented.keyPattern).MatchString(key) && (documented.condition == nil || documented.condition(c, d))
	})
}

// hasMessage searches Ansible's result.
func (c comparison) hasMessage(text string) bool { return strings.Contains(c.expectedJSON, text) }

func (c comparison) hasArgument(names ...string) bool {
	return slices.ContainsFunc(c.task.invocations, func(invocation arguments) bool {
		return slices.ContainsFunc(names, func(name string) bool { return invocation[name] != nil })
	})
}

func (c comparison) hasValue(name string, expected any) bool {
	return slices.ContainsFunc(c.task.invocations, func(invocation arguments) bool { return invocation[name] == expected })
}

func (c comparison) hasVersionedName() bool {
	return slices.ContainsFunc(c.task.invocations, func(invocation arguments) bool {
		name, _ := invocation["name"].(string)
		return strings.Contains(name, "=")
	})
}

func (c comparison) hasAccountWithoutPassword() bool {
	return slices.ContainsFunc(c.task.invocations, func(invocation arguments) bool {
		return strings.Contains(c.previousState["/etc/shadow"], fmt.Sprintf("\n%s:!:", invocation["name"]))
	})
}

// hasSymlinkArgument reports whether the argument names a path that was a symlink before the task.
func (c comparison) hasSymlinkArgument(name string) bool {
	return slices.ContainsFunc(c.task.invocations, func(invocation arguments) bool {
		path, _ := invocation[name].(string)
		return strings.HasPrefix(c.previousState[strings.Replace(path, "~", "/home/", 1)], "L")
	})
}

// isUnchanged reports whether Nozzle left the path as it was before the task.
func (c comparison) isUnchanged(d difference) bool { return d.actual == c.previousState[d.key] }

// hasEqualContent is false if the content of a path differs. The first line of its description holds the attributes.
func (d difference) hasEqualContent() bool {
	_, expected, _ := strings.Cut(d.expected, "\n")
	_, actual, _ := strings.Cut(d.actual, "\n")
	return expected == actual
}
