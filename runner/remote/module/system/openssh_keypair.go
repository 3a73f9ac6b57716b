package system

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

type keypairArgs struct {
	Path       string  `arg:"path,required,path"`
	State      string  `arg:"state" choices:"present,absent" default:"present"`
	Type       string  `arg:"type" choices:"rsa,dsa,ecdsa,ed25519" default:"rsa"`
	Size       int     `arg:"size"`
	Force      bool    `arg:"force"`
	Comment    *string `arg:"comment"`
	Passphrase string  `arg:"passphrase,secret"`
	Format     string  `arg:"private_key_format" choices:"auto,ssh" default:"auto"`
	// Backend is accepted and has no effect: ssh-keygen does all the work.
	Backend    string `arg:"backend" choices:"auto,cryptography,opensshbin" default:"auto"`
	Regenerate string `arg:"regenerate" choices:"never,fail,partial_idempotence,full_idempotence,always" default:"partial_idempotence"`
	sys.Attributes
}

func init() {
	module.Register(spec.Module{Name: "community.crypto.openssh_keypair", Summary: "Generate or remove an OpenSSH key pair.", CheckMode: true}, opensshKeypair)
}

// keygen prepares ssh-keygen, which with no terminal and no display reads a passphrase from its input, and not from argv.
func keygen(c *module.Call, passphrase string, arguments ...string) sys.Command {
	command := c.Tool(append([]string{"ssh-keygen", "-q"}, arguments...)...)
	command.Env = slices.DeleteFunc(command.Env, func(entry string) bool { return strings.HasPrefix(entry, "DISPLAY=") }).With("SSH_ASKPASS_REQUIRE=never")
	command.Stdin = strings.NewReader(strings.Repeat(passphrase+"\n", 2))
	return command
}

// keypairTask works on a private copy of the key: ssh-keygen refuses one that others can read, and a failure loses nothing.
type keypairTask struct {
	*keypairArgs
	call *module.Call
	copy string
}

type publicKey struct {
	kind, text, comment, fingerprint string
	size                             int
}

func opensshKeypair(ctx context.Context, c *module.Call, args *keypairArgs) (module.Result, error) {
	if args.Type == "ed25519" {
		args.Size = 256
	}
	args.Size = cmp.Or(args.Size, map[string]int{"rsa": 4096, "dsa": 1024, "ecdsa": 256}[args.Type])
	result := module.Result{"changed": false, "filename": args.Path, "type": args.Type, "size": args.Size}
	if info, err := os.Stat(args.Path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a directory: path must name the private key's file", args.Path)
	}
	if args.State == "absent" {
		for _, path := range []string{args.Path, args.Path + ".pub"} {
			if exists(path) {
				if result["changed"] = true; !c.Check {
					if err := os.Remove(path); err != nil {
						return nil, err
					}
				}
			}
		}
		return result, nil
	}
	if err := oneLine("comment or passphrase", *cmp.Or(args.Comment, new("")), args.Passphrase); err != nil {
		return nil, err
	}
	private, err := os.MkdirTemp("", "nozzle-key")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(private)
	return result, (&keypairTask{args, c, private + "/key"}).ensure(ctx, result)
}

