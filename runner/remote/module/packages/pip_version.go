package packages

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

var pythonVersionPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^v?(?:(\d+)!)?(\d+(?:\.\d+)*)` +
		`(?:[-_.]?(alpha|a|beta|b|rc|c|preview|pre)[-_.]?(\d*))?` +
		`(?:-(\d+)|[-_.]?(post|rev|r)[-_.]?(\d*))?` +
		`(?:[-_.]?(dev)[-_.]?(\d*))?(?:\+([a-z0-9._-]+))?$`)
})

// The phases of a release, in ascending order.
const (
	developmentPhase = iota
	alphaPhase
	betaPhase
	candidatePhase
	finalPhase
)

// pythonVersion is a version of PEP 440.
type pythonVersion struct {
	// release starts with the epoch.
	release            []int
	phase, phaseNumber int
	// post is -1 and development is math.MaxInt if absent, which is how they sort.
	post, development int
	local             string
}

func parsePythonVersion(text string) (version pythonVersion, isValid bool) {
	match := pythonVersionPattern().FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return version, false
	}
	parseNumber := func(digits string) int {
		number, _ := strconv.Atoi(digits) // an omitted number is 0
		return number
	}
	version = pythonVersion{phase: finalPhase, phaseNumber: parseNumber(match[4]), post: -1, development: math.MaxInt, local: match[10]}
	for digits := range strings.SplitSeq(match[1]+"."+match[2], ".") {
		version.release = append(version.release, parseNumber(digits))
	}
	if match[5]+match[6] != "" {
		version.post = parseNumber(match[5] + match[7])
	}
	if match[8] != "" {
		version.development = parseNumber(match[9])
	}
	switch {
	case strings.HasPrefix(match[3], "a"):
		version.phase = alphaPhase
	case strings.HasPrefix(match[3], "b"):
		version.phase = betaPhase
	case match[3] != "":
		version.phase = candidatePhase
	case match[8] != "" && version.post < 0:
		version.phase = developmentPhase
	}
	return version, true
}

// getReleasePrefix truncates the release, or pads it with zeros.
func (v pythonVersion) getReleasePrefix(length int) []int {
	prefix := make([]int, length)
	copy(prefix, v.release)
	return prefix
}

// satisfiesSpecifiers reports whether a version meets comma-separated specifiers such as ">=1.2,!=1.4.*".
func satisfiesSpecifiers(versionText, specifiers string) bool {
	for specifier := range strings.SplitSeq(specifiers, ",") {
		if specifier = strings.TrimSpace(specifier); specifier != "" && !satisfiesSpecifier(versionText, specifier) {
			return false
		}
	}
	return true
}

func satisfiesSpecifier(versionText, specifier string) bool {
	operator := take(&specifier, func(r rune) bool { return strings.ContainsRune("<>=!~", r) })
	if operator == "===" {
		return strings.EqualFold(versionText, strings.TrimSpace(specifier))
	}
	boundText, isWildcard := strings.CutSuffix(specifier, ".*")
	version, isVersionValid := parsePythonVersion(versionText)
	bound, isBoundValid := parsePythonVersion(boundText)
	if !isVersionValid || !isBoundValid {
		return false
	}
	length := max(len(version.release), len(bound.release))
	releaseOrder := slices.Compare(version.getReleasePrefix(length), bound.getReleasePrefix(length))
	order := cmp.Or(releaseOrder, cmp.Compare(version.phase, bound.phase), cmp.Compare(version.phaseNumber, bound.phaseNumber),
		cmp.Compare(version.post, bound.post), cmp.Compare(version.development, bound.development))
	hasPrefix := func(prefix []int) bool { return slices.Equal(version.getReleasePrefix(len(prefix)), prefix) }
	isPrerelease := func(v pythonVersion) bool { return v.phase != finalPhase || v.development != math.MaxInt }
	switch operator {
	case "==", "!=":
		isEqual := isWildcard && hasPrefix(bound.release) || order == 0 && (bound.local == "" || bound.local == version.local)
		return isEqual == (operator == "==")
	case "~=":
		return order >= 0 && hasPrefix(bound.release[:len(bound.release)-1])
	case "<=":
		return order <= 0
	case ">=":
		return order >= 0
	case "<": // <2 excludes 2.0rc1
		return order < 0 && (releaseOrder != 0 || isPrerelease(bound) || !isPrerelease(version))
	case ">": // >2 excludes 2.post1
		return order > 0 && (releaseOrder != 0 || bound.post >= 0 || version.post < 0)
	}
	return false
}
