package operation

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"nozzle/runner/engine"
	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// commandLineSource is the file name in the position of an extra variable that was typed on the command line.
const commandLineSource = "--extra-vars"

// Request is the user's input to an operation: variables, the inventory, --limit and a saved plan. The executor reports
// the errors that its getters record, so Definition.New need not check them.
type Request struct {
	Inventory *Inventory
	// SavedPlan is the content of apply_plan's file, or nil.
	SavedPlan *Plan

	session  *engine.Session
	store    *vars.Store
	recorder optionRecorder
	errs     []error
	// optionNames holds every variable that the operation reads, and referringTexts the templates and files that may read others.
	optionNames    map[string]bool
	referringTexts map[string]bool
}

// GetOptions returns the options as the named host sees them. For localhost, they come from -e and the group all. For an
// empty hostName, they come only from -e and an importing playbook, as befits the option that selects the hosts.
func (r *Request) GetOptions(hostName string) *Options {
	return &Options{request: r, hostName: hostName, scope: r.session.NewScope(hostName), isSaved: true, errs: &r.errs}
}

// getUnsavedOptions returns options that are neither saved in a plan nor taken from one. It is safe for concurrent use.
func (r *Request) getUnsavedOptions(hostName string, errs *[]error) *Options {
	return &Options{request: r, hostName: hostName, scope: r.session.NewScope(hostName), errs: errs}
}

// GetUniformBool returns a boolean option that applies to a whole run, and so must be equal for all hostNames.
func (r *Request) GetUniformBool(hostNames []string, name string, fallback bool) bool {
	result := r.GetOptions(hostNames[0]).GetBool(name, fallback)
	for _, hostName := range hostNames[1:] {
		if r.GetOptions(hostName).GetBool(name, fallback) != result {
			position := cmp.Or(r.LocateVariable(hostName, name), r.LocateVariable(hostNames[0], name))
			r.errs = append(r.errs, source.Errorf(position, "%s applies to a whole run, but is %t for %s and %t for %s",
				name, result, hostNames[0], !result, hostName).Hintf("pass it with -e, or process these hosts in separate runs"))
			break
		}
	}
	return result
}

// AcceptVariable declares that the operation reads a variable by other means than GetOptions.
func (r *Request) AcceptVariable(name string) { r.optionNames[name] = true }

func (r *Request) noteOption(scope *vars.Scope, name string) {
	if !r.optionNames[name] {
		r.AcceptVariable(name)
		r.referringTexts[value.Str(scope.Written(name))] = true
	}
}

// LocateVariable returns the position that defines a variable for a host: an extra variable, a variables file or the inventory.
func (r *Request) LocateVariable(hostName, name string) source.Position {
	if r.store.Extra.Has(name) {
		return cmp.Or(r.store.Extra.PositionOf(name), source.Position{File: commandLineSource})
	}
	if hostName == "" {
		return source.Position{}
	}
	for _, layer := range slices.Backward(r.store.Inventory.Layers(r.store.Inventory.HostOrStranger(hostName))) {
		if layer.Has(name) {
			return cmp.Or(layer.PositionOf(name), r.Inventory.GetPosition())
		}
	}
	return source.Position{}
}

// collectErrors returns the recorded errors without duplicates, which arise when hosts share a variable.
func (r *Request) collectErrors() error {
	slices.SortStableFunc(r.errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(slices.CompactFunc(r.errs, func(a, b error) bool { return a.Error() == b.Error() })...)
}