func (t *keypairTask) ensure(ctx context.Context, result module.Result) error {
	key, usable, err := t.existing(ctx)
	if err != nil {
		return err
	}
	if !usable {
		if result["changed"] = true; t.call.Check {
			return nil
		}
		if key, err = t.generate(ctx); err != nil {
			return err
		}
	}
	// The .pub file's comment is the one that counts, if that file belongs to this key.
	listed, belongs := strings.CutPrefix(strings.TrimSpace(joinLines(fileLines(t.Path+".pub"))), key.text)
	if belongs {
		key.comment = strings.TrimSpace(listed)
	}
	newComment := t.Comment != nil && *t.Comment != key.comment
	if newComment {
		key.comment = *t.Comment
		if err := keygen(t.call, t.Passphrase, "-c", "-C", key.comment, "-f", t.copy).Do(ctx); err != nil {
			return err
		}
	}
	result["type"], result["size"], result["fingerprint"], result["public_key"], result["comment"] = key.kind, key.size, key.fingerprint, key.text, key.comment

	secret, err := os.ReadFile(t.copy)
	if err != nil {
		return err
	}
	for _, file := range []struct {
		path, mode string
		content    []byte
		stale      bool
	}{
		{t.Path, "0600", secret, !usable || newComment},
		{t.Path + ".pub", "0644", []byte(key.text + " " + key.comment + "\n"), !belongs || newComment},
	} {
		attributes, path := t.Attributes, sys.Resolve(file.path)
		if attributes.Mode == nil && !exists(path) {
			attributes.Mode = file.mode
		}
		if file.stale && !t.call.Check {
			if err := sys.WriteFile(ctx, t.call.Env, path, bytes.NewReader(file.content), attributes); err != nil {
				return err
			}
		}
		change, err := attributes.Apply(ctx, t.call.Env, path, t.call.Check)
		if err != nil {
			return err
		}
		if file.stale || change.Any() {
			result["changed"] = true
		}
	}
	return nil
}

// existing copies the key that is there, and says whether it may stay.
func (t *keypairTask) existing(ctx context.Context) (key publicKey, usable bool, err error) {
	secret, err := os.ReadFile(t.Path)
	if t.Force || t.Regenerate == "always" || errors.Is(err, fs.ErrNotExist) {
		return key, false, nil
	}
	if err == nil {
		err = os.WriteFile(t.copy, secret, 0o600)
	}
	if err != nil {
		return key, false, err
	}
	key, err = t.describe(ctx, t.Passphrase)
	if err == nil && t.Passphrase != "" {
		if _, locked := t.describe(ctx, ""); locked == nil {
			err = errors.New("it has no passphrase, and the task gives one")
		}
	}
	switch {
	case err != nil && t.Regenerate == "full_idempotence":
		return key, false, nil
	case err != nil:
		return key, false, fmt.Errorf("Unable to read the key, which force or regenerate=full_idempotence would replace: %w", err)
	case key.kind == t.Type && key.size == t.Size || t.Regenerate == "never":
		return key, true, nil
	case t.Regenerate == "fail":
		return key, false, fmt.Errorf("the key has another type or size than asked for: it is %s of %d bits", key.kind, key.size)
	}
	return key, false, nil
}

func (t *keypairTask) generate(ctx context.Context) (publicKey, error) {
	t.copy += "-new"
	comment := *cmp.Or(t.Comment, new(""))
	if err := keygen(t.call, t.Passphrase, "-t", t.Type, "-b", strconv.Itoa(t.Size), "-C", comment, "-f", t.copy).Do(ctx); err != nil {
		return publicKey{}, err
	}
	return t.describe(ctx, t.Passphrase)
}

func (t *keypairTask) describe(ctx context.Context, passphrase string) (publicKey, error) {
	line, err := keygen(t.call, passphrase, "-y", "-f", t.copy).Output(ctx)
	if err != nil {
		return publicKey{}, err
	}
	list := t.call.Tool("ssh-keygen", "-l", "-f", "-")
	list.Stdin = strings.NewReader(line)
	summary, err := list.Output(ctx)
	if err != nil {
		return publicKey{}, err
	}
	// "ALGORITHM KEY [COMMENT]" and "BITS FINGERPRINT COMMENT (TYPE)".
	parts, facts := append(strings.SplitN(strings.TrimSpace(line), " ", 3), ""), strings.Fields(summary)
	if len(parts) < 3 || len(facts) < 3 {
		return publicKey{}, fmt.Errorf("ssh-keygen described the key as %q", summary)
	}
	size, err := strconv.Atoi(facts[0])
	return publicKey{strings.ToLower(strings.Trim(facts[len(facts)-1], "()")), parts[0] + " " + parts[1], parts[2], facts[1], size}, err
}
