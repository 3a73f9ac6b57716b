package operation

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"nozzle/runner/value"
)

// SavedOptions holds the variables that an operation read, as JSON. An option that was not set is absent.
type SavedOptions struct {
	// Common holds the options that have one value for all hosts that read them, and ByHost the others.
	Common map[string]json.RawMessage            `json:"common,omitempty"`
	ByHost map[string]map[string]json.RawMessage `json:"by_host,omitempty"`
	// Withheld names the options that may hold a secret. They are read from the variables when the plan is applied.
	Withheld []string `json:"withheld,omitempty"`
}

// lookup returns an option's saved value for a host.
func (s *SavedOptions) lookup(hostName, name string) (saved any, isSet bool, err error) {
	encoded, isSet := s.ByHost[hostName][name]
	if !isSet {
		encoded, isSet = s.Common[name]
	}
	if !isSet {
		return nil, false, nil
	}
	saved, err = value.ParseJSON(encoded)
	return saved, true, err
}

// optionRecorder collects the values that an operation reads.
type optionRecorder struct {
	// values maps an option's name and a host's name to the value, which is nil if the option is not set.
	values   map[string]map[string]json.RawMessage
	withheld map[string]bool
	// secrets holds the plaintext of each inline vault value among the options.
	secrets map[string]bool
}

func (r *optionRecorder) record(hostName, name string, current any, isSet bool) error {
	if r.values[name] == nil {
		r.values[name] = map[string]json.RawMessage{}
	}
	r.values[name][hostName] = nil
	if !isSet {
		return nil
	}
	encoded, err := value.JSON(current, value.JSONStyle{})
	r.values[name][hostName] = json.RawMessage(encoded)
	return err
}

func (r *optionRecorder) buildSavedOptions() SavedOptions {
	saved := SavedOptions{
		Common: map[string]json.RawMessage{}, ByHost: map[string]map[string]json.RawMessage{}, Withheld: slices.Sorted(maps.Keys(r.withheld)),
	}
	for name, valuesByHost := range r.values {
		distinct := slices.CompactFunc(slices.Collect(maps.Values(valuesByHost)), func(a, b json.RawMessage) bool { return bytes.Equal(a, b) })
		for hostName, encoded := range valuesByHost {
			switch {
			case encoded == nil || r.withheld[name]:
			case len(distinct) == 1:
				saved.Common[name] = encoded
			case saved.ByHost[hostName] == nil:
				saved.ByHost[hostName] = map[string]json.RawMessage{name: encoded}
			default:
				saved.ByHost[hostName][name] = encoded
			}
		}
	}
	return saved
}

// concealSecrets masks the options' inline vault values in the text of plan. Impact keys are masked alike in a saved and a
// new plan, so they still compare equal.
func (r *optionRecorder) concealSecrets(plan *Plan) {
	secrets := slices.Sorted(maps.Keys(r.secrets))
	conceal := func(texts ...*string) {
		for _, secret := range secrets {
			for _, text := range texts {
				*text = strings.ReplaceAll(*text, secret, "********")
			}
		}
	}
	for i := range plan.Targets {
		conceal(&plan.Targets[i].Description)
	}
	for i := range plan.Impacts {
		conceal(&plan.Impacts[i].Category, &plan.Impacts[i].Description, &plan.Impacts[i].Key)
	}
	for i, note := range plan.Notes {
		conceal(&plan.Notes[i].Text)
		for j := range note.Items {
			conceal(&note.Items[j])
		}
	}
}
