package facts

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

func init() {
	register(collector{subset: "python", names: "python python_version", portable: true, gather: python})
}

// python describes the host's python3, if it has one, for playbooks that run it themselves. It is never started.
func python(_ context.Context, h *host) facts {
	for _, executable := range []string{"/usr/bin/python3", "/usr/local/bin/python3", "/opt/bin/python3"} {
		program, err := filepath.EvalSymlinks(h.root + executable)
		_, suffix, _ := strings.Cut(filepath.Base(program), "python3.")
		minor, fault := strconv.Atoi(suffix)
		if err != nil || fault != nil {
			continue
		}
		text, version, info := "3."+suffix, facts{"major": 3, "minor": minor}, []any{3, minor}
		libraries, _ := filepath.Glob(filepath.Dir(program) + "/../lib*/libpython" + text + "*.so.1.0")
		for _, file := range append(libraries, program) {
			if micro, found := numberAfter(file, text+"."); found {
				text, version["micro"], info = text+"."+strconv.Itoa(micro), micro, append(info, micro)
				break
			}
		}
		return facts{"python_version": text, "python": facts{"executable": executable, "type": "cpython", "version": version, "version_info": info}}
	}
	return nil
}

// numberAfter finds a C string in a binary that ends with a prefix and a number, as Python's own version does.
func numberAfter(path, prefix string) (int, bool) {
	file, err := os.Open(path)
	if err != nil {
		return 0, false
	}
	defer file.Close()
	const overlap = 32
	buffer := make([]byte, 128<<10)
	for offset := int64(0); err == nil; offset += int64(len(buffer) - overlap) {
		var n int
		n, err = file.ReadAt(buffer, offset)
		for _, rest, found := bytes.Cut(buffer[:n], []byte(prefix)); found; _, rest, found = bytes.Cut(rest, []byte(prefix)) {
			digits, _, ended := bytes.Cut(rest[:min(len(rest), 4)], []byte{0})
			if number, fault := strconv.Atoi(string(digits)); ended && fault == nil {
				return number, true
			}
		}
	}
	return 0, false
}
