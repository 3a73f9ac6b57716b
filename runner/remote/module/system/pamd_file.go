package system

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// pamLine is a rule of pam.d(5), whose text is its trailing comment, or else any other line, which has only text.
type pamLine struct {
	kind, control, module string
	arguments             []string
	text                  string
}

func (l pamLine) sameRule(other pamLine) bool {
	return l.kind == other.kind && l.control == other.control && l.module == other.module
}

func (l pamLine) String() string {
	if l.kind == "" {
		return l.text
	}
	words := slices.Concat([]string{l.control, l.module}, l.arguments, flagIf(l.text != "", l.text))
	return fmt.Sprintf("%-10s %s", l.kind, strings.Join(words, " "))
}

func parsePAM(content string) (lines []pamLine) {
	physical := splitLines(content)
	for i := 0; i < len(physical); i++ {
		first := i
		for i+1 < len(physical) && !strings.Contains(physical[i], "#") && strings.HasSuffix(strings.TrimSpace(physical[i]), `\`) {
			i++
		}
		text := strings.Join(physical[first:i+1], "\n")
		rule, comment, commented := strings.Cut(strings.NewReplacer("\\\n", " ", "\\\r\n", " ").Replace(text), "#")
		if words := pamWords(rule); len(words) >= 3 && words[0][0] != '@' {
			lines = append(lines, pamLine{words[0], pamControl(words[1]), words[2], words[3:], choose(commented, "#"+strings.TrimRight(comment, " \t\r"), "")})
		} else {
			lines = append(lines, pamLine{text: text})
		}
	}
	return lines
}

// formatPAM lays the file out as Ansible does, with its stamp on the second line.
func formatPAM(lines []pamLine, now time.Time) string {
	const stamp = "# Updated by Ansible"
	var texts []string
	for _, line := range lines {
		if !strings.HasPrefix(line.String(), stamp) {
			texts = append(texts, line.String())
		}
	}
	if len(texts) <= 1 {
		texts = slices.Insert(texts, 0, "")
	}
	return joinLines(slices.Insert(texts, 1, stamp+now.Format(" - 2006-01-02T15:04:05.000000")))
}

// pamWords splits at white space, except within a word in square brackets.
func pamWords(text string) (words []string) {
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		end := 0
		for text[0] == '[' && end < len(text) && (text[end] != ']' || text[end-1] == '\\') {
			end++
		}
		for end < len(text) && !strings.ContainsRune(" \t\r\n", rune(text[end])) {
			end++
		}
		words, text = append(words, text[:end]), text[end:]
	}
	return words
}

// pamControl gives a control one spelling, however it is spaced.
func pamControl(text string) string {
	return strings.NewReplacer("[ ", "[", " ]", "]", " = ", "=").Replace(strings.Join(strings.Fields(text), " "))
}

func validPAMControl(control string) bool {
	if !strings.HasPrefix(control, "[") || !strings.HasSuffix(control, "]") {
		return slices.Contains(strings.Fields("required requisite sufficient optional include substack definitive"), control)
	}
	const values = `success open_err symbol_err service_err system_err buf_err perm_denied auth_err cred_insufficient
		authinfo_unavail user_unknown maxtries new_authtok_reqd acct_expired session_err cred_unavail cred_expired cred_err
		no_module_data conv_err authtok_err authtok_recover_err authtok_lock_busy authtok_disable_aging try_again ignore abort
		authtok_expired module_unknown bad_item conv_again incomplete default`
	pairs := strings.Fields(control[1 : len(control)-1])
	return len(pairs) > 0 && !slices.ContainsFunc(pairs, func(pair string) bool {
		value, action, _ := strings.Cut(pair, "=")
		_, err := strconv.ParseUint(action, 10, 16)
		return !slices.Contains(strings.Fields(values), value) || err != nil && !slices.Contains(strings.Fields("ignore bad die ok done reset"), action)
	})
}
