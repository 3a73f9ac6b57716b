package packages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type rpmKeyArgs struct {
	Key           string   `arg:"key,required"`
	Fingerprints  []string `arg:"fingerprint"`
	State         string   `arg:"state" choices:"absent,present" default:"present"`
	ValidateCerts bool     `arg:"validate_certs" default:"true"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.rpm_key", Summary: "Add or remove a key that rpm trusts", CheckMode: true}, rpmKey)
}

func rpmKey(ctx context.Context, c *module.Call, args *rpmKeyArgs) (module.Result, error) {
	var offered []publicKey
	id, isID := keyID(args.Key)
	if !isID {
		text, err := readSmall(ctx, c, args.Key, args.ValidateCerts)
		if err != nil {
			return nil, fmt.Errorf("Not a valid key: %w", err)
		}
		if offered, err = parseKeys(text); err != nil || offered == nil {
			return nil, fmt.Errorf("Not a public key: %w", errNotKeys)
		}
		id = offered[0].fingerprints[0]
	}
	// rpm keeps each key as a package, with the key itself for a description.
	records, err := c.Tool("rpm", "--query", "--all", "--queryformat", `%{VERSION}-%{RELEASE}|%{DESCRIPTION}\n@@\n`, "gpg-pubkey").Output(ctx)
	if err != nil {
		return nil, err
	}
	var installed []string
	for record := range strings.SplitSeq(records, "\n@@\n") {
		version, description, _ := strings.Cut(record, "|")
		if keys, _ := parseKeys(description); slices.ContainsFunc(keys, func(k publicKey) bool { return k.has(id) }) {
			installed = append(installed, "gpg-pubkey-"+version)
		}
	}
	switch {
	case (installed != nil) == (args.State == "present"):
		return module.Result{}, nil
	case args.State == "present":
		err = importRPMKeys(ctx, c, offered, args.Fingerprints)
	case !c.Check:
		err = runRPMTransaction(ctx, c, append([]string{"--erase", "--allmatches"}, installed...)...)
	}
	return module.Result{"changed": err == nil}, err
}

// importRPMKeys imports only the keys that have one of fingerprints, as the primary key or a subkey, if any are given.
func importRPMKeys(ctx context.Context, c *module.Call, keys []publicKey, fingerprints []string) error {
	if keys == nil {
		return errors.New("key must be a file or a URL to be imported")
	}
	var expected []string
	for _, fingerprint := range fingerprints {
		if id, _ := keyID(fingerprint); id != "" {
			expected = append(expected, id)
		}
	}
	isExpected := func(fingerprint string) bool { return slices.Contains(expected, fingerprint) }
	var text strings.Builder
	for _, key := range keys {
		if expected == nil || slices.ContainsFunc(key.fingerprints, isExpected) {
			text.WriteString(armor(key.packets))
		}
	}
	if text.Len() == 0 {
		return fmt.Errorf("fingerprint '%s' does not match the key fingerprint '%s'", strings.Join(expected, ", "), keys[0].fingerprints[0])
	}
	if c.Check {
		return nil
	}
	var files packageFiles
	defer files.remove()
	path, err := files.newPath(".asc")
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		return err
	}
	return runRPMTransaction(ctx, c, "--import", path)
}

func runRPMTransaction(ctx context.Context, c *module.Call, arguments ...string) error {
	command := c.Tool(append([]string{"rpm"}, arguments...)...)
	command.Transaction = true
	return command.Do(ctx)
}
