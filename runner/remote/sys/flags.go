package sys

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// InodeFlags are what lsattr shows and chattr sets.
type InodeFlags uint32

type inodeFlag struct {
	letter rune
	bit    InodeFlags
	name   string
}

// inodeFlags is in lsattr's order, with the bits of linux/fs.h and Ansible's names.
var inodeFlags = [...]inodeFlag{
	{'s', 0x1, "zero"}, {'u', 0x2, "undelete"}, {'S', 0x8, "synchronous"}, {'D', 0x10000, "dirsync"},
	{'i', 0x10, "immutable"}, {'a', 0x20, "append"}, {'d', 0x40, "nodump"}, {'A', 0x80, "noatime"},
	{'c', 0x4, "compressed"}, {'E', 0x800, "encrypted"}, {'j', 0x4000, "journalled"}, {'I', 0x1000, "indexed"},
	{'t', 0x8000, "notail"}, {'T', 0x20000, "blockroot"}, {'e', 0x80000, "extents"}, {'C', 0x800000, "nocow"},
	{'x', 0x2000000, ""}, {'F', 0x40000000, ""}, {'N', 0x10000000, "inline"}, {'P', 0x20000000, ""},
	{'V', 0x100000, ""}, {'m', 0x400, ""},
}

// layoutFlags (E, I, e, N, V) say how the file system stores a file; "=" leaves them alone.
const layoutFlags InodeFlags = 0x800 | 0x1000 | 0x80000 | 0x10000000 | 0x100000

// String gives the letters of the flags that are set.
func (f InodeFlags) String() string {
	var letters []rune
	for _, flag := range inodeFlags {
		if f&flag.bit != 0 {
			letters = append(letters, flag.letter)
		}
	}
	return string(letters)
}

// Names spells out the flags that are set.
func (f InodeFlags) Names() []string {
	var names []string
	for _, flag := range inodeFlags {
		if f&flag.bit != 0 && flag.name != "" {
			names = append(names, flag.name)
		}
	}
	return names
}

// with applies chattr's notation.
func (f InodeFlags) with(notation string) (InodeFlags, error) {
	var bits InodeFlags
	for _, letter := range strings.TrimLeft(notation, "+-=") {
		i := slices.IndexFunc(inodeFlags[:], func(flag inodeFlag) bool { return flag.letter == letter })
		if i < 0 {
			return 0, fmt.Errorf("%q is not one of chattr's attributes", letter)
		}
		bits |= inodeFlags[i].bit
	}
	switch notation[0] {
	case '+':
		return f | bits, nil
	case '-':
		return f &^ bits, nil
	}
	return f&layoutFlags | bits, nil
}

func (s *Setter) applyFlags(path string, stat *unix.Stat_t, change *Change) error {
	if kind := stat.Mode & unix.S_IFMT; s.Flags == "" || kind != unix.S_IFREG && kind != unix.S_IFDIR {
		return nil
	}
	current, _, _ := ReadInodeFlags(path) // a file system without flags has none set, and refuses to set any
	wanted, err := current.with(s.Flags)
	if err == nil && wanted != current {
		change.note("attributes", current.String(), wanted.String())
		if !s.check {
			err = writeInodeFlags(path, wanted)
		}
	}
	if err != nil {
		return fmt.Errorf("chattr failed: %s: %w", path, err)
	}
	return nil
}
