package operation

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// Options reads typed options from one host's variables, or from a saved plan. A getter that meets an invalid value
// records the error in the Request and returns a zero value. An Options belongs to one goroutine.
type Options struct {
	request  *Request
	hostName string
	scope    *vars.Scope
	// isSaved makes the values part of the saved plan.
	isSaved bool
	// allowsUndefined makes a template that reads an undefined variable count as not set.
	allowsUndefined bool
	errs            *[]error
}

// Lookup returns an option's value, which may be null, and whether it is set.
func (o *Options) Lookup(name string) (current any, isSet bool) {
	current, isSet, err := o.scope.Var(name)
	if current == vars.Omit || o.allowsUndefined && vars.IsUndefined(err) {
		current, isSet, err = nil, false, nil
	}
	if o.isSaved {
		o.request.noteOption(o.scope, name)
		current, isSet, err = o.resolveSavedValue(name, current, isSet, err)
	}
	if err != nil {
		o.Reject(name, fmt.Errorf("%s: %w", name, err))
		return nil, false
	}
	return current, isSet
}

// resolveSavedValue substitutes the value from apply_plan's file, and records the value for save_plan.
func (o *Options) resolveSavedValue(name string, current any, isSet bool, lookupErr error) (any, bool, error) {
	if saved := o.request.SavedPlan; saved != nil && !slices.Contains(saved.Options.Withheld, name) {
		savedValue, isSaved, err := saved.Options.lookup(o.hostName, name)
		if err == nil && o.request.store.Extra.Has(name) && (isSet != isSaved || value.Str(current) != value.Str(savedValue)) {
			err = errors.New("-e sets another value than the saved plan has, and apply_plan takes its options from the file")
		}
		return savedValue, isSaved, err
	}
	if lookupErr != nil {
		return nil, false, lookupErr
	}
	value.MapStrings(current, func(text string) any {
		if o.scope.FindOpened(text) != nil {
			o.request.recorder.withheld[name], o.request.recorder.secrets[text] = true, true
		}
		return text
	})
	return current, isSet, o.request.recorder.record(o.hostName, name, current, isSet)
}

// Reject records that an option is invalid, with the position of its definition. A nil error is ignored.
func (o *Options) Reject(name string, err error) {
	if err != nil {
		*o.errs = append(*o.errs, source.Locate(o.request.LocateVariable(o.hostName, name), err))
	}
}

// GetString returns an option as text, or fallback if it is not set or null.
func (o *Options) GetString(name, fallback string) string {
	if current, _ := o.Lookup(name); current != nil {
		return value.Str(current)
	}
	return fallback
}

// GetSecret is GetString for an option that a saved plan must not contain or supply.
func (o *Options) GetSecret(name string) string {
	o.request.noteOption(o.scope, name)
	o.request.recorder.withheld[name] = true
	return o.IgnoreSavedPlan().GetString(name, "")
}

// allowUndefined returns a reader for variables that an inventory may derive from facts, which an operation does not gather.
func (o *Options) allowUndefined() *Options {
	lenient := *o
	lenient.allowsUndefined = true
	return &lenient
}

// IgnoreSavedPlan returns a reader for variables that describe the environment and not the plan, such as an SSH port.
func (o *Options) IgnoreSavedPlan() *Options {
	unsaved := *o
	unsaved.isSaved = false
	return &unsaved
}

// GetBool returns a boolean option, or fallback if it is not set. Null and empty text are invalid.
func (o *Options) GetBool(name string, fallback bool) bool {
	current, isSet := o.Lookup(name)
	if !isSet {
		return fallback
	}
	parsed, isValid := value.ParseBool(current)
	if !isValid {
		o.Reject(name, fmt.Errorf("%s must be true or false, and is %s", name, value.Repr(current)))
	}
	return parsed
}

// GetInt returns an integer option, or fallback if it is not set or null.
func (o *Options) GetInt(name string, fallback int) int {
	text := o.GetString(name, strconv.Itoa(fallback))
	parsed, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		o.Reject(name, fmt.Errorf("%s must be an integer, and is %q", name, text))
	}
	return parsed
}

// GetDuration returns an option as ParseDuration reads it.
func (o *Options) GetDuration(name, fallback string) time.Duration {
	duration, err := ParseDuration(name, o.GetString(name, fallback))
	o.Reject(name, err)
	return duration
}

// GetTimeout returns an option as ParseTimeout reads it.
func (o *Options) GetTimeout(name, fallback string) time.Duration {
	timeout, err := ParseTimeout(name, o.GetString(name, fallback))
	o.Reject(name, err)
	return timeout
}

// GetNames returns an option as ParseNames reads it.
func (o *Options) GetNames(name string) []string {
	current, _ := o.Lookup(name)
	return ParseNames(current)
}

// GetRestriction returns the names of an option that narrows an operation, and rejects what CheckRestriction does.
func (o *Options) GetRestriction(name string) []string {
	current, isSet := o.Lookup(name)
	if isSet {
		o.Reject(name, CheckRestriction(name, current))
	}
	return ParseNames(current)
}

// CheckRestriction validates a value that narrows an operation. Null, empty text and an empty item are invalid: an unset
// variable would produce them, and silently widen the operation. An empty list is valid.
func CheckRestriction(name string, current any) error {
	isEmpty := func(item any) bool { return len(ParseNames(item)) == 0 }
	if current != nil && !slices.ContainsFunc(value.Items(current), isEmpty) {
		return nil
	}
	return source.Errorf(source.Position{}, "%s is empty or has an empty item: %s", name, value.Repr(current)).
		Hintf("check for an unset shell or CI variable; if no restriction is intended, leave %s out", name)
}
