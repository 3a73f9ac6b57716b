package vault

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"nozzle/runner/pypath"
	"nozzle/runner/source"
)

// Options says where passwords come from.
type Options struct {
	// IDs are --vault-id values: [LABEL@]SOURCE, where the source is a file, a script or the word "prompt".
	IDs []string
	// PasswordFiles are --vault-password-file values.
	PasswordFiles []string
	// Ask is --ask-vault-pass.
	Ask bool
	// Identity labels passwords that have no label; it defaults to DefaultID.
	Identity string
	MatchID  bool
	// Prompt shows its text and reads a password without echo.
	Prompt func(text string) (string, error)
	// Stdin and Stderr are given to password scripts, which may talk to the user.
	Stdin  io.Reader
	Stderr io.Writer
	// Warn hears of a source that failed while another gave a password. Without it any failure is an error.
	Warn func(string)
}

// NewKeyring reads every source, in order.
func NewKeyring(ctx context.Context, options Options) (*Keyring, error) {
	identity := cmp.Or(options.Identity, DefaultID)
	ids := slices.Clone(options.IDs)
	for _, file := range options.PasswordFiles {
		ids = append(ids, identity+"@"+file)
	}
	if options.Ask {
		ids = append(ids, identity+"@prompt_ask_vault_pass")
	}
	keyring := &Keyring{MatchID: options.MatchID}
	var failures []error
	for _, id := range ids {
		label, origin, labelled := strings.Cut(id, "@")
		if !labelled {
			label, origin = "", id
		}
		label = cmp.Or(label, identity)
		password, err := options.password(ctx, keyring, label, origin)
		if err == nil && strings.TrimPrefix(password, byteOrderMark) == "" {
			err = fmt.Errorf("Invalid vault password was provided from %s: it is empty", origin)
		}
		if err != nil {
			failures = append(failures, err)
			continue
		}
		secret := Secret{ID: label, Password: password}
		if trimmed := trimPassword(password, origin); trimmed != password {
			secret.Trimmed = trimmed
		}
		keyring.Secrets = append(keyring.Secrets, secret)
	}
	if len(failures) > 0 && (keyring.Empty() || options.Warn == nil) {
		return nil, errors.Join(failures...)
	}
	for _, failure := range failures {
		options.Warn(failure.Error())
	}
	return keyring, nil
}

const (
	byteOrderMark = "\ufeff"
	// asciiSpace is what Ansible strips from a typed password and from a password file.
	asciiSpace = " \t\r\n\v\f"
)

func isPrompt(origin string) bool { return origin == "prompt" || origin == "prompt_ask_vault_pass" }

// trimPassword returns Secret.Trimmed for a password from origin.
func trimPassword(password, origin string) string {
	if isPrompt(origin) {
		return strings.TrimSpace(password)
	}
	return strings.Trim(string(trimStart([]byte(password))), asciiSpace)
}

// password reads the same bytes from origin as Ansible does.
func (o Options) password(ctx context.Context, known *Keyring, label, origin string) (string, error) {
	if isPrompt(origin) {
		if o.Prompt == nil {
			return "", errors.New("there is no terminal to ask for the vault password on")
		}
		text := "Vault password: "
		if origin == "prompt" {
			text = "Vault password (" + label + "): "
		}
		password, err := o.Prompt(text)
		return strings.Trim(password, asciiSpace), err
	}
	origin = pypath.Expand(origin) // the shell leaves the ~ of LABEL@~/file alone
	info, err := os.Stat(origin)
	if err != nil {
		return "", fmt.Errorf("cannot read the vault password file %s: %w", origin, errors.Unwrap(err))
	}
	if info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
		return o.runScript(ctx, label, origin)
	}
	data, err := source.ReadFile(origin)
	cutset := asciiSpace
	if err == nil && IsEncrypted(data) {
		cutset = "\r\n"
		data, err = known.Decrypt(data)
	}
	if err != nil {
		return "", fmt.Errorf("Could not read vault password file %s: %w", origin, err)
	}
	return string(bytes.Trim(data, cutset)), nil
}

func (o Options) runScript(ctx context.Context, label, path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	script := exec.CommandContext(ctx, path)
	if strings.HasSuffix(strings.TrimSuffix(path, filepath.Ext(path)), "-client") {
		script.Args = append(script.Args, "--vault-id", label)
	}
	script.Stdin, script.Stderr = o.Stdin, o.Stderr
	output, err := script.Output()
	if err != nil {
		failure := source.Errorf(source.Position{}, "Vault password script %s failed for vault id %q: %w", path, label, err)
		if errors.Is(err, syscall.ENOEXEC) {
			failure.Hint = "a file that only holds the password must not be executable: use chmod -x"
		}
		return "", failure
	}
	return string(bytes.Trim(output, "\r\n")), nil
}
