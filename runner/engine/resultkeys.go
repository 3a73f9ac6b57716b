package engine

import (
	"nozzle/runner/compat"
	"nozzle/runner/event"
	"nozzle/runner/value"
)

// This file adds the keys of a result that depend on the ansible-core version.

// missingTraceback is the value of `exception` unless Ansible is configured to collect tracebacks.
const missingTraceback = "(traceback unavailable)"

// addExceptionKeys completes a failed result.
func (j *job) addExceptionKeys(result *value.Dict) {
	if !j.config.Behaviour.Has(compat.ExceptionResultKey) || statusOf(result) != event.Failed {
		return
	}
	setDefault(result, "changed", false)
	setDefault(result, "exception", missingTraceback)
}

// suppressException renames `exception`, once the result of the keyword has replaced the failure that it describes.
func (j *job) suppressException(result *value.Dict, keyword string) {
	if exception, exists := result.Get("exception"); exists && j.config.Behaviour.Has(compat.ExceptionResultKey) {
		result.Delete("exception")
		result.Set(keyword+"_suppressed_exception", exception)
	}
}

// addUniformKeys completes a result that no module has produced: that of a skipped task or of a whole loop.
func (j *job) addUniformKeys(result *value.Dict) {
	if !j.config.Behaviour.Has(compat.UniformResultKeys) {
		return
	}
	setDefault(result, "failed", false)
	if result.Value("skipped") == false {
		result.Delete("skipped")
	}
	if reason, exists := result.Get("skipped_reason"); exists {
		setDefault(result, "skip_reason", reason)
	}
}

func setDefault(result *value.Dict, key string, fallback any) {
	if !result.Has(key) {
		result.Set(key, fallback)
	}
}
