// Package config reads ansible.cfg and the ANSIBLE_* variables into one struct.
//
// A variable beats the file, which beats the default. Keys that are not declared here are ignored, as they belong to
// Python or to plugins. Paths come out absolute: those of the file are relative to it.
package config

import "nozzle/runner/compat"

// Config holds every setting. Each is declared once, by its tags:
//
//	name     Ansible's constant, which the config lookup takes
//	env      variables, less their ANSIBLE_ prefix unless written with a leading $; the last one set wins
//	ini      [section.]key, in the section "defaults" unless named; the last one set wins
//	sudo     a variable and a key of [sudo_become_plugin], which win while become_method is sudo
//	kind     "path", or "paths" for a list with colons between; other lists have commas
//	default  as it would be written in the file; a pointer stays nil unless the user set it
//	choices  the values allowed
//	min      the least number allowed
type Config struct {
	// File is the ansible.cfg that was read, or "".
	File string
	// Warnings tells of files that were passed over.
	Warnings []string
	// Behaviour is that of the run's ansible-core version. Load leaves it at the default, until SetBehaviour.
	Behaviour compat.Behaviour

	Home            string   `name:"ANSIBLE_HOME" env:"HOME" ini:"home" kind:"path" default:"~/.ansible"`
	RolesPath       []string `name:"DEFAULT_ROLES_PATH" env:"ROLES_PATH" ini:"roles_path" kind:"paths" default:"{{ANSIBLE_HOME}}/roles:/usr/share/ansible/roles:/etc/ansible/roles"`
	CollectionsPath []string `name:"COLLECTIONS_PATHS" env:"COLLECTIONS_PATHS,COLLECTIONS_PATH" ini:"collections_paths,collections_path" kind:"paths" default:"{{ANSIBLE_HOME}}/collections:/usr/share/ansible/collections"`
	Library         []string `name:"DEFAULT_MODULE_PATH" env:"LIBRARY" ini:"library" kind:"paths" default:"{{ANSIBLE_HOME}}/plugins/modules:/usr/share/ansible/plugins/modules"`
	PluginFilters   string   `name:"PLUGIN_FILTERS_CFG" ini:"plugin_filters_cfg" kind:"path"`
	PlaybookDir     string   `name:"PLAYBOOK_DIR" env:"PLAYBOOK_DIR" ini:"playbook_dir" kind:"path"`
	LocalTmp        string   `name:"DEFAULT_LOCAL_TMP" env:"LOCAL_TEMP" ini:"local_tmp" kind:"path" default:"{{ANSIBLE_HOME}}/tmp"`
	// AnsibleVersion overrides the version that playbooks see in ansible_version.
	AnsibleVersion string `name:"NOZZLE_ANSIBLE_VERSION" env:"$NOZZLE_ANSIBLE_VERSION" ini:"nozzle.ansible_version"`
	// Lease is how many seconds an agent waits for a lost controller, and the controller for a lost host.
	Lease int `name:"NOZZLE_LEASE" env:"$NOZZLE_LEASE" ini:"nozzle.lease" default:"60" min:"1"`

	Inventory                 []string `name:"DEFAULT_HOST_LIST" env:"INVENTORY" ini:"inventory" kind:"path" default:"/etc/ansible/hosts"`
	InventoryIgnoreExtensions []string `name:"INVENTORY_IGNORE_EXTS" env:"INVENTORY_IGNORE" ini:"inventory_ignore_extensions,inventory.ignore_extensions" default:".pyc,.pyo,.swp,.bak,~,.rpm,.md,.txt,.rst,.orig,.ini,.cfg,.retry"`
	InventoryIgnorePatterns   []string `name:"INVENTORY_IGNORE_PATTERNS" env:"INVENTORY_IGNORE_REGEX" ini:"inventory_ignore_patterns,inventory.ignore_patterns"`
	InventoryExport           bool     `name:"INVENTORY_EXPORT" env:"INVENTORY_EXPORT" ini:"inventory.export"`
	InventoryUnparsedWarning  bool     `name:"INVENTORY_UNPARSED_WARNING" env:"INVENTORY_UNPARSED_WARNING" ini:"inventory.inventory_unparsed_warning" default:"true"`
	HostPatternMismatch       string   `name:"HOST_PATTERN_MISMATCH" env:"HOST_PATTERN_MISMATCH" ini:"inventory.host_pattern_mismatch" default:"warning" choices:"warning,error,ignore"`
	ForceValidGroupNames      string   `name:"TRANSFORM_INVALID_GROUP_CHARS" env:"TRANSFORM_INVALID_GROUP_CHARS" ini:"force_valid_group_names" default:"never" choices:"never,always,ignore,silently"`
	LocalhostWarning          bool     `name:"LOCALHOST_WARNING" env:"LOCALHOST_WARNING" ini:"localhost_warning" default:"true"`

	Transport              string `name:"DEFAULT_TRANSPORT" env:"TRANSPORT" ini:"transport" default:"ssh"`
	Timeout                int    `name:"DEFAULT_TIMEOUT" env:"TIMEOUT,SSH_TIMEOUT" ini:"timeout,ssh_connection.timeout" default:"10" min:"0"`
	RemoteUser             string `name:"DEFAULT_REMOTE_USER" env:"REMOTE_USER" ini:"remote_user"`
	RemotePort             int    `name:"DEFAULT_REMOTE_PORT" env:"REMOTE_PORT" ini:"remote_port" min:"0"`
	RemoteTmp              string `name:"remote_tmp" env:"REMOTE_TEMP,REMOTE_TMP" ini:"remote_tmp" default:"~/.ansible/tmp"`
	AsyncDir               string `name:"async_dir" env:"ASYNC_DIR" ini:"async_dir" default:"~/.ansible_async"`
	Executable             string `name:"DEFAULT_EXECUTABLE" env:"EXECUTABLE" ini:"executable" default:"/bin/sh"`
	PrivateKeyFile         string `name:"DEFAULT_PRIVATE_KEY_FILE" env:"PRIVATE_KEY_FILE" ini:"private_key_file" kind:"path"`
	HostKeyChecking        bool   `name:"HOST_KEY_CHECKING" env:"HOST_KEY_CHECKING,SSH_HOST_KEY_CHECKING" ini:"host_key_checking,ssh_connection.host_key_checking" default:"true"`
	SSHArgs                string `name:"ssh_args" env:"SSH_ARGS" ini:"ssh_connection.ssh_args" default:"-C -o ControlMaster=auto -o ControlPersist=60s"`
	SSHCommonArgs          string `name:"ssh_common_args" env:"SSH_COMMON_ARGS" ini:"ssh_connection.ssh_common_args"`
	SSHExtraArgs           string `name:"ssh_extra_args" env:"SSH_EXTRA_ARGS" ini:"ssh_connection.ssh_extra_args"`
	SFTPExtraArgs          string `name:"sftp_extra_args" env:"SFTP_EXTRA_ARGS" ini:"ssh_connection.sftp_extra_args"`
	SCPExtraArgs           string `name:"scp_extra_args" env:"SCP_EXTRA_ARGS" ini:"ssh_connection.scp_extra_args"`
	SSHTransferMethod      string `name:"ssh_transfer_method" env:"SSH_TRANSFER_METHOD" ini:"ssh_connection.transfer_method" default:"smart"`
	SSHRetries             int    `name:"reconnection_retries" env:"SSH_RETRIES" ini:"connection.retries,ssh_connection.retries" default:"0" min:"0"`
	AskPass                bool   `name:"DEFAULT_ASK_PASS" env:"ASK_PASS" ini:"ask_pass"`
	ConnectionPasswordFile string `name:"CONNECTION_PASSWORD_FILE" env:"CONNECTION_PASSWORD_FILE" ini:"connection_password_file" kind:"path"`

	Become              bool   `name:"DEFAULT_BECOME" env:"BECOME" ini:"privilege_escalation.become"`
	BecomeMethod        string `name:"DEFAULT_BECOME_METHOD" env:"BECOME_METHOD" ini:"privilege_escalation.become_method" default:"sudo"`
	BecomeUser          string `name:"DEFAULT_BECOME_USER" env:"BECOME_USER" ini:"privilege_escalation.become_user" default:"root" sudo:"SUDO_USER,user"`
	BecomeExe           string `name:"DEFAULT_BECOME_EXE" env:"BECOME_EXE" ini:"privilege_escalation.become_exe" sudo:"SUDO_EXE,executable"`
	BecomeFlags         string `name:"DEFAULT_BECOME_FLAGS" env:"BECOME_FLAGS" ini:"privilege_escalation.become_flags" sudo:"SUDO_FLAGS,flags"`
	BecomeAllowSameUser bool   `name:"BECOME_ALLOW_SAME_USER" env:"BECOME_ALLOW_SAME_USER" ini:"privilege_escalation.become_allow_same_user"`
	BecomeAskPass       bool   `name:"DEFAULT_BECOME_ASK_PASS" env:"BECOME_ASK_PASS" ini:"privilege_escalation.become_ask_pass"`
	BecomePassword      string `name:"become_pass" env:"BECOME_PASS" sudo:"SUDO_PASS,password"`
	BecomePasswordFile  string `name:"BECOME_PASSWORD_FILE" env:"BECOME_PASSWORD_FILE" ini:"become_password_file" kind:"path"`

	AskVaultPass         bool     `name:"DEFAULT_ASK_VAULT_PASS" env:"ASK_VAULT_PASS" ini:"ask_vault_pass"`
	VaultPasswordFile    string   `name:"DEFAULT_VAULT_PASSWORD_FILE" env:"VAULT_PASSWORD_FILE" ini:"vault_password_file" kind:"path"`
	VaultIdentity        string   `name:"DEFAULT_VAULT_IDENTITY" env:"VAULT_IDENTITY" ini:"vault_identity" default:"default"`
	VaultIdentityList    []string `name:"DEFAULT_VAULT_IDENTITY_LIST" env:"VAULT_IDENTITY_LIST" ini:"vault_identity_list"`
	VaultIDMatch         bool     `name:"DEFAULT_VAULT_ID_MATCH" env:"VAULT_ID_MATCH" ini:"vault_id_match"`
	VaultEncryptIdentity string   `name:"DEFAULT_VAULT_ENCRYPT_IDENTITY" env:"VAULT_ENCRYPT_IDENTITY" ini:"vault_encrypt_identity"`
	VaultEncryptSalt     string   `name:"VAULT_ENCRYPT_SALT" env:"VAULT_ENCRYPT_SALT" ini:"vault_encrypt_salt"`
	Editor               string   `name:"EDITOR" env:"$EDITOR,EDITOR" ini:"editor" default:"vi"`

	Gathering             string   `name:"DEFAULT_GATHERING" env:"GATHERING" ini:"gathering" default:"implicit" choices:"implicit,explicit,smart"`
	GatherSubset          []string `name:"DEFAULT_GATHER_SUBSET" env:"GATHER_SUBSET" ini:"gather_subset"`
	GatherTimeout         int      `name:"DEFAULT_GATHER_TIMEOUT" env:"GATHER_TIMEOUT" ini:"gather_timeout" min:"0"`
	FactPath              string   `name:"DEFAULT_FACT_PATH" env:"FACT_PATH" ini:"fact_path"`
	FactCaching           string   `name:"CACHE_PLUGIN" env:"CACHE_PLUGIN" ini:"fact_caching" default:"memory"`
	FactCachingConnection string   `name:"CACHE_PLUGIN_CONNECTION" env:"CACHE_PLUGIN_CONNECTION" ini:"fact_caching_connection" kind:"path"`
	// FactCachingPrefix has no default, as in the jsonfile plugin.
	FactCachingPrefix  string `name:"CACHE_PLUGIN_PREFIX" env:"CACHE_PLUGIN_PREFIX" ini:"fact_caching_prefix"`
	FactCachingTimeout int    `name:"CACHE_PLUGIN_TIMEOUT" env:"CACHE_PLUGIN_TIMEOUT" ini:"fact_caching_timeout" default:"86400"`
	InjectFactsAsVars  bool   `name:"INJECT_FACTS_AS_VARS" env:"INJECT_FACT_VARS" ini:"inject_facts_as_vars" default:"true"`

	HashBehaviour   string `name:"DEFAULT_HASH_BEHAVIOUR" env:"HASH_BEHAVIOUR" ini:"hash_behaviour" default:"replace" choices:"replace,merge"`
	Jinja2Native    bool   `name:"DEFAULT_JINJA2_NATIVE" env:"JINJA2_NATIVE" ini:"jinja2_native"`
	PrivateRoleVars bool   `name:"DEFAULT_PRIVATE_ROLE_VARS" env:"PRIVATE_ROLE_VARS" ini:"private_role_vars"`
	// PrivateRoleVarsGiven is the same setting as written, or "": an explicit false makes included roles public too.
	PrivateRoleVarsGiven    string `name:"private_role_vars" env:"PRIVATE_ROLE_VARS" ini:"private_role_vars"`
	ErrorOnUndefinedVars    bool   `name:"DEFAULT_UNDEFINED_VAR_BEHAVIOR" env:"ERROR_ON_UNDEFINED_VARS" ini:"error_on_undefined_vars" default:"true"`
	AllowBrokenConditionals bool   `name:"ALLOW_BROKEN_CONDITIONALS" env:"ALLOW_BROKEN_CONDITIONALS" ini:"allow_broken_conditionals"`
	DuplicateDictKey        string `name:"DUPLICATE_YAML_DICT_KEY" env:"DUPLICATE_YAML_DICT_KEY" ini:"duplicate_dict_key" default:"warn" choices:"warn,error,ignore"`
	PlaybookVarsRoot        string `name:"PLAYBOOK_VARS_ROOT" env:"PLAYBOOK_VARS_ROOT" ini:"playbook_vars_root" default:"top" choices:"top,bottom,all"`
	// Precedence can only have its default: Load refuses any other order.
	Precedence     []string `name:"VARIABLE_PRECEDENCE" env:"PRECEDENCE" ini:"precedence" default:"all_inventory,groups_inventory,all_plugins_inventory,all_plugins_play,groups_plugins_inventory,groups_plugins_play"`
	AnsibleManaged string   `name:"DEFAULT_MANAGED_STR" ini:"ansible_managed" default:"Ansible managed"`

	Forks                      *int     `name:"DEFAULT_FORKS" env:"FORKS" ini:"forks" default:"5" min:"1"`
	Strategy                   string   `name:"DEFAULT_STRATEGY" env:"STRATEGY" ini:"strategy" default:"linear"`
	ErrorOnMissingHandler      bool     `name:"ERROR_ON_MISSING_HANDLER" env:"ERROR_ON_MISSING_HANDLER" ini:"error_on_missing_handler" default:"true"`
	InvalidTaskAttributeFailed bool     `name:"INVALID_TASK_ATTRIBUTE_FAILED" env:"INVALID_TASK_ATTRIBUTE_FAILED" ini:"invalid_task_attribute_failed" default:"true"`
	ForceHandlers              bool     `name:"DEFAULT_FORCE_HANDLERS" env:"FORCE_HANDLERS" ini:"force_handlers"`
	EnableTaskDebugger         bool     `name:"ENABLE_TASK_DEBUGGER" env:"ENABLE_TASK_DEBUGGER" ini:"enable_task_debugger"`
	ProfileLimit               string   `name:"output_limit" env:"$PROFILE_TASKS_TASK_OUTPUT_LIMIT" ini:"callback_profile_tasks.task_output_limit"`
	ProfileOrder               string   `name:"sort_order" env:"$PROFILE_TASKS_SORT_ORDER" ini:"callback_profile_tasks.sort_order"`
	ProfileSummaryOnly         bool     `name:"summary_only" env:"$PROFILE_TASKS_SUMMARY_ONLY" ini:"callback_profile_tasks.summary_only"`
	AnyErrorsFatal             bool     `name:"ANY_ERRORS_FATAL" env:"ANY_ERRORS_FATAL" ini:"any_errors_fatal"`
	TaskTimeout                int      `name:"TASK_TIMEOUT" env:"TASK_TIMEOUT" ini:"task_timeout" default:"0" min:"0"`
	PollInterval               int      `name:"DEFAULT_POLL_INTERVAL" env:"POLL_INTERVAL" ini:"poll_interval" default:"15" min:"0"`
	NoLog                      bool     `name:"DEFAULT_NO_LOG" env:"NO_LOG" ini:"no_log"`
	TagsRun                    []string `name:"TAGS_RUN" env:"RUN_TAGS" ini:"tags.run"`
	TagsSkip                   []string `name:"TAGS_SKIP" env:"SKIP_TAGS" ini:"tags.skip"`
	ModuleName                 string   `name:"DEFAULT_MODULE_NAME" ini:"module_name" default:"command"`
	ModuleArgs                 string   `name:"DEFAULT_MODULE_ARGS" env:"MODULE_ARGS" ini:"module_args"`
	RetryFilesEnabled          bool     `name:"RETRY_FILES_ENABLED" env:"RETRY_FILES_ENABLED" ini:"retry_files_enabled"`
	RetryFilesSavePath         string   `name:"RETRY_FILES_SAVE_PATH" env:"RETRY_FILES_SAVE_PATH" ini:"retry_files_save_path" kind:"path"`

	StdoutCallback        string   `name:"DEFAULT_STDOUT_CALLBACK" env:"STDOUT_CALLBACK" ini:"stdout_callback" default:"default"`
	CallbacksEnabled      []string `name:"CALLBACKS_ENABLED" env:"CALLBACKS_ENABLED" ini:"callbacks_enabled"`
	LoadCallbackPlugins   bool     `name:"DEFAULT_LOAD_CALLBACK_PLUGINS" env:"LOAD_CALLBACK_PLUGINS" ini:"bin_ansible_callbacks"`
	ResultFormat          string   `name:"result_format" env:"CALLBACK_RESULT_FORMAT" ini:"callback_result_format" default:"json" choices:"json,yaml"`
	PrettyResults         *bool    `name:"pretty_results" env:"CALLBACK_FORMAT_PRETTY" ini:"callback_format_pretty"`
	DisplaySkippedHosts   bool     `name:"DISPLAY_SKIPPED_HOSTS" env:"DISPLAY_SKIPPED_HOSTS" ini:"display_skipped_hosts" default:"true"`
	DisplayOKHosts        bool     `name:"display_ok_hosts" env:"DISPLAY_OK_HOSTS" ini:"display_ok_hosts" default:"true"`
	DisplayFailedStderr   bool     `name:"display_failed_stderr" env:"DISPLAY_FAILED_STDERR" ini:"display_failed_stderr"`
	DisplayArgsToStdout   bool     `name:"DISPLAY_ARGS_TO_STDOUT" env:"DISPLAY_ARGS_TO_STDOUT" ini:"display_args_to_stdout"`
	ShowCustomStats       bool     `name:"SHOW_CUSTOM_STATS" env:"SHOW_CUSTOM_STATS" ini:"show_custom_stats"`
	ShowPerHostStart      bool     `name:"show_per_host_start" env:"SHOW_PER_HOST_START" ini:"show_per_host_start"`
	ShowTaskPathOnFailure bool     `name:"show_task_path_on_failure" env:"SHOW_TASK_PATH_ON_FAILURE" ini:"show_task_path_on_failure"`
	CheckModeMarkers      bool     `name:"check_mode_markers" env:"CHECK_MODE_MARKERS" ini:"check_mode_markers"`
	DiffAlways            bool     `name:"DIFF_ALWAYS" env:"DIFF_ALWAYS" ini:"diff.always"`
	DiffContext           int      `name:"DIFF_CONTEXT" env:"DIFF_CONTEXT" ini:"diff.context" default:"3" min:"0"`
	MaxDiffSize           int      `name:"MAX_FILE_SIZE_FOR_DIFF" env:"MAX_DIFF_SIZE" ini:"max_diff_size" default:"104448"`
	// NoColor is also set by any non-empty NO_COLOR.
	NoColor             bool   `name:"ANSIBLE_NOCOLOR" env:"NOCOLOR" ini:"nocolor"`
	ForceColor          bool   `name:"ANSIBLE_FORCE_COLOR" env:"FORCE_COLOR" ini:"force_color"`
	Verbosity           int    `name:"DEFAULT_VERBOSITY" env:"VERBOSITY" ini:"verbosity" default:"0" min:"0"`
	DeprecationWarnings bool   `name:"DEPRECATION_WARNINGS" env:"DEPRECATION_WARNINGS" ini:"deprecation_warnings" default:"true"`
	LogPath             string `name:"DEFAULT_LOG_PATH" env:"LOG_PATH" ini:"log_path" kind:"path"`
	LogVerbosity        int    `name:"LOG_VERBOSITY" env:"LOG_VERBOSITY" ini:"log_verbosity" min:"0"`

	// origins has the variable or the file that each setting came from, if it is not at its default.
	origins map[string]string
	values  map[string]any
}
