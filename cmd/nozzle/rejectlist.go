package main

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

const defaultPluginFiltersPath = "/etc/ansible/plugin_filters.yml"

// readRejectedModules returns the module_rejectlist of the file that the setting plugin_filters_cfg names.
// A malformed file is an error, since ignoring it would run the modules that it was meant to forbid.
func (in *invocation) readRejectedModules() ([]string, error) {
	path := cmp.Or(in.settings.PluginFilters, defaultPluginFiltersPath)
	filters, err := in.yaml.Vars(path)
	if errors.Is(err, fs.ErrNotExist) {
		if in.settings.PluginFilters != "" {
			in.Warn("no module is rejected: the plugin_filters_cfg file " + path + " does not exist")
		}
		return nil, nil
	}
	if err != nil || filters.Len() == 0 {
		return nil, err
	}
	if version := value.Str(filters.Value("filter_version")); version != "1.0" {
		return nil, source.Errorf(source.Position{File: path}, "filter_version must be 1.0, not %s", version)
	}
	key := "module_rejectlist"
	if !filters.Has(key) {
		key = "module_blacklist" // its former name
	}
	if _, isList := filters.Value(key).(*value.List); !filters.Has(key) || !isList && filters.Value(key) != nil {
		return nil, source.Errorf(source.Position{File: path}, "module_rejectlist must be a list of module names")
	}
	rejected := value.Strings(filters.Value(key))
	if slices.Contains(rejected, "stat") {
		// Ansible refuses the same file with this text.
		return nil, source.Errorf(filters.PositionOf(key), "The stat module was specified in the module reject list file, %s, "+
			"but Ansible will not function without the stat module.  Please remove stat from the reject list.", path)
	}
	return rejected, nil
}
