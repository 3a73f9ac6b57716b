package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type authorizedKeyArguments struct {
	User          string  `arg:"user,required"`
	Key           string  `arg:"key,required"`
	Path          string  `arg:"path,path"`
	State         string  `arg:"state" choices:"absent,present" default:"present"`
	ManageDir     bool    `arg:"manage_dir" default:"true"`
	KeyOptions    *string `arg:"key_options"`
	Comment       *string `arg:"comment"`
	Exclusive     bool    `arg:"exclusive"`
	ValidateCerts bool    `arg:"validate_certs" default:"true"`
	Follow        bool    `arg:"follow"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.posix.authorized_key", Summary: "Add keys to a user's authorized_keys, or remove them.", CheckMode: true,
	}, runAuthorizedKey)
}

// authorizedKey is a line of an authorized_keys file, as sshd(8) describes it.
type authorizedKey struct{ options, kind, key, comment string }

func parseAuthorizedKey(line string) (k authorizedKey, ok bool) {
	isKind := func(word string) bool {
		return slices.ContainsFunc([]string{"ssh-", "ecdsa-", "sk-", "rsa-sha2-", "webauthn-sk-"}, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
	}
	words := splitOutsideQuotes(strings.TrimSpace(line), " \t")
	if len(words) > 0 && !isKind(words[0]) {
		k.options, words = words[0], words[1:]
	}
	if len(words) < 2 || !isKind(words[0]) || strings.HasPrefix(k.options, "#") {
		return k, false
	}
	k.kind, k.key, k.comment = words[0], words[1], strings.Join(words[2:], " ")
	return k, true
}

// splitOutsideQuotes drops empty parts, and keeps the quotes.
func splitOutsideQuotes(text, separators string) []string {
	quoted, escaped := false, false
	var parts []string
	start := 0
	for i := 0; i <= len(text); i++ {
		if i == len(text) || !quoted && strings.IndexByte(separators, text[i]) >= 0 {
			if i > start {
				parts = append(parts, text[start:i])
			}
			start, escaped = i+1, false
			continue
		}
		quoted = quoted != (text[i] == '"' && !escaped)
		escaped = text[i] == '\\'
	}
	return parts
}

// String ends with a space if there is no comment, as Ansible's lines do.
func (k authorizedKey) String() string {
	return strings.TrimLeft(strings.Join([]string{k.options, k.kind, k.key, k.comment}, " "), " ") + "\n"
}

// equals disregards the order of options.
func (k authorizedKey) equals(other authorizedKey) bool {
	for _, key := range []*authorizedKey{&k, &other} {
		key.options = strings.Join(slices.Sorted(slices.Values(splitOutsideQuotes(key.options, ","))), ",")
	}
	return k == other
}

func runAuthorizedKey(ctx context.Context, c *module.Call, a *authorizedKeyArguments) (module.Result, error) {
	keys, err := a.keys(ctx, c)
	if err != nil {
		return nil, err
	}
	user, found := sys.NewAccounts(ctx, c.Env).User(a.User)
	switch {
	case !found && c.Check && a.Path == "":
		return nil, errors.New("the user does not exist yet, so check mode needs path to find the key file")
	case !found && !c.Check:
		return nil, fmt.Errorf("Failed to lookup user %s", a.User)
	}
	file := cmp.Or(a.Path, join(user.Home, ".ssh/authorized_keys"))
	owned := sys.Attributes{Owner: strconv.Itoa(user.UID), Group: strconv.Itoa(user.GID), Mode: 0o700}
	edited, err := c.Edit(ctx, module.Target{Path: file, ReplaceLink: !a.Follow, MakeParents: !a.ManageDir}, func(old string, _ bool) (string, error) {
		text := a.rewrite(old, keys)
		if text == old || c.Check || !a.ManageDir {
			return text, nil
		}
		if err := os.Mkdir(filepath.Dir(file), 0o700); err != nil && !os.IsExist(err) {
			return "", err
		}
		_, err := owned.Apply(ctx, c.Env, filepath.Dir(file), false)
		return text, errors.Join(err, sys.RestoreLabel(ctx, c.Env, filepath.Dir(file)))
	})
	if owned.Mode = 0o600; err == nil && edited.Content && !c.Check {
		if a.Follow {
			file = sys.Resolve(file)
		}
		if _, err = owned.Apply(ctx, c.Env, file, false); errors.Is(err, os.ErrPermission) {
			c.Warnf("%s is written, but only root can give it to %s: %v", file, a.User, err)
			err = nil
		}
		err = errors.Join(err, sys.RestoreLabel(ctx, c.Env, file)) // sshd may not read a file with another context
	}
	result := module.Result{
		"changed": edited.Changed(), "keyfile": file, "path": nilIfEmpty(a.Path), "user": a.User, "key": a.Key, "state": a.State,
		"exclusive": a.Exclusive, "manage_dir": a.ManageDir, "key_options": a.KeyOptions, "comment": a.Comment, "follow": a.Follow,
		"validate_certs": a.ValidateCerts,
	}
	if c.Diff && edited.Content {
		edited.Diff["before_header"], edited.Diff["after_header"] = file, file
		result["diff"] = edited.Diff
	}
	return c.Describe(ctx, result, a.Path), err
}

// keys reads the task's keys, which it may name by URL.
func (a *authorizedKeyArguments) keys(ctx context.Context, c *module.Call) (keys []authorizedKey, _ error) {
	text := a.Key
	if scheme, _, _ := strings.Cut(text, "://"); scheme == "http" || scheme == "https" || scheme == "file" {
		download := *c
		download.Check = false
		answer, err := download.Delegate(ctx, "ansible.builtin.uri", value.DictOf("url", text, "return_content", true, "validate_certs", a.ValidateCerts))
		if err != nil {
			return nil, fmt.Errorf("Error getting key from: %s: %w", text, err)
		}
		text = value.Str(answer["content"])
	}
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		key, ok := parseAuthorizedKey(line)
		if !ok {
			return nil, fmt.Errorf("invalid key specified: %s", line)
		}
		if a.KeyOptions != nil {
			key.options = *a.KeyOptions
		}
		if a.Comment != nil {
			key.comment = *a.Comment
		}
		if strings.ContainsAny(key.options+key.comment, "\r\n") {
			return nil, errors.New("key_options and comment must each be one line")
		}
		keys = append(keys, key)
	}
	if keys == nil && a.Exclusive && a.State == "present" && a.Key != text {
		return nil, fmt.Errorf("%s lists no key, and exclusive would remove every key of %s", a.Key, a.User)
	}
	return keys, nil
}

// rewrite appends new and changed keys, and leaves other lines as they are.
func (a *authorizedKeyArguments) rewrite(old string, keys []authorizedKey) string {
	var text strings.Builder
	isWritten := map[string]bool{}
	for line := range strings.Lines(old) {
		current, isKey := parseAuthorizedKey(line)
		index := slices.IndexFunc(keys, func(k authorizedKey) bool { return isKey && k.key == current.key })
		isPresent := a.State == "present"
		if index < 0 && (!a.Exclusive || !isPresent) || index >= 0 && isPresent && current.equals(keys[index]) {
			text.WriteString(line)
			isWritten[current.key] = true
		}
	}
	edited := text.String()
	for _, key := range keys {
		if a.State == "present" && !isWritten[key.key] {
			edited, isWritten[key.key] = terminated(edited)+key.String(), true
		}
	}
	return edited
}
