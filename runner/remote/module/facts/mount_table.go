package facts

import (
	"fmt"
	"strconv"
	"strings"
)

// mountEntry is one line of a mount table.
type mountEntry struct {
	device, mountPoint, fileSystemType, options string
	// counters holds dump and passno, as far as the line has them.
	counters     []int
	source, line string
}

// unescapeMountField decodes the octal escapes of fstab(5), such as \040 for a space.
func unescapeMountField(field string) string {
	var decoded strings.Builder
	for {
		before, after, found := strings.Cut(field, `\`)
		if decoded.WriteString(before); !found {
			return decoded.String()
		}
		if code, err := strconv.ParseUint(after[:min(len(after), 3)], 8, 8); err == nil && len(after) >= 3 {
			decoded.WriteByte(byte(code))
			field = after[3:]
		} else {
			decoded.WriteByte('\\')
			field = after
		}
	}
}

// parseMountTable applies parseLine to each line of text that is neither blank nor a comment.
func parseMountTable(source, text string, parseLine func(string) (mountEntry, bool)) ([]mountEntry, error) {
	var entries []mountEntry
	for index, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		entry, valid := parseLine(line)
		if !valid {
			return nil, fmt.Errorf("%s:%d: the line is not a mount entry", source, index+1)
		}
		entry.source, entry.line = source, line
		entries = append(entries, entry)
	}
	return entries, nil
}

// parseFstabLine parses the format of fstab(5), which /proc/mounts shares.
func parseFstabLine(line string) (mountEntry, bool) {
	const requiredFieldCount, maxFieldCount = 4, 6
	fields := strings.Fields(line)
	if len(fields) < requiredFieldCount {
		return mountEntry{}, false
	}
	entry := mountEntry{
		device: unescapeMountField(fields[0]), mountPoint: unescapeMountField(fields[1]),
		fileSystemType: unescapeMountField(fields[2]), options: unescapeMountField(fields[3]),
	}
	for _, field := range fields[requiredFieldCount:min(len(fields), maxFieldCount)] {
		if field[0] == '#' {
			break
		}
		counter, err := strconv.Atoi(field)
		if err != nil {
			return mountEntry{}, false
		}
		entry.counters = append(entry.counters, counter)
	}
	return entry, true
}

// parseMountOutputLine parses "DEVICE on PATH type TYPE (OPTIONS)", and macOS's "DEVICE on PATH (TYPE, OPTIONS)".
func parseMountOutputLine(line string) (mountEntry, bool) {
	device, rest, hasDevice := strings.Cut(line, " on ")
	location, rest, hasOptions := strings.CutLast(rest, " (")
	options, _, closed := strings.CutLast(rest, ")")
	mountPoint, fileSystemType, hasType := strings.CutLast(location, " type ")
	if !hasType {
		fileSystemType, options, _ = strings.Cut(options, ", ")
	}
	entry := mountEntry{device: device, mountPoint: mountPoint, fileSystemType: fileSystemType, options: options}
	return entry, hasDevice && hasOptions && closed
}
