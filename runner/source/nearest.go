package source

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that name is most likely a slip for, or "" if none is close.
func Nearest(name string, candidates []string) string {
	nearest, least := "", max(2, len(name)/3)+1
	name = strings.ToLower(name)
	for _, candidate := range candidates {
		if gap := len(candidate) - len(name); gap > least || -gap > least {
			continue
		}
		distance := levenshtein.ComputeDistance(name, strings.ToLower(candidate))
		// Two swapped letters count as two slips, so a tie goes to the name of the same length.
		if distance < least || distance == least && nearest != "" && len(nearest) != len(name) && len(candidate) == len(name) {
			nearest, least = candidate, distance
		}
	}
	return nearest
}
