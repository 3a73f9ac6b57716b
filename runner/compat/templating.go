package compat

// Changes to templates, conditions, variables and the results that the executor builds.
var (
	NativeTemplates        = enableSince(19, "[Templates](versions.md#templates-from-219-on) keep their types, and evaluate members on use.")
	StrictConditionals     = enableSince(19, "A [condition](versions.md#conditions-from-219-on) must give a boolean.")
	BoolFilterConvertsNone = enableSince(19, "`none | bool` is `false`, not None.")
	RejectsNegativeTimeout = enableSince(19, "A negative `timeout` is an error.")
	ManagedVariable        = enableSince(19, "A variable named `ansible_managed` overrides the setting in template files.")
	TaggedFactCache        = enableSince(19, "Ansible's fact cache file `s1_HOST` is read if it is newer than `HOST`. Only `HOST` is written.")
	ExceptionResultKey     = enableSince(19, "A failed result has `exception` and `changed`. "+
		"If `failed_when` is false, `exception` becomes `failed_when_suppressed_exception`.")

	UniformResultKeys = enableSince(21, "Every result has `failed`, and a loop's has `skipped` only if it is true. "+
		"`changed_when` and `break_when` add `changed_when_result` and `break_when_result`.")
	YAMLDecryptsVaults   = enableSince(21, "`to_yaml` and `to_nice_yaml` decrypt inline vault values, unless `vault_behavior` is set.")
	AnyItemIgnoresErrors = enableSince(21, "`ignore_errors` and `ignore_unreachable` cover a whole loop if they are true for any item.")
)
