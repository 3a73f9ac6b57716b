package compat

// Changes to modules, facts, filters, lookups and settings.
var (
	RevisedNumberParsing = enableSince(18, "`human_to_bytes` takes `MB` or `megabyte`, not `megabytes`. 2.0 is a valid `int` option.")
	TimedOutResult       = enableSince(18, "The result of a task that exceeds its `timeout` has `timedout.period`.")
	ExtendedFacts        = enableSince(18, "Facts include `systemd` and the CPU's `flags`. A device's `sectors` is an integer.")
	NoGatherConfig       = enableSince(18, "The settings `gather_subset`, `gather_timeout` and `fact_path` have no effect.")
	FollowedHardLinks    = enableSince(18, "`file` with `state=hard` and `follow` links to the target of a `src` that is a symlink.")

	BooleanAsyncState = enableSince(19, "`started` and `finished` of an async result are booleans, not 1 and 0.")
	NullArguments     = enableSince(19, "None does not select an argument's default: it is an empty string, or an error for other types.")
	RevisedResultKeys = enableSince(19, "`file`, `copy` and `template` fill in `diff` only under `--diff`. `iptables` returns `wait`.")
	RevisedMessages   = enableSince(19, "`command`, `slurp`, task timeouts and argument specs have reworded error messages.")
	INIInventoryFiles = enableSince(19, "`.ini` files in an inventory directory are read.")
	DistributionNames = enableSince(19, "The `distribution` fact identifies Linux Mint Debian Edition, and SLES_SAP by `VARIANT_ID`.")

	UniversalNewlines  = enableSince(20, "`lineinfile` and `replace` read CRLF as LF, and write LF when they change a file.")
	VolumeGroupVolumes = enableSince(20, "Each volume group in the `lvm` fact has `lvs`.")

	DatetimeStrftime    = enableSince(21, "`strftime` keeps fractions of a second for `%f`. Without `utc`, `%z` and `%Z` are empty.")
	EncodedHashSalt     = enableSince(21, "`password_hash` and the `password` lookup encode a given salt, as libxcrypt does.")
	ExtendedResultKeys  = enableSince(21, "`stat` and `find` return `disk_usage_bytes` and `blocks`. `user` returns all `groups`.")
	RevisedModuleChecks = enableSince(21, "`user` needs `groups` for `append`, and ignores `seuser` without SELinux. "+
		"`git` in check mode fails for an unknown `version`.")
	VerbatimSourceNames = enableSince(21, "`deb822_repository` keeps case, dots and underscores in the name of a new file.")
	RemoteDirectoryMode = enableSince(21, "`copy` of a directory with `remote_src` applies `directory_mode` to the top directory.")
	NonZeroExitMessage  = enableSince(21, "A failed command's `msg` is \"The command exited with a non-zero return code.\"")
)
