package playbook

import (
	"cmp"
	"slices"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// Defect is an error in a task's text that Ansible reports only when the task runs. It does not stop the task from
// loading; package inspect decides whether it stops the run before the first task.
type Defect struct {
	Err  error
	Kind DefectKind
}

// DefectKind says what happens when a task with a Defect runs.
type DefectKind uint8

// The kinds of Defect.
const (
	// InvalidArgument fails the module, so failed_when applies.
	InvalidArgument DefectKind = iota
	// OmittableArgument is InvalidArgument unless the argument evaluates to `omit`.
	OmittableArgument
	// IgnoredArgument has no effect.
	IgnoredArgument
	// InvalidKeyword fails the task before its module runs.
	InvalidKeyword
	// InvalidMetaAction ends the run.
	InvalidMetaAction
)

// FormatWarning returns the one-line warning for a defect that does not stop the run before the first task.
func (d Defect) FormatWarning() string {
	cause, at, hint := source.Split(d.Err)
	consequence := "the task fails if it runs"
	if d.Kind == IgnoredArgument {
		consequence = "it is ignored"
	}
	if hint != "" {
		consequence += " (" + hint + ")"
	}
	return at.String() + ": " + cause + "; " + consequence
}

// CheckArguments refuses the arguments that module does not take under behaviour. The values may be templates.
func CheckArguments(module *spec.Module, args *value.Dict, behaviour compat.Behaviour) error {
	if args.Has("warn") && slices.Contains([]string{"command", "shell"}, module.ShortName()) {
		if err := behaviour.CheckWarnArgument(); err != nil {
			return source.Locate(args.PositionOf("warn"), err)
		}
	}
	return module.CheckNames(args)
}

func (u *unit) findArgumentDefect(task *Task) {
	err := CheckArguments(task.Module, task.Args, u.Behaviour)
	if err == nil {
		return
	}
	required := task.Args.Copy()
	for name, v := range task.Args.Named() {
		if template, isTemplate := v.(*value.Template); isTemplate && strings.Contains(template.Source, "omit") {
			required.Delete(name)
		}
	}
	requiredErr, kind := CheckArguments(task.Module, required, u.Behaviour), InvalidArgument
	if task.Module.IgnoresUnknown || task.Module == meta {
		kind = IgnoredArgument
	} else if requiredErr == nil {
		kind = OmittableArgument
	}
	task.addDefect(kind, cmp.Or(requiredErr, err))
}

// findKeywordDefects checks the keywords that are written on the task itself.
func (t *Task) findKeywordDefects(written *value.Dict) {
	for name, v := range written.Named() {
		if keyword, isKeyword := keywordsByName[name]; isKeyword && v != nil && isCheckedWhenRun(keyword) {
			t.addDefect(InvalidKeyword, source.Locate(written.PositionOf(name), checkSetting(keyword, v)))
		}
	}
}

// isCheckedWhenRun reports whether an invalid value of keyword is harmless in a task that is skipped.
func isCheckedWhenRun(keyword Keyword) bool {
	return slices.Contains([]Keyword{Become, CheckMode, DelegateFacts, Diff, Async, Poll, Port, Retries, Timeout}, keyword)
}

func (t *Task) addDefect(kind DefectKind, err error) {
	if err != nil {
		t.Defects = append(t.Defects, Defect{source.Locate(t.At, err), kind})
	}
}
