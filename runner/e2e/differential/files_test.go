package differential

import "slices"

const pool = "/srv/pool/"

// twin.sh creates most of these paths. The others exist only after a task has created them.
var (
	textPaths = []any{
		pool + "a.txt", pool + "a.txt", pool + "b.conf", pool + "b.conf", pool + "c.ini", pool + "empty", pool + "with space.txt", pool + "link",
		pool + "new", pool + "dir/inner.txt", pool + "dir/sub/new", pool + "shared/private", pool + "shared/new", "~alice/notes",
	}
	directoryPaths = []any{pool + "dir", pool + "dir/", pool + "dir/sub", pool + "dirlink", pool + "shared", pool + "deep/er", pool + "parts"}
	allPaths       = slices.Concat(textPaths, directoryPaths, []any{pool + "dangling", pool + "new", pool + "a.txt/below"})

	fileModes = []any{"0644", "0600", "0755", "640", 0o444, "2750", "u+x", "g+w,o-r", "u=rwX,g=rX,o=", "a+r", "g=u"}
	lines     = []any{"one", "two", "four", "port=22", "port=2222", "host = new", "debug=yes", "café", "  indented", "key = one"}
	patterns  = []any{"^port=", "^#?debug", "two", "^host\\s*=", "^t", "o$", "nomatch", "^key", "(?i)ONE"}
)

var fileModules = []moduleGenerator{
	{"file", 14, 18, generateFile},
	{"copy", 8, 18, generateCopy},
	{"template", 2, 18, generateTemplate},
	{"lineinfile", 8, 15, generateLineInFile},
	{"blockinfile", 5, 15, generateBlockInFile},
	{"replace", 4, 15, generateReplace},
	{"community.general.ini_file", 5, 10, generateINIFile},
	{"stat", 2, 25, generateStat},
	{"find", 2, 25, generateFind},
	{"slurp", 1, 30, func(b *builder) { b.set("src", allPaths...) }},
	{"assemble", 1, 10, generateAssemble},
	{"unarchive", 1, 10, generateUnarchive},
	{"shell", 1, 50, generateShell},
}

func (b *builder) setAttributes() {
	b.setSometimes(35, "mode", fileModes...)
	b.setSometimes(18, "owner", "root", "alice", "alice", "bob", "carol", "2002")
	b.setSometimes(15, "group", "root", "staffers", "staffers", "alice", "operators", "2002")
}

// setTextPath mostly selects a path that is expected to be a regular file.
func (b *builder) setTextPath(key string) {
	b.set(key, textPaths...)
	b.setSometimes(10, key, allPaths...)
}

func (b *builder) setWriteOptions() {
	b.setAttributes()
	b.setSometimes(12, "backup", true)
	b.setSometimes(8, "validate", "grep -q two %s", "test -s %s")
}

func generateFile(b *builder) {
	b.set("path", allPaths...)
	state := b.setSometimes(88, "state", "file", "directory", "directory", "touch", "touch", "absent", "link", "link", "hard")
	switch state {
	case "absent":
		return
	case "directory":
		b.setSometimes(70, "path", directoryPaths...)
		b.setSometimes(35, "recurse", true)
	case "link", "hard":
		b.setSometimes(50, "path", pool+"new", pool+"link", pool+"shared/new", pool+"dangling")
		b.set("src", pool+"a.txt", pool+"b.conf", pool+"dir", pool+"new", "a.txt", "nowhere")
		b.setSometimes(40, "force", true)
	case "touch", "file":
		b.setSometimes(30, "modification_time", "preserve", "201901021530.45")
		b.setSometimes(20, "access_time", "preserve")
	}
	b.setSometimes(25, "follow", false)
	b.setAttributes()
}

func generateCopy(b *builder) {
	b.setTextPath("dest")
	b.setWriteOptions()
	b.setSometimes(12, "force", false)
	b.setSometimes(20, "follow", true)
	switch b.IntN(8) {
	case 0, 1, 2:
		b.set("content", "one\ntwo\nthree\n", "port=22\n", "", "[main]\nkey = two\n", "café\n")
	case 3, 4:
		b.set("src", "same.txt", "same.txt", "run.sh", "run.sh", "absent.txt")
		b.setSometimes(30, "dest", pool+"dir", pool+"dir/", pool+"deep/er/")
		b.setSometimes(15, "mode", "preserve")
	case 5:
		b.set("src", "tree", "tree/")
		b.set("dest", directoryPaths...)
		b.setSometimes(30, "directory_mode", "0750")
		delete(b.arguments, "validate")
	default:
		b.set("remote_src", true)
		b.setTextPath("src")
		b.setSometimes(15, "mode", "preserve")
	}
}

func generateTemplate(b *builder) {
	b.set("src", "list.j2")
	b.setTextPath("dest")
	b.setWriteOptions()
	b.setSometimes(20, "trim_blocks", false)
	b.setSometimes(12, "force", false)
	b.setSometimes(20, "follow", true)
}

func (b *builder) setInsertionPoint() {
	if b.setSometimes(25, "insertafter", slices.Concat(patterns, []any{"EOF"})...) == nil {
		b.setSometimes(30, "insertbefore", slices.Concat(patterns, []any{"BOF", "BOF"})...)
	}
}

