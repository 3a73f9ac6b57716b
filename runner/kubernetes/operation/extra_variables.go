package operation

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"

	"nozzle/runner/source"
)

// Words, in the singular, from which users compose the name of a variable that selects or excludes targets.
var (
	targetNouns    = strings.Fields("node nodename nodelist host hostname hostlist server machine worker target namespace ns")
	sparingVerbs   = strings.Fields("keep spare preserve protect protected retain exclude excluded except only")
	selectionVerbs = strings.Fields("limit skip ignore include select selector filter pattern no not dont without")
	actionVerbs    = strings.Fields("remove removed delete drain reset wipe teardown")
	qualifiers     = append(strings.Fields("name list to all kube k8s etcd data volume label group"), actionVerbs...)
	// checkModeNames are variables with which a user may expect to prevent all changes.
	checkModeNames = strings.Fields("check checkmode checkonly dryrun dry noop planonly preview simulate")
)

// kubesprayVariables are kubespray's own variables that resemble a selector. A variables file may define them.
var kubesprayVariables = strings.Fields("dns_servers drain_nodes etcd_hosts k8s_namespace namespace node_labels")

// checkExtraVariables rejects each extra variable that the operation does not read, but that a user may expect to limit it.
func (r *Request) checkExtraVariables(definition Definition) {
	options := splitNames(slices.Sorted(maps.Keys(r.optionNames)))
	for _, name := range r.store.Extra.Names() {
		position := r.LocateVariable("", name)
		isTyped := position.File == commandLineSource
		if r.optionNames[name] || !isTyped && slices.Contains(kubesprayVariables, name) {
			continue
		}
		if hint := findMisuse(name, isTyped, options, definition.SelectionHint); hint != "" && !r.isReferenced(name) {
			r.errs = append(r.errs, source.Errorf(position, "%s does not read the variable %s", definition.Name, name).
				Hintf("%s", hint))
		}
	}
}

// findMisuse returns a hint if the variable name resembles an option, a selector or check mode, and "" otherwise. A name
// that was typed for this run is judged more strictly than one from a file, which may serve other playbooks too.
func findMisuse(name string, isTyped bool, options []splitName, selectionHint string) string {
	words := splitWords(name)
	if slices.Contains(checkModeNames, strings.Join(words, "")) {
		return "to change nothing, pass --check"
	}
	var similarNames, hints []string
	for _, option := range options {
		if resembles(words, option.words) {
			similarNames = append(similarNames, option.name)
		}
	}
	if similarNames != nil {
		hints = append(hints, "did you mean "+strings.Join(similarNames, " or ")+"?")
	}
	if isSelector(words) || isTyped && (isSparing(words) || isActionSwitch(words)) {
		hints = append(hints, selectionHint)
	}
	return strings.Join(hints, " Otherwise, ")
}

type splitName struct {
	name  string
	words []string
}

func splitNames(names []string) (split []splitName) {
	for _, name := range names {
		split = append(split, splitName{name, splitWords(name)})
	}
	return split
}

var getWordPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[A-Z]+[a-z0-9]*|[a-z0-9]+`) })

// splitWords returns the lowercase words of a name in snake, kebab or camel case, each in the singular.
func splitWords(name string) []string {
	words := getWordPattern().FindAllString(name, -1)
	for i, word := range words {
		if words[i] = strings.ToLower(word); len(word) > 3 {
			words[i] = strings.TrimSuffix(words[i], "s")
		}
	}
	return words
}

// resembles reports whether a name has an option's words in any order, its words but the first or last, or a typo of it.
func resembles(words, optionWords []string) bool {
	name, option := strings.Join(words, ""), strings.Join(optionWords, "")
	maxTypoCount := min(len(option)/4, 2)
	last := len(optionWords) - 1
	return slices.Equal(slices.Sorted(slices.Values(words)), slices.Sorted(slices.Values(optionWords))) ||
		last > 0 && (slices.Equal(words, optionWords[1:]) || slices.Equal(words, optionWords[:last])) ||
		levenshtein.ComputeDistance(name, option) <= maxTypoCount
}

// isSparing reports whether a name asks to spare something, whatever that is.
func isSparing(words []string) bool {
	return len(words) > 0 && (slices.Contains(sparingVerbs, words[0]) || slices.Contains(sparingVerbs, words[len(words)-1])) ||
		slices.Equal(words, []string{"ansible", "limit"})
}

// isActionSwitch reports whether a name seems to turn a destructive step on or off, as wipe_data does.
func isActionSwitch(words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(actionVerbs, word) }) &&
		!slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(qualifiers, word) })
}

// isSelector reports whether a name consists of selection words that are not all qualifiers.
func isSelector(words []string) bool {
	significantWords := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return slices.Contains(qualifiers, word) })
	return len(significantWords) > 0 && !slices.ContainsFunc(significantWords, func(word string) bool {
		return !slices.Contains(targetNouns, word) && !slices.Contains(selectionVerbs, word) && !slices.Contains(sparingVerbs, word)
	})
}

// isReferenced reports whether an option's template, a hook or the user's own playbook uses the variable name.
func (r *Request) isReferenced(name string) bool {
	inExpression := regexp.MustCompile(`(?m)(\{[{%][^}]*|when:.*)\b` + regexp.QuoteMeta(name) + `\b`)
	playbook, _ := source.ReadFile(r.session.PlaybookPath) // a built-in playbook is no file
	return inExpression.Match(playbook) || slices.ContainsFunc(slices.Collect(maps.Keys(r.referringTexts)), inExpression.MatchString)
}
