package placement

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"

	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

const (
	labelsVariable       = "node_labels"
	absentLabelsVariable = "node_labels_absent"
	taintsVariable       = "node_taints"
	absentTaintsVariable = "node_taints_absent"
)

var taintEffects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}

// NodeVariables holds the values of a host's four node_* variables, each of which is nil if it is not set.
type NodeVariables struct{ Labels, AbsentLabels, Taints, AbsentTaints any }

// ParseNodeSpec calls reject for each error, with the name of the invalid variable.
func ParseNodeSpec(variables NodeVariables, reject func(name string, err error)) *NodeSpec {
	check := func(name string, err error) {
		if err != nil {
			reject(name, fmt.Errorf("%s: %w", name, err))
		}
	}
	listItems := func(option any) []string {
		if value.Truth(option) {
			return operation.ParseNames(option)
		}
		return nil
	}
	nodeLabels, err := parseLabels(variables.Labels)
	check(labelsVariable, err)
	result := &NodeSpec{labels: nodeLabels, absentLabelKeys: listItems(variables.AbsentLabels)}
	for _, key := range result.absentLabelKeys {
		check(absentLabelsVariable, validateLabel(key, ""))
		if nodeLabels.Has(key) {
			check(absentLabelsVariable, fmt.Errorf("%s is also in %s", key, labelsVariable))
		}
	}
	for _, text := range listItems(variables.Taints) {
		taint, err := parseTaint(text, true)
		check(taintsVariable, err)
		// As in kubectl, a later taint with the same key and effect wins.
		result.taints = append(slices.DeleteFunc(result.taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) }), taint)
	}
	for _, text := range listItems(variables.AbsentTaints) {
		taint, err := parseTaint(text, false)
		check(absentTaintsVariable, err)
		result.absentTaints = append(result.absentTaints, taint)
	}
	for _, taint := range result.taints {
		if result.isTaintAbsent(taint) {
			check(absentTaintsVariable, fmt.Errorf("%s is also in %s", taint.Key, taintsVariable))
		}
	}
	return result
}

// parseDict accepts what a module's dict argument does. A value that is false in a condition is an empty dict.
func parseDict(option any) (*value.Dict, error) {
	if !value.Truth(option) {
		return &value.Dict{}, nil
	}
	converted, isDict := spec.Convert(option, "dict")
	if !isDict {
		return nil, fmt.Errorf("expected a mapping, not %s", value.Repr(option))
	}
	return converted.(*value.Dict), nil
}

// parseLabels formats values as kubespray does, so that the two never revert each other. Null is the empty value.
func parseLabels(option any) (labels.Set, error) {
	dict, err := parseDict(option)
	if err != nil {
		return nil, err
	}
	parsed := labels.Set{}
	for key, member := range dict.All() {
		text := ""
		if member != nil {
			text = value.Str(member)
		}
		if err := validateLabel(value.Str(key), text); err != nil {
			return nil, err
		}
		parsed[value.Str(key)] = text
	}
	return parsed, nil
}

func validateLabel(key, labelValue string) error {
	if problems := content.IsLabelKey(key); len(problems) > 0 {
		return fmt.Errorf("invalid key %q: %s", key, problems[0])
	}
	if problems := content.IsLabelValue(labelValue); len(problems) > 0 {
		return fmt.Errorf("invalid value %q for %s: %s", labelValue, key, problems[0])
	}
	return nil
}

// parseTaint parses key[=value][:effect].
func parseTaint(text string, requiresEffect bool) (corev1.Taint, error) {
	pair, effect, _ := strings.Cut(text, ":")
	key, taintValue, _ := strings.Cut(pair, "=")
	taint := corev1.Taint{Key: key, Value: taintValue, Effect: corev1.TaintEffect(effect)}
	if !slices.Contains(taintEffects, taint.Effect) && (requiresEffect || effect != "") {
		return taint, fmt.Errorf("expected key=value:effect with the effect NoSchedule, PreferNoSchedule or NoExecute, not %q", text)
	}
	return taint, validateLabel(key, taintValue)
}

// ParseNodeSelectors parses namespace_node_selectors. Each selector is a mapping, key=value pairs in a list or separated by commas,
// or empty.
func ParseNodeSelectors(option any) (map[string]labels.Set, error) {
	dict, err := parseDict(option)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", selectorsVariable, err)
	}
	selectors := map[string]labels.Set{}
	var errs []error
	for namespace, member := range dict.All() {
		if selectors[value.Str(namespace)], err = parseNodeSelector(member); err != nil {
			errs = append(errs, fmt.Errorf("%s: namespace %s: %w", selectorsVariable, value.Str(namespace), err))
		}
	}
	return selectors, errors.Join(errs...)
}

func parseNodeSelector(option any) (labels.Set, error) {
	if _, isDict := option.(*value.Dict); isDict {
		return parseLabels(option)
	}
	selector, err := labels.ConvertSelectorToLabelsMap(strings.Join(operation.ParseNames(option), ","))
	if err != nil {
		return nil, fmt.Errorf("expected key=value,key=value: %w", err)
	}
	return selector, nil
}