func generateLineInFile(b *builder) {
	b.setTextPath("path")
	b.setWriteOptions()
	b.set("line", lines...)
	if b.setSometimes(50, "regexp", patterns...) == nil {
		b.setSometimes(25, "search_string", "port", "two", "=", "nomatch")
	}
	if b.setSometimes(30, "state", "absent", "absent", "present") == "absent" {
		return
	}
	b.setSometimes(30, "create", true)
	b.setSometimes(20, "firstmatch", true)
	if b.arguments["search_string"] == nil && b.setSometimes(12, "backrefs", true) != nil {
		b.set("regexp", `^(port)=(\d+)`, `^(t)(.*)$`)
		b.set("line", `\1=1\2`, `\g<1>\2`, `\2`)
		return
	}
	b.setInsertionPoint()
}

func generateBlockInFile(b *builder) {
	b.setTextPath("path")
	b.setWriteOptions()
	b.setSometimes(90, "block", "one\ntwo\n", "port=80", "a\n\nb\n", "")
	b.setSometimes(20, "state", "absent")
	b.setSometimes(25, "marker", "; {mark} other")
	b.setSometimes(10, "marker_begin", "START")
	b.setSometimes(30, "create", true)
	b.setSometimes(15, "append_newline", true)
	b.setSometimes(15, "prepend_newline", true)
	b.setInsertionPoint()
}

func generateReplace(b *builder) {
	b.setTextPath("path")
	b.setWriteOptions()
	b.set("regexp", `(t)wo`, `^(port)=\d+$`, `(e)`, `^#(.*)$`, `(\w+) = `, `(nomatch)`, `(unclosed`)
	b.setSometimes(85, "replace", "two", `\1`, `[\1]`, `\1\n\1`, `\2`)
	b.setSometimes(20, "after", "one", "port", `\[main\]`)
	b.setSometimes(20, "before", "three", "debug", `\[extra\]`)
}

func generateINIFile(b *builder) {
	b.set("path", pool+"c.ini")
	b.setSometimes(35, "path", textPaths...)
	b.setAttributes()
	b.setSometimes(10, "backup", true)
	b.setSometimes(85, "section", "main", "main", "extra", "extra", "added")
	b.setSometimes(25, "state", "absent")
	if b.setSometimes(92, "option", "key", "key", "other", "top", "port") != nil && b.setSometimes(70, "value", "one", "two", "a b") == nil {
		b.setSometimes(60, "values", []string{"two", "three"}, []string{"one", "four"})
	}
	b.setSometimes(25, "exclusive", false)
	b.setSometimes(15, "no_extra_spaces", true)
	b.setSometimes(15, "allow_no_value", true)
	b.setSometimes(15, "ignore_spaces", true)
	b.setSometimes(15, "modify_inactive_option", false)
	b.setSometimes(10, "create", false)
}

func generateStat(b *builder) {
	b.set("path", allPaths...)
	b.setSometimes(40, "follow", true)
	b.setSometimes(25, "checksum_algorithm", "sha256", "md5")
	b.setSometimes(15, "get_checksum", false)
	b.set("get_mime", false)
	b.set("get_attributes", false)
}

func generateFind(b *builder) {
	b.set("paths", pool, pool+"dir", []string{pool + "shared", pool + "deep"}, pool+"dirlink")
	b.setSometimes(50, "recurse", true)
	b.setSometimes(50, "file_type", "any", "directory", "link")
	b.setSometimes(40, "patterns", "*.txt", []string{"*.conf", "n*"}, "?i*")
	b.setSometimes(20, "excludes", "a*", "*~")
	b.setSometimes(25, "hidden", true)
	b.setSometimes(20, "depth", 1, 2)
	b.setSometimes(15, "contains", "two", "^port")
	b.setSometimes(15, "size", "10", "-10")
	b.setSometimes(15, "follow", true)
	b.setSometimes(15, "get_checksum", true)
}

func generateAssemble(b *builder) {
	b.set("src", pool+"parts", pool+"parts", pool+"dir", pool+"deep")
	b.setTextPath("dest")
	b.setWriteOptions()
	b.setSometimes(30, "delimiter", "# next")
	b.setSometimes(25, "regexp", "^1", "txt$")
	b.setSometimes(30, "ignore_hidden", true)
}

func generateUnarchive(b *builder) {
	b.set("src", "tree.tar.gz")
	b.set("dest", directoryPaths...)
	b.setAttributes()
	b.setSometimes(20, "exclude", []string{"inner.txt"})
	b.setSometimes(20, "list_files", true)
	b.setSometimes(15, "creates", pool+"a.txt", pool+"new")
}

func generateShell(b *builder) {
	b.set("cmd", "id", "echo $HOME $USER $SHELL; umask", "echo four >>"+pool+"shared/new", "cat "+pool+"shared/private", "exit 3")
	b.setSometimes(20, "creates", textPaths...)
	b.setSometimes(20, "removes", textPaths...)
	b.setSometimes(20, "chdir", directoryPaths...)
}
