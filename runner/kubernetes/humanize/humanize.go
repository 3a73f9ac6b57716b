// Package humanize formats lists and counts for plans and messages.
package humanize

import (
	"fmt"
	"strings"
)

// maxJoinedNames is the number of names that JoinNames prints before it counts the remainder.
const maxJoinedNames = 12

// JoinNames joins names with commas and abbreviates a long list. Lists of data that will be lost must not use it.
func JoinNames(names []string) string {
	if len(names) > maxJoinedNames {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxJoinedNames], ", "), len(names)-maxJoinedNames)
	}
	return strings.Join(names, ", ")
}

// FormatCount formats count with a noun whose plural ends in s.
func FormatCount(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
