package lookup

import (
	"errors"
	"fmt"
	"strings"

	"nozzle/runner/value"
)

// pluginOption is an option of a connection, become or shell plugin: the name of its setting, and the variables that
// override that setting, from the highest precedence down.
type pluginOption struct{ setting, variables string }

// pluginOptions is indexed by "TYPE/NAME", and then by the option's name. It has the options that Nozzle reads.
var pluginOptions = map[string]map[string]pluginOption{
	"connection/ssh": {
		"remote_user":          {"DEFAULT_REMOTE_USER", "ansible_ssh_user ansible_user"},
		"port":                 {"DEFAULT_REMOTE_PORT", "ansible_ssh_port ansible_port"},
		"private_key_file":     {"DEFAULT_PRIVATE_KEY_FILE", "ansible_ssh_private_key_file ansible_private_key_file"},
		"host_key_checking":    {"HOST_KEY_CHECKING", "ansible_ssh_host_key_checking ansible_host_key_checking"},
		"timeout":              {"DEFAULT_TIMEOUT", "ansible_ssh_timeout"},
		"reconnection_retries": {"reconnection_retries", "ansible_ssh_retries"},
		"ssh_args":             {"ssh_args", "ansible_ssh_args"},
		"ssh_common_args":      {"ssh_common_args", "ansible_ssh_common_args"},
		"ssh_extra_args":       {"ssh_extra_args", "ansible_ssh_extra_args"},
		"sftp_extra_args":      {"sftp_extra_args", "ansible_sftp_extra_args"},
		"scp_extra_args":       {"scp_extra_args", "ansible_scp_extra_args"},
		"ssh_transfer_method":  {"ssh_transfer_method", "ansible_ssh_transfer_method"},
	},
	"become/sudo": {"become_user": {"DEFAULT_BECOME_USER", "ansible_sudo_user ansible_become_user"}},
	"shell/sh": {
		"remote_tmp": {"remote_tmp", "ansible_remote_tmp"},
		"async_dir":  {"async_dir", "ansible_async_dir"},
	},
}

// findSetting returns the value of one term of the config lookup, as its options plugin_type, plugin_name and
// show_origin ask. With show_origin the value is a pair of the setting and its origin.
func (c *call) findSetting(name string) (v any, found bool, err error) {
	var pluginType, pluginName string
	var showOrigin bool
	if err := c.read("plugin_type", &pluginType, "plugin_name", &pluginName, "show_origin", &showOrigin); err != nil {
		return nil, false, err
	}
	option := pluginOption{setting: name}
	if pluginType != "" || pluginName != "" {
		if option, err = findPluginOption(pluginType, pluginName, name); err != nil {
			return nil, false, err
		}
	}
	v, found = c.Setting(option.setting)
	origin := c.SettingOrigin(option.setting)
	for variable := range strings.FieldsSeq(option.variables) {
		override, defined, err := c.Var(variable)
		if err != nil {
			return nil, false, err
		}
		if defined {
			v, origin = override, "var: "+variable
			break
		}
	}
	if showOrigin {
		v = value.NewList(v, origin)
	}
	return v, found, nil
}

// findPluginOption returns the zero pluginOption, which names no setting, for an option that the plugin does not have.
func findPluginOption(pluginType, pluginName, optionName string) (pluginOption, error) {
	if pluginType == "" || pluginName == "" {
		return pluginOption{}, errors.New("plugin_type and plugin_name are required together")
	}
	options := pluginOptions[pluginType+"/"+strings.TrimPrefix(pluginName, "ansible.builtin.")]
	if options == nil {
		return pluginOption{}, fmt.Errorf("the config lookup does not support the options of the %s plugin %s", pluginType, pluginName)
	}
	return options[optionName], nil
}
