package packages

import (
	"cmp"
	"strings"
)

// splitVersion takes [epoch:]version[-release] apart.
func splitVersion(full string) (epoch, version, release string) {
	epoch, version, found := strings.Cut(full, ":")
	if !found {
		epoch, version = "", full
	}
	if dash := strings.LastIndexByte(version, '-'); dash >= 0 {
		version, release = version[:dash], version[dash+1:]
	}
	return epoch, version, release
}

// compareDebian orders versions as deb-version(7) says.
func compareDebian(a, b string) int {
	epochA, versionA, releaseA := splitVersion(a)
	epochB, versionB, releaseB := splitVersion(b)
	return cmp.Or(compareDigits(epochA, epochB), compareDebianPart(versionA, versionB), compareDebianPart(releaseA, releaseB))
}

func compareDebianPart(a, b string) int {
	// A tilde sorts before the end of the text, that before letters, and letters before the rest.
	weight := func(text string, i int) int {
		switch {
		case i >= len(text):
			return 0
		case text[i] == '~':
			return -1
		case isLetter(rune(text[i])):
			return int(text[i])
		}
		return int(text[i]) + 256
	}
	notDigit := func(r rune) bool { return !isDigit(r) }
	for a != "" || b != "" {
		textA, textB := take(&a, notDigit), take(&b, notDigit)
		for i := range max(len(textA), len(textB)) {
			if order := cmp.Compare(weight(textA, i), weight(textB, i)); order != 0 {
				return order
			}
		}
		if order := compareDigits(take(&a, isDigit), take(&b, isDigit)); order != 0 {
			return order
		}
	}
	return 0
}

// compareRPM orders versions as rpm-version(7) says. An epoch or a release counts only if both have one.
func compareRPM(a, b string) int {
	epochA, versionA, releaseA := splitVersion(a)
	epochB, versionB, releaseB := splitVersion(b)
	if epochA == "" || epochB == "" {
		epochA = epochB
	}
	if releaseA == "" || releaseB == "" {
		releaseA = releaseB
	}
	return cmp.Or(compareDigits(epochA, epochB), compareRPMPart(versionA, versionB), compareRPMPart(releaseA, releaseB))
}

func compareRPMPart(a, b string) int {
	const tilde, end, caret, letters, digits = 0, 1, 2, 3, 4
	next := func(text *string) (kind int, segment string) {
		take(text, func(r rune) bool { return !isDigit(r) && !isLetter(r) && r != '~' && r != '^' })
		switch rest := *text; {
		case rest == "":
			return end, ""
		case isDigit(rune(rest[0])):
			return digits, take(text, isDigit)
		case isLetter(rune(rest[0])):
			return letters, take(text, isLetter)
		case rest[0] == '~':
			*text = rest[1:]
			return tilde, ""
		default:
			*text = rest[1:]
			return caret, ""
		}
	}
	for a != "" || b != "" {
		kindA, segmentA := next(&a)
		kindB, segmentB := next(&b)
		compare := strings.Compare
		if kindA == digits {
			compare = compareDigits
		}
		if order := cmp.Or(cmp.Compare(kindA, kindB), compare(segmentA, segmentB)); order != 0 {
			return order
		}
	}
	return 0
}

func compareDigits(a, b string) int {
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// take cuts the characters that belong from the start of text, and returns them.
func take(text *string, belongs func(rune) bool) string {
	rest := strings.TrimLeftFunc(*text, belongs)
	taken := (*text)[:len(*text)-len(rest)]
	*text = rest
	return taken
}

func isDigit(r rune) bool  { return '0' <= r && r <= '9' }
func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }
