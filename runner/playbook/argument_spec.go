package playbook

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// buildValidationTask returns the task that checks variables against argumentSpec, an entry of argument_specs.
func buildValidationTask(name string, argumentSpec, parameters, context *value.Dict, around Surround) *Task {
	return &Task{
		Surround: around, At: argumentSpec.Position(), Name: name,
		Action: "ansible.builtin.validate_argument_spec", Module: spec.Find("validate_argument_spec"),
		Args: value.DictOf(
			"argument_spec", value.Field[*value.Dict](argumentSpec, "options").Copy(),
			"provided_arguments", parameters.Copy(), "validate_args_context", context,
		),
	}
}

// loadRoleValidation returns the validation task of a role, if it has an argument spec for the entry point.
func loadRoleValidation(role *Role, use roleUse, around Surround) []Step {
	entry := use.TasksFrom
	if entry == "" {
		entry = "main"
	}
	argumentSpec := value.Field[*value.Dict](role.argumentSpecs, entry)
	if argumentSpec.Len() == 0 {
		return nil
	}
	name := fmt.Sprintf("Validating arguments against arg spec '%s'", entry)
	if summary := argumentSpec.Value("short_description"); summary != nil {
		name += " - " + value.Str(summary)
	}
	around.Tags = append(slices.Clip(around.Tags), "always")
	context := value.DictOf("type", "role", "name", role.Name, "argument_spec_name", entry, "path", role.Path)
	return []Step{buildValidationTask(name, argumentSpec, role.params, context, around)}
}

// loadPlayValidation returns the validation task of a play that has validate_argspec. The specs of site.yml are in site.meta.yml.
func (u *unit) loadPlayValidation(play *Play) ([]Step, error) {
	name, err := u.getArgumentSpecName(play)
	if name == "" || err != nil {
		return nil, err
	}
	stem := strings.TrimSuffix(play.At().File, filepath.Ext(play.At().File)) + ".meta"
	path := u.withExtension(stem)
	if path == "" {
		return nil, fmt.Errorf("A playbook meta file is required for validate_argspec: %s.yml does not exist", stem)
	}
	metadata, err := u.readMapping(path)
	if err != nil {
		return nil, err
	}
	argumentSpecs := value.Field[*value.Dict](metadata, "argument_specs")
	argumentSpec := value.Field[*value.Dict](argumentSpecs, name)
	if !argumentSpec.Has("options") {
		return nil, source.Errorf(source.Position{}, "No argument spec named '%s' in %s", name, path).
			Hintf("the minimum is `argument_specs: {%s: {options: {}}}`", name).Suggest(name, argumentSpecs.Names())
	}
	around := play.Around
	if len(around.Tags) == 0 {
		around.Tags = []string{"always"}
	}
	context := value.DictOf("type", "play", "name", name, "argument_spec_name", name, "path", path)
	return []Step{buildValidationTask("Validating arguments against arg spec "+name, argumentSpec, nil, context, around)}, nil
}

// getArgumentSpecName evaluates validate_argspec, which is a spec's name, or true for the play's name. It returns "" for false.
func (u *unit) getArgumentSpecName(play *Play) (string, error) {
	setting, err := u.static(play.Written.Value("validate_argspec"), &play.Around)
	if setting == nil || err != nil {
		return "", err
	}
	switch enabled, isBool := value.ParseBool(setting); {
	case !isBool:
		return value.Str(setting), nil
	case !enabled:
		return "", nil
	}
	name, err := u.static(play.Written.Value("name"), &play.Around)
	if err == nil && !value.Truth(name) {
		err = errors.New("A play name is required when validate_argspec is True")
	}
	return value.Str(name), err
}
