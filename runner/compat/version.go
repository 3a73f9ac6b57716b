package compat

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Version is a version of ansible-core.
type Version struct{ Major, Minor, Revision int }

var (
	// DefaultVersion applies to a playbook that declares no version.
	DefaultVersion = Version{2, 17, 5}
	// NewestVersion is the newest minor release whose behaviour is implemented.
	NewestVersion = Version{2, 21, 0}
)

// ParseVersion parses MAJOR[.MINOR[.REVISION]].
func ParseVersion(text string) (Version, error) {
	var numbers [3]int
	for i, part := range strings.SplitN(strings.TrimSpace(text), ".", len(numbers)) {
		number, err := strconv.ParseUint(part, 10, 16)
		if err != nil {
			return Version{}, fmt.Errorf("invalid ansible-core version %q", text)
		}
		numbers[i] = int(number)
	}
	return Version{numbers[0], numbers[1], numbers[2]}, nil
}

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Revision) }

// FormatMinor returns MAJOR.MINOR.
func (v Version) FormatMinor() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// IsNewerThanSupported reports whether v belongs to a minor release after NewestVersion.
func (v Version) IsNewerThanSupported() bool { return v.compareMinor(NewestVersion) > 0 }

func (v Version) compareMinor(other Version) int {
	return cmp.Or(cmp.Compare(v.Major, other.Major), cmp.Compare(v.Minor, other.Minor))
}
