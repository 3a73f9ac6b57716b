package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"nozzle/runner/vault"
)

func vaultCommand(c *console) *cli.App {
	action := func(name, args, usage string, run func(*invocation) error, flags ...cli.Flag) *cli.Command {
		return &cli.Command{
			Name: name, ArgsUsage: args, Usage: usage, Action: withSettings(c, run), HideHelpCommand: true,
			Flags: slices.Concat(flags, vaultFlags(), generalFlags()),
		}
	}
	output := text("output", "write to `FILE`, or with - to standard output")
	id := text("encrypt-vault-id", "of several passwords, encrypt with the one labelled `LABEL`")
	return &cli.App{
		Usage:     "encrypt and decrypt files and strings in Ansible Vault's format",
		ArgsUsage: "ACTION [FILE...]",
		Flags:     generalFlags(),
		Commands: []*cli.Command{
			action("create", "FILE", "write a new encrypted file in an editor", createVault, id,
				toggle("skip-tty-check", "start the editor even without a terminal")),
			action("edit", "FILE...", "change encrypted files in an editor", editVaults, id),
			action("view", "FILE...", "show encrypted files", viewVaults),
			action("encrypt", "[FILE...]", "encrypt files, or standard input", encryptFiles, output, id),
			action("decrypt", "[FILE...]", "decrypt files, or standard input", decryptFiles, output),
			action("encrypt_string", "[TEXT...]", "encrypt values for use in a YAML file", encryptStrings, output, id,
				repeated("name", "the variable's `NAME`, once for each text", "n"),
				text("stdin-name", "read the text from standard input, for the variable `NAME`"),
				toggle("prompt", "ask for the text", "p"),
				toggle("show-input", "with --prompt, show what is typed")),
			action("rekey", "FILE...", "change the password of encrypted files", rekeyVaults, id,
				text("new-vault-id", "the new password, as [LABEL@]`SOURCE`"),
				text("new-vault-password-file", "read the new password from `FILE`")),
		},
		Action: withSettings(c, func(in *invocation) error {
			return usageError(in.flags.App.Name, errors.New("an action is required: create, edit, view, encrypt, decrypt, encrypt_string or rekey"))
		}),
	}
}

// openKeyring reads the passwords, and asks for one if no source is named. A new one is asked for twice.
func (in *invocation) openKeyring(options vault.Options, isNew bool) (*vault.Keyring, error) {
	options.Ask = options.Ask || len(options.IDs)+len(options.PasswordFiles) == 0
	if isNew {
		options.Warn = nil // going on without one source would encrypt with another's password
		options.Prompt = func(prompt string) (string, error) {
			prompt = "New " + strings.Replace(prompt, "Vault password (", "vault password (", 1)
			password, err := in.askPassword(prompt)
			if err != nil {
				return "", err
			}
			again, err := in.askPassword("Confirm " + prompt)
			if err == nil && again != password {
				err = errors.New("Passwords do not match")
			}
			return password, err
		}
	}
	return vault.NewKeyring(in.flags.Context, options)
}

// sealer returns what encrypts with the password that --encrypt-vault-id names, or with the only one.
func (in *invocation) sealer(keyring *vault.Keyring) (func([]byte) ([]byte, error), error) {
	secret, err := in.encryptionSecret(keyring)
	return func(plain []byte) ([]byte, error) { return in.seal(plain, secret) }, err
}

func (in *invocation) seal(plain []byte, secret vault.Secret) ([]byte, error) {
	return vault.Encrypt(plain, secret.Password, secret.ID, []byte(in.settings.VaultEncryptSalt))
}

func (in *invocation) encryptionSecret(keyring *vault.Keyring) (vault.Secret, error) {
	wanted := in.settings.VaultEncryptIdentity
	var known []string
	for _, secret := range keyring.Secrets {
		if secret.ID == wanted || wanted == "" && len(keyring.Secrets) == 1 {
			return secret, nil
		}
		known = append(known, secret.ID)
	}
	if wanted != "" {
		return vault.Secret{}, fmt.Errorf("Did not find a match for --encrypt-vault-id=%s in the known vault-ids %s", wanted, strings.Join(known, ","))
	}
	return vault.Secret{}, &exit{statusBadOptions, fmt.Errorf(
		"the vault-ids %s are available; pick one with --encrypt-vault-id", strings.Join(known, ","))}
}

