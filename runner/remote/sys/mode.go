package sys

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
)

const permissionBits = 0o7777

// Umask is the process's mask. It is read from /proc, since the system call cannot read it without setting it.
var Umask = sync.OnceValue(func() uint32 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "Umask:")
	line, _, _ := strings.Cut(rest, "\n")
	if mask, err := strconv.ParseUint(strings.TrimSpace(line), 8, 32); err == nil {
		return uint32(mask)
	}
	return probeUmask()
})

// probeUmask serves kernels before 4.7 and other systems: it sees what becomes of a new directory's mode.
func probeUmask() uint32 {
	const usual = 0o022
	dir, err := os.MkdirTemp("", "nozzle")
	if err != nil {
		return usual
	}
	defer os.RemoveAll(dir)
	_ = os.Mkdir(dir+"/probe", 0o777) // a failure shows in Stat
	info, err := os.Stat(dir + "/probe")
	if err != nil {
		return usual
	}
	return 0o777 &^ uint32(info.Mode().Perm())
}

// FormatMode writes permission bits as results show them: 0644, 01777.
func FormatMode(mode uint32) string { return fmt.Sprintf("0%03o", mode&permissionBits) }

// ErrModeSyntax is a mode that is neither a number nor chmod's symbolic form.
var ErrModeSyntax = errors.New("mode is neither octal, like 0644, nor symbolic, like u=rw")

// ModeError is a symbolic mode with a faulty clause.
type ModeError struct{ Clause string }

func (e *ModeError) Error() string { return ErrModeSyntax.Error() }
func (e *ModeError) Unwrap() error { return ErrModeSyntax }

// ResolveMode gives the permission bits that a mode argument asks of a file that now has current. The argument is an
// integer, octal text, chmod's symbolic form, or nil for no change.
func ResolveMode(mode any, current uint32, isDir bool) (uint32, error) {
	switch mode := mode.(type) {
	case nil:
		return current & permissionBits, nil
	case int:
		if mode&^permissionBits != 0 {
			return 0, errors.New("mode has bits beyond the permissions (07777)")
		}
		return uint32(mode), nil
	case string:
		mode = strings.TrimSpace(mode)
		if n, err := strconv.ParseUint(strings.TrimPrefix(mode, "0o"), 8, 31); err == nil {
			return ResolveMode(int(n), current, isDir)
		}
		bits := current & permissionBits
		for clause := range strings.SplitSeq(mode, ",") {
			var ok bool
			if bits, ok = applyClause(clause, bits, isDir); !ok {
				return 0, &ModeError{Clause: clause}
			}
		}
		return bits, nil
	}
	return 0, ErrModeSyntax
}

// applyClause applies one part of a symbolic mode, such as ug+rw-x.
func applyClause(clause string, mode uint32, isDir bool) (uint32, bool) {
	start := strings.IndexAny(clause, "+-=")
	if start < 0 {
		return 0, false
	}
	var whose, masked uint32
	for _, who := range clause[:start] {
		i := strings.IndexRune("ugoa", who)
		if i < 0 || who == 'a' && start > 1 {
			return 0, false
		}
		whose |= [...]uint32{0o4700, 0o2070, 0o1007, permissionBits}[i]
	}
	if whose == 0 {
		whose, masked = permissionBits, Umask()
	}
	for rest := clause[start:]; rest != ""; {
		operator, letters := rest[0], rest[1:]
		rest = ""
		if next := strings.IndexAny(letters, "+-="); next >= 0 {
			letters, rest = letters[:next], letters[next:]
		}
		bits, ok := letterBits(letters, mode, isDir)
		if !ok {
			return 0, false
		}
		bits &= whose &^ masked
		switch operator {
		case '+':
			mode |= bits
		case '-':
			mode &^= bits
		default:
			mode = mode&^whose | bits
		}
	}
	return mode, true
}

// letterBits gives the bits that permission letters stand for, for owner, group and others alike.
func letterBits(letters string, mode uint32, isDir bool) (bits uint32, ok bool) {
	var search uint32
	if isDir || mode&0o111 != 0 {
		search = 0o111
	}
	meanings := [...]uint32{0o444, 0o222, 0o111, search, 0o6000, 0o1000, (mode >> 6 & 7) * 0o111, (mode >> 3 & 7) * 0o111, (mode & 7) * 0o111}
	for _, letter := range letters {
		i := strings.IndexRune("rwxXstugo", letter)
		if i < 0 {
			return 0, false
		}
		bits |= meanings[i]
	}
	return bits, true
}
