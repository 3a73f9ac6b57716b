package main

import (
	"fmt"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"nozzle/runner/config"
)

// The flags that several commands share, by Ansible's names. A `WORD` in a usage text names the flag's value.

func toggle(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
}

func text(name, usage string, aliases ...string) cli.Flag {
	return &cli.StringFlag{Name: name, Aliases: aliases, Usage: usage}
}

func number(name, usage string, aliases ...string) cli.Flag {
	return &cli.IntFlag{Name: name, Aliases: aliases, Usage: usage, DefaultText: "see ansible.cfg"}
}

func repeated(name, usage string, aliases ...string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Aliases: aliases, Usage: usage, KeepSpace: true}
}

func generalFlags() []cli.Flag {
	return []cli.Flag{
		toggle("verbose", "show more; repeat for more still", "v"),
		toggle("version", "show the version and exit"),
	}
}

func vaultFlags() []cli.Flag {
	return []cli.Flag{
		repeated("vault-id", "a vault password, as [LABEL@]`SOURCE`: a file, a script or the word prompt"),
		repeated("vault-password-file", "read a vault password from `FILE`, or from its output if it is a script", "vault-pass-file"),
		toggle("ask-vault-password", "ask for a vault password", "ask-vault-pass", "J"),
	}
}

func inventoryFlags() []cli.Flag {
	return []cli.Flag{
		repeated("inventory", "an inventory `SOURCE`: a file, a folder, or host names with commas", "inventory-file", "i"),
		repeated("limit", "touch only the hosts that match `PATTERN`, or that @FILE lists", "l"),
		repeated("extra-vars", "set `VARIABLES`, as name=value, JSON, YAML or @FILE", "e"),
	}
}

func playbookDirFlag() cli.Flag {
	return text("playbook-dir", "look for group_vars, roles and files as if a playbook were in `FOLDER`")
}

// runFlags are those of the commands that run tasks.
func runFlags() []cli.Flag {
	return []cli.Flag{
		toggle("become", "run tasks as another user, by default root through sudo", "b"),
		text("become-user", "become `USER`"),
		text("become-method", "become by `METHOD`: sudo, su or doas"),
		toggle("ask-become-pass", "ask for the become password", "K"),
		text("become-password-file", "read the become password from `FILE`", "become-pass-file"),
		text("user", "log in as `USER`", "u"),
		text("private-key", "log in with the key in `FILE`", "key-file"),
		toggle("ask-pass", "ask for the SSH password", "k"),
		text("connection-password-file", "read the SSH password from `FILE`", "conn-pass-file"),
		text("connection", "connect by `KIND`: ssh or local", "c"),
		number("timeout", "give up connecting after `SECONDS`", "T"),
		text("ssh-common-args", "more ssh `OPTIONS`, such as -o ProxyJump=bastion"),
		text("ssh-extra-args", "the same as --ssh-common-args: more ssh `OPTIONS`"),
		text("sftp-extra-args", "accepted and unused `OPTIONS`: files travel over the one SSH connection"),
		text("scp-extra-args", "accepted and unused `OPTIONS`, likewise"),
		number("forks", "work on `N` hosts at a time", "f"),
		repeated("module-path", "look for your own modules in `FOLDER` too", "M"),
		toggle("check", "change nothing, and report what would change", "C"),
		toggle("diff", "show how files change", "D"),
		toggle("list-hosts", "list the hosts and run nothing"),
		toggle("flush-cache", "forget the cached facts of every host in the inventory"),
	}
}

// applyFlags lets flags override the settings of the same meaning.
func applyFlags(c *cli.Context, settings *config.Config) error {
	for name, setting := range map[string]*string{
		"become-user": &settings.BecomeUser, "become-method": &settings.BecomeMethod, "user": &settings.RemoteUser,
		"become-password-file": &settings.BecomePasswordFile, "connection-password-file": &settings.ConnectionPasswordFile,
		"private-key": &settings.PrivateKeyFile, "connection": &settings.Transport, "playbook-dir": &settings.PlaybookDir,
		"ssh-common-args": &settings.SSHCommonArgs, "ssh-extra-args": &settings.SSHExtraArgs,
		"encrypt-vault-id": &settings.VaultEncryptIdentity,
	} {
		if c.IsSet(name) {
			*setting = c.String(name)
		}
	}
	for name, setting := range map[string]*bool{
		"become": &settings.Become, "ask-become-pass": &settings.BecomeAskPass, "ask-pass": &settings.AskPass,
		"ask-vault-password": &settings.AskVaultPass, "diff": &settings.DiffAlways, "force-handlers": &settings.ForceHandlers,
	} {
		*setting = *setting || c.Bool(name)
	}
	settings.Verbosity += c.Count("verbose")
	if c.IsSet("timeout") {
		settings.Timeout = c.Int("timeout")
	}
	if c.IsSet("forks") {
		if settings.Forks = new(c.Int("forks")); *settings.Forks < 1 {
			return &exit{statusUsage, fmt.Errorf("--forks must be at least 1, not %d", *settings.Forks)}
		}
	}
	for _, folders := range c.StringSlice("module-path") {
		settings.Library = append(filepath.SplitList(folders), settings.Library...)
	}
	return nil
}