func (in *invocation) newSealer() (func([]byte) ([]byte, error), error) {
	keyring, err := in.openKeyring(in.vaultOptions(), true)
	if err != nil {
		return nil, err
	}
	return in.sealer(keyring)
}

// keyringForFiles is for an action that cannot read standard input.
func (in *invocation) keyringForFiles() (*vault.Keyring, error) {
	if in.flags.NArg() == 0 {
		return nil, usageError(in.flags.App.Name+" "+in.flags.Command.Name, errors.New("a file is required"))
	}
	return in.openKeyring(in.vaultOptions(), false)
}

func encryptFiles(in *invocation) error {
	seal, err := in.newSealer()
	if err != nil {
		return err
	}
	return in.convertFiles("Encryption successful", func(data []byte) ([]byte, error) {
		if vault.IsEncrypted(data) {
			return nil, errors.New("input is already encrypted")
		}
		return seal(data)
	})
}

func decryptFiles(in *invocation) error {
	keyring, err := in.openKeyring(in.vaultOptions(), false)
	if err != nil {
		return err
	}
	return in.convertFiles("Decryption successful", keyring.Decrypt)
}

func rekeyVaults(in *invocation) error {
	if in.flags.IsSet("new-vault-id") && in.flags.IsSet("new-vault-password-file") {
		return usageError(in.flags.App.Name+" rekey", errors.New("--new-vault-id and --new-vault-password-file are mutually exclusive"))
	}
	old, err := in.keyringForFiles()
	if err != nil {
		return err
	}
	options := in.vaultOptions()
	options.IDs, options.PasswordFiles, options.Ask = nil, nil, false
	if in.settings.VaultEncryptIdentity != "" {
		options.IDs = slices.Clone(in.settings.VaultIdentityList)
	}
	if in.flags.IsSet("new-vault-id") {
		options.IDs = slices.Insert(options.IDs, 0, in.flags.String("new-vault-id"))
	}
	if in.flags.IsSet("new-vault-password-file") {
		options.PasswordFiles = []string{in.flags.String("new-vault-password-file")}
	}
	keyring, err := in.openKeyring(options, true)
	if err != nil {
		return err
	}
	seal, err := in.sealer(keyring)
	if err != nil {
		return err
	}
	return in.convertFiles("Rekey successful", func(data []byte) ([]byte, error) {
		plain, err := old.Decrypt(data)
		if err != nil {
			return nil, err
		}
		return seal(plain)
	})
}

func viewVaults(in *invocation) error {
	keyring, err := in.keyringForFiles()
	if err != nil {
		return err
	}
	for _, path := range in.flags.Args().Slice() {
		plain, err := readConverted(path, keyring.Decrypt)
		if err != nil {
			return err
		}
		if !bytes.HasSuffix(plain, []byte("\n")) {
			plain = append(plain, '\n')
		}
		if err := in.Data(plain); err != nil {
			return err
		}
	}
	return nil
}

func createVault(in *invocation) error {
	path := in.flags.Args().First()
	if in.flags.NArg() != 1 {
		return &exit{statusBadOptions, errors.New("create takes exactly one file name")}
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(err, fmt.Errorf("%s exists, please use 'edit' instead", path))
	}
	if !in.terminal.Interactive() && !in.flags.Bool("skip-tty-check") {
		return &exit{statusBadOptions, errors.New("the editor needs a terminal, and there is none")}
	}
	seal, err := in.newSealer()
	if err != nil {
		return err
	}
	return in.edit(path, nil, nil, seal)
}

func editVaults(in *invocation) error {
	keyring, err := in.keyringForFiles()
	if err != nil {
		return err
	}
	for _, path := range in.flags.Args().Slice() {
		var sealed []byte
		var secret vault.Secret
		plain, err := readConverted(path, func(data []byte) (plain []byte, err error) {
			plain, secret, err = keyring.Open(data)
			sealed, secret.ID = data, vault.IDOf(data)
			return plain, err
		})
		if err == nil && in.flags.IsSet("encrypt-vault-id") {
			secret, err = in.encryptionSecret(keyring)
		}
		if err == nil {
			err = in.edit(path, sealed, plain, func(edited []byte) ([]byte, error) { return in.seal(edited, secret) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
