package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

const aptKeyring = "/etc/apt/trusted.gpg"

type aptKeyArgs struct {
	ID            string `arg:"id"`
	URL           string `arg:"url"`
	Data          string `arg:"data"`
	File          string `arg:"file,path"`
	Keyserver     string `arg:"keyserver"`
	Keyring       string `arg:"keyring,path"`
	State         string `arg:"state" choices:"absent,present" default:"present"`
	ValidateCerts bool   `arg:"validate_certs" default:"true"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.apt_key", Summary: "Add or remove a key that apt trusts", CheckMode: true,
		Exclusive: [][]string{{"data", "file", "keyserver", "url"}}, OneOf: [][]string{{"id", "data", "file", "keyserver", "url"}},
	}, aptKey)
}

// aptKey edits the keyrings itself, since recent releases have no apt-key program and small ones no gpg.
func aptKey(ctx context.Context, c *module.Call, args *aptKeyArgs) (_ module.Result, err error) {
	id, valid := keyID(args.ID)
	var offered []publicKey
	switch {
	case args.ID == "" && args.Keyserver != "":
		return nil, errors.New("Missing key_id, required with keyserver.")
	case args.ID == "":
		if offered, err = args.fetch(ctx, c, ""); err != nil {
			return nil, err
		}
		id = offered[0].fingerprints[0]
	case !valid:
		return nil, errors.New("Invalid key_id: it must be 8, 16 or more hexadecimal digits")
	}
	defaultKeyring, err := args.findDefaultKeyring(ctx, c, id)
	if err != nil {
		return nil, err
	}
	holders, before, err := args.survey(id, defaultKeyring)
	if err != nil {
		return nil, err
	}
	long := id[max(0, len(id)-16):]
	result := module.Result{"id": cmp.Or(args.ID, long), "key_id": cmp.Or(args.ID, long), "fp": long, "short_id": id[len(id)-8:], "before": before}
	if (holders != nil) == (args.State == "present") {
		return result, nil
	}
	if result["changed"] = true; c.Check {
		return result, nil
	}
	if args.State == "present" {
		if offered == nil {
			if offered, err = args.fetch(ctx, c, id); err != nil {
				return nil, err
			}
		}
		holders = []string{defaultKeyring}
	} else {
		offered = nil
	}
	for _, path := range holders {
		if err := editKeyring(ctx, c, path, id, offered); err != nil {
			return nil, err
		}
	}
	_, result["after"], err = args.survey(id, defaultKeyring)
	return result, err
}

// findDefaultKeyring returns the keyring that a new key goes to. From 2.9.24 on, apt does not read /etc/apt/trusted.gpg.
func (args *aptKeyArgs) findDefaultKeyring(ctx context.Context, c *module.Call, id string) (string, error) {
	if args.Keyring != "" || args.State == "absent" {
		return cmp.Or(args.Keyring, aptKeyring), nil
	}
	setting, err := c.Tool("apt-config", "shell", "KEYRING", "Dir::Etc::trusted").Output(ctx)
	if setting == "" {
		return aptKeyring + ".d/" + id[max(0, len(id)-16):] + ".gpg", err
	}
	return aptKeyring, err
}

// survey finds the keyrings that hold id, and lists the ids in all of them.
func (args *aptKeyArgs) survey(id, defaultKeyring string) (holders, ids []string, err error) {
	paths := []string{args.Keyring}
	if args.Keyring == "" {
		paths, _ = filepath.Glob(aptKeyring + ".d/*.[ga][ps][gc]")
		if !slices.Contains(paths, defaultKeyring) {
			paths = append(paths, defaultKeyring)
		}
	}
	for _, path := range paths {
		text, err := readOptional(path)
		if err != nil {
			return nil, nil, err
		}
		// apt too passes over a keyring that it cannot understand.
		keys, _ := parseKeys(text)
		for _, key := range keys {
			for _, fingerprint := range key.fingerprints {
				ids = append(ids, fingerprint[len(fingerprint)-16:])
			}
		}
		if slices.ContainsFunc(keys, func(k publicKey) bool { return k.has(id) }) {
			holders = append(holders, path)
		}
	}
	return holders, ids, nil
}

// fetch reads the task's keys, and makes sure that id is among them.
func (args *aptKeyArgs) fetch(ctx context.Context, c *module.Call, id string) (keys []publicKey, err error) {
	text, location := args.Data, cmp.Or(args.File, args.URL)
	if args.Keyserver != "" {
		location = keyserverURL(args.Keyserver) + "/pks/lookup?op=get&options=mr&search=0x" + id
	}
	if location != "" {
		if text, err = readSmall(ctx, c, location, args.ValidateCerts); err != nil {
			return nil, err
		}
	} else if text == "" {
		return nil, errors.New("No key to add: give one of data, file, keyserver and url")
	}
	if keys, err = parseKeys(text); err != nil || keys == nil {
		return nil, fmt.Errorf("Unable to extract key: %w", errNotKeys)
	}
	wanted := slices.DeleteFunc(slices.Clone(keys), func(k publicKey) bool { return !k.has(id) })
	if len(wanted) == 0 {
		return nil, fmt.Errorf("the key is %s, not %s; nothing was added", keys[0].fingerprints[0], id)
	}
	if args.Keyserver != "" { // a keyserver may add whatever it likes
		return wanted, nil
	}
	return keys, nil
}

func keyserverURL(server string) string {
	scheme, host, found := strings.Cut(strings.TrimSuffix(server, "/"), "://")
	if !found {
		scheme, host = "hkp", scheme
	}
	if scheme == "hkp" && !strings.Contains(host, ":") {
		host += ":11371"
	}
	return strings.Replace(scheme, "hkp", "http", 1) + "://" + host
}

// editKeyring removes the key with id, and adds those of added that are new.
func editKeyring(ctx context.Context, c *module.Call, path, id string, added []publicKey) error {
	isEmpty := false
	_, err := c.Edit(ctx, readable(path), func(old string, _ bool) (string, error) {
		keys, err := parseKeys(old)
		if err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		var packets []byte
		seen := map[string]bool{}
		for _, key := range append(slices.DeleteFunc(keys, func(k publicKey) bool { return k.has(id) }), added...) {
			if identity := strings.Join(key.fingerprints, " "); !seen[identity] {
				seen[identity], packets = true, append(packets, key.packets...)
			}
		}
		isEmpty = packets == nil
		if !isEmpty && strings.HasSuffix(path, ".asc") {
			return armor(packets), nil
		}
		return string(packets), nil
	})
	if err == nil && isEmpty && filepath.Dir(path) == aptKeyring+".d" {
		return os.Remove(path)
	}
	return err
}

// readable is a file that apt's unprivileged helpers can read whatever the umask is.
func readable(path string) module.Target {
	return module.Target{Path: path, MakeParents: true, Attributes: sys.Attributes{Mode: 0o644}}
}
