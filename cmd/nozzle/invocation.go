package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"nozzle/inventory"
	"nozzle/runner/config"
	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vars"
	"nozzle/runner/vault"
	"nozzle/runner/yamldoc"
)

// invocation is what every command starts from: flags, settings and vault passwords.
type invocation struct {
	*console
	flags    *cli.Context
	settings *config.Config
	yaml     *yamldoc.Loader
	core     coreVersion
}

// withSettings makes a command's action from a function that takes an invocation. It serves --version itself.
func withSettings(c *console, action func(*invocation) error) cli.ActionFunc {
	return withVersionSearch(c, func(*invocation, string) string { return "" }, action)
}

// withVersionSearch is withSettings for a command that follows the ansible-core version declared above a directory.
func withVersionSearch(c *console, getDirectory func(*invocation, string) string, action func(*invocation) error) cli.ActionFunc {
	return func(flags *cli.Context) error {
		dir, err := os.Getwd()
		if err != nil {
			return err
		}
		settings, err := config.Load(os.Environ(), dir)
		if err != nil {
			return &exit{statusBadOptions, err}
		}
		in := &invocation{console: c, flags: flags, settings: settings}
		in.yaml = &yamldoc.Loader{Warn: c.Warn, DuplicateKeys: settings.DuplicateDictKey}
		if err := in.selectCoreVersion(getDirectory(in, dir)); err != nil {
			return err
		}
		c.Behaviour = settings.Behaviour
		if flags.Bool("version") {
			c.Println(in.formatVersion())
			return nil
		}
		if err := applyFlags(flags, settings); err != nil {
			return err
		}
		c.Colour = settings.ForceColor || c.Colour && !settings.NoColor
		if settings.LogPath != "" {
			log, err := os.OpenFile(settings.LogPath, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
			if err != nil {
				c.Warn("not logging: " + err.Error())
			} else {
				c.Log = log // open until the process ends, so that a final error is logged too
			}
		}
		for _, warning := range settings.Warnings {
			c.Warn(warning)
		}
		// Loading allocates tens of megabytes in its first moments. Untouched ballast costs no memory, and spares it the
		// many collections of a heap that starts from nothing.
		ballast := make([]byte, 16<<20)
		defer runtime.KeepAlive(ballast)
		return action(in)
	}
}

// announceSettings says, under -v, which settings a run has. It leaves JSON output a single document.
func (in *invocation) announceSettings() {
	if in.settings.Verbosity == 0 || strings.HasSuffix(in.settings.StdoutCallback, "json") {
		return
	}
	if in.settings.Verbosity > 1 {
		in.Println(in.formatVersion())
	} else {
		in.Println("Using the behaviour of " + in.core.describeBehaviour())
	}
	if in.settings.File == "" {
		in.Println("No config file found; using defaults")
	} else {
		in.Println("Using " + in.settings.File + " as config file")
	}
}

func (in *invocation) askPassword(prompt string) (string, error) {
	return in.terminal.Line(in.flags.Context, prompt, false)
}

func (in *invocation) vaultOptions() vault.Options {
	options := vault.Options{
		IDs:           slices.Concat(in.settings.VaultIdentityList, in.flags.StringSlice("vault-id")),
		PasswordFiles: in.flags.StringSlice("vault-password-file"),
		Ask:           in.settings.AskVaultPass, Identity: in.settings.VaultIdentity, MatchID: in.settings.VaultIDMatch,
		Prompt: in.askPassword, Stdin: os.Stdin, Stderr: os.Stderr, Warn: in.Warn,
	}
	if in.settings.VaultPasswordFile != "" {
		options.PasswordFiles = append(options.PasswordFiles, in.settings.VaultPasswordFile)
	}
	return options
}

// openStore reads the vault passwords, -e and the inventory. magic holds the variables that describe the run,
// and is nil if no task is to run.
func (in *invocation) openStore(magic *value.Dict) (store *vars.Store, err error) {
	ctx, runsTasks := in.flags.Context, magic != nil
	if in.yaml.Keyring, err = vault.NewKeyring(ctx, in.vaultOptions()); err != nil {
		return nil, err
	}
	extra, err := readExtraVars(in.flags.StringSlice("extra-vars"), in.yaml, in.settings.HashBehaviour == "merge")
	if err != nil {
		return nil, err
	}
	sources, err := in.inventorySources()
	if err != nil {
		return nil, err
	}
	magic = value.Merge(in.describeRun(sources), magic)
	options := vars.Options{Loader: in.yaml, Config: in.settings, Extra: extra, Magic: magic, Warn: in.Warn}
	options.Inventory, err = inventory.Load(ctx, sources, inventory.Options{
		Loader: in.yaml, Warn: in.Warn, Stderr: os.Stderr, ExtraVars: extra, Evaluate: vars.InventoryEvaluator(ctx, options),
		KeepLocked:       runsTasks, // the engine asks host by host
		IgnoreExtensions: in.settings.InventoryIgnoreExtensions, IgnorePatterns: in.settings.InventoryIgnorePatterns,
		ForceValidGroupNames: in.settings.ForceValidGroupNames, MergeDicts: in.settings.HashBehaviour == "merge",
	})
	if err != nil {
		return nil, err
	}
	if len(sources) == 0 && in.settings.InventoryUnparsedWarning {
		in.Warn("No inventory was parsed, only implicit localhost is available")
	}
	return vars.NewStore(ctx, options)
}

func (in *invocation) inventorySources() ([]string, error) {
	if !in.flags.IsSet("inventory") {
		return in.settings.InventorySources(), nil
	}
	sources := slices.Clone(in.flags.StringSlice("inventory"))
	for i, name := range sources {
		if strings.TrimSpace(name) == "" {
			return nil, source.Errorf(source.Position{}, "-i was given an empty name").Hintf("is a shell variable unset?")
		}
		if rest, ok := strings.CutPrefix(name, "~/"); ok {
			name = filepath.Join(os.Getenv("HOME"), rest)
		}
		if !strings.Contains(name, ",") {
			absolute, err := filepath.Abs(name)
			if sources[i] = absolute; err != nil {
				return nil, err
			}
		}
	}
	return sources, nil
}

// limit is the text of --limit, or nil. Of several, Ansible silently takes the last, so that `-l w1 -l '!cp1'` means
// nearly every host; here that is an error.
func (in *invocation) limit(hosts *inventory.Inventory) (*string, error) {
	var last *string
	for _, pattern := range in.flags.StringSlice("limit") {
		if path, isFile := strings.CutPrefix(pattern, "@"); isFile && strings.ContainsAny(path, " :") {
			if _, err := os.Stat(path); err == nil {
				pattern += "," // where there is a comma, spaces and colons part no terms
			}
		}
		if _, err := hosts.Limit(pattern); err != nil {
			return nil, err
		}
		if last != nil && *last != pattern {
			return nil, source.Errorf(source.Position{}, "--limit is given more than once: %q and %q", *last, pattern).
				Hintf("join them in one: a,b for both sets, a:&b for the hosts in both")
		}
		last = &pattern
	}
	return last, nil
}

func (in *invocation) describeRun(sources []string) *value.Dict {
	magic := value.DictOf(
		"ansible_check_mode", in.flags.Bool("check"), "ansible_diff_mode", in.settings.DiffAlways,
		"ansible_forks", cmp.Or(in.settings.Forks, new(5)), "ansible_verbosity", in.settings.Verbosity,
		"ansible_inventory_sources", sources, "ansible_config_file", nil, "ansible_playbook_python", "python3",
	)
	if in.settings.File != "" {
		magic.Set("ansible_config_file", in.settings.File)
	}
	if limits := in.flags.StringSlice("limit"); limits != nil {
		magic.Set("ansible_limit", limits[0])
	}
	return magic
}

// passwords reads the SSH password, and puts the become password into the settings.
func (in *invocation) passwords() (ssh string, err error) {
	s := in.settings
	becomePrompt := "BECOME password: "
	switch {
	case s.AskPass:
		ssh, err = in.askPassword("SSH password: ")
		becomePrompt = "BECOME password[defaults to SSH password]: "
	case s.ConnectionPasswordFile != "":
		ssh, err = in.passwordFile(s.ConnectionPasswordFile)
	}
	switch {
	case err != nil:
	case s.BecomeAskPass:
		s.BecomePassword, err = in.askPassword(becomePrompt)
		if s.AskPass {
			s.BecomePassword = cmp.Or(s.BecomePassword, ssh)
		}
	case s.BecomePasswordFile != "":
		s.BecomePassword, err = in.passwordFile(s.BecomePasswordFile)
	}
	return ssh, err
}

// passwordFile reads a password from a file, from a script's output, or, for "-", from standard input.
func (in *invocation) passwordFile(path string) (string, error) {
	if path == "-" {
		path = "/dev/stdin"
	}
	keyring, err := vault.NewKeyring(in.flags.Context, vault.Options{PasswordFiles: []string{path}, Stdin: os.Stdin, Stderr: os.Stderr})
	if err != nil {
		return "", fmt.Errorf("cannot read the password in %s: %w", path, err)
	}
	if keyring.Empty() {
		return "", errors.New("the password file " + path + " is empty")
	}
	secret := keyring.Secrets[0]
	if strings.HasPrefix(secret.Password, "\ufeff") { // no account's password starts with a byte order mark
		return secret.Trimmed, nil
	}
	return secret.Password, nil
}
