package facts

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"nozzle/runner/remote/module"
)

// host is what collectors read from. They share it, so only warn changes it.
type host struct {
	call *module.Call
	// root precedes every path, so that tests can describe a host with a folder.
	root         string
	factPath     string
	timeout      time.Duration
	filter       filter
	distribution func() distribution

	mutex    sync.Mutex
	warnings []string
}

func newHost(c *module.Call, root string) *host {
	h := &host{call: c, root: root, timeout: 10 * time.Second}
	h.distribution = sync.OnceValue(func() distribution { return identify(h) })
	return h
}

func (h *host) wants(name string) bool { return h.filter.matches(fullName("", name)) }

func (h *host) warnf(format string, args ...any) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.warnings = append(h.warnings, fmt.Sprintf(format, args...))
}

// read is a file's text without surrounding space, or "" if it cannot be read.
func (h *host) read(path string) string {
	data, _ := os.ReadFile(h.root + path)
	return strings.TrimSpace(string(data))
}

// readOr is a file's text, or fallback if it has none.
func (h *host) readOr(path string, fallback any) any {
	if text := h.read(path); text != "" {
		return text
	}
	return fallback
}

func (h *host) exists(path string) bool {
	_, err := os.Stat(h.root + path)
	return err == nil
}

// list gives the sorted names in a directory, and never nil.
func (h *host) list(path string) []string {
	dir, err := os.Open(h.root + path)
	if err != nil {
		return []string{}
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	slices.Sort(names)
	return names
}

// link is where a symbolic link points, or "".
func (h *host) link(path string) string {
	target, _ := os.Readlink(h.root + path)
	return target
}

// linkName is the last part of where a symbolic link points, or "".
func (h *host) linkName(path string) string {
	target := h.link(path)
	return target[strings.LastIndexByte(target, '/')+1:]
}

// output is what a program prints, or "" if it is missing, fails or outlasts gather_timeout.
func (h *host) output(ctx context.Context, argv ...string) string {
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	text, err := h.call.Tool(argv...).Output(ctx)
	if err != nil {
		if ctx.Err() != nil {
			h.warnf("%s did not end within gather_timeout", argv[0])
		}
		return ""
	}
	return strings.TrimSpace(text)
}

// pairs reads lines of a name, a separator and a value that may be quoted. The last of a name wins.
func pairs(text, separator string) map[string]string {
	found := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if name, v, ok := strings.Cut(line, separator); ok {
			found[strings.TrimSpace(name)] = strings.Trim(strings.TrimSpace(v), `"'`)
		}
	}
	return found
}

func firstWord(text string) string {
	for word := range strings.FieldsSeq(text) {
		return word
	}
	return ""
}

// number is the integer that text starts with, or 0.
func number(text string) int {
	n, _ := strconv.Atoi(firstWord(text))
	return n
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
