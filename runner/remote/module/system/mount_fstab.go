package system

import (
	"slices"
	"strings"
)

// fstabEntry is a line of fstab(5): source, mount point, type, options, dump and pass number.
type fstabEntry [6]string

func (e fstabEntry) escaped() fstabEntry {
	escape := strings.NewReplacer(`\`, `\134`, " ", `\040`, "&", `\046`, "\t", `\011`, "\n", `\012`, "\r", `\015`)
	for i, field := range e {
		e[i] = escape.Replace(field)
	}
	return e
}

// match returns a line's fields if the line is about e's mount point. Swap areas share theirs, and differ by source.
func (e fstabEntry) match(line string) (listed fstabEntry, ok bool) {
	fields := strings.Fields(line)
	if comment := slices.IndexFunc(fields, func(field string) bool { return field[0] == '#' }); comment >= 0 {
		fields = fields[:comment]
	}
	if len(fields) < 4 || len(fields) > len(e) {
		return listed, false
	}
	listed = fstabEntry{4: "0", 5: "0"}
	copy(listed[:], fields)
	otherSwap := e[0] != "" && listed[1] == "none" && listed[2] == "swap" && listed[0] != e[0]
	return listed, listed[1] == e[1] && !otherSwap
}

func (e fstabEntry) listedIn(lines []string) bool {
	e = e.escaped()
	return slices.ContainsFunc(lines, func(line string) bool {
		_, ok := e.match(line)
		return ok
	})
}

func (e fstabEntry) setIn(fstab string) string {
	e = e.escaped()
	lines, wanted := splitLines(fstab), strings.Join(e[:], " ")
	found, changed := false, false
	for i, line := range lines {
		listed, ok := e.match(line)
		found = found || ok
		if ok && listed != e {
			lines[i], changed = wanted, true
		}
	}
	if !found {
		return joinLines(append(lines, wanted))
	}
	return choose(changed, joinLines(lines), fstab)
}

func (e fstabEntry) removeFrom(fstab string) string {
	e = e.escaped()
	lines := splitLines(fstab)
	kept := slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		_, ok := e.match(line)
		return ok
	})
	return choose(len(kept) < len(lines), joinLines(kept), fstab)
}
