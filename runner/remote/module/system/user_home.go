package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"nozzle/runner/remote/sys"
)

type sshKeyArgs struct {
	GenerateSSHKey bool   `arg:"generate_ssh_key"`
	KeyBits        int    `arg:"ssh_key_bits"`
	KeyType        string `arg:"ssh_key_type" default:"rsa"`
	// KeyFile is not flagged as a path, since it starts from the user's home.
	KeyFile       string  `arg:"ssh_key_file"`
	KeyComment    *string `arg:"ssh_key_comment"`
	KeyPassphrase string  `arg:"ssh_key_passphrase,secret"`
}

func ownedBy(path string, uid int) bool {
	info, err := os.Stat(path)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == uid
}

// makeHomeParents does what older releases of useradd do not.
func (t *userTask) makeHomeParents() error {
	if !t.CreateHome || t.Home == "" {
		return nil
	}
	return os.MkdirAll(filepath.Dir(filepath.Clean(t.Home)), 0o755)
}

// ensureHome makes a missing home of an account that exists, as useradd would have.
func (t *userTask) ensureHome(ctx context.Context, account sys.User) error {
	home := cmp.Or(t.Home, account.Home)
	if !t.CreateHome || home == "" || exists(home) {
		return nil
	}
	t.result["changed"] = true
	if t.call.Check {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(home)), 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(home, 0o700); err != nil {
		return err
	}
	if err := sys.RestoreLabel(ctx, t.call.Env, home); err != nil {
		return err
	}
	if skeleton := cmp.Or(t.Skeleton, "/etc/skel") + "/."; exists(skeleton) {
		if err := apply(ctx, t.call, "cp", "-RP", "--preserve=mode,timestamps", "--", skeleton, home); err != nil {
			return err
		}
	}
	if err := os.Chmod(home, homeMode(fileLines("/etc/login.defs"), t.Umask)); err != nil {
		return err
	}
	return apply(ctx, t.call, "chown", "-R", "-h", fmt.Sprintf("%d:%d", account.UID, account.GID), "--", home)
}

// homeMode follows login.defs(5): HOME_MODE, or else what the umask leaves.
func homeMode(loginDefs []string, umask string) fs.FileMode {
	settings := map[string]string{"UMASK": "022"}
	for _, line := range loginDefs {
		if words := strings.Fields(line); len(words) == 2 {
			settings[words[0]] = words[1]
		}
	}
	if mode, err := strconv.ParseUint(settings["HOME_MODE"], 8, 9); err == nil {
		return fs.FileMode(mode)
	}
	mask, err := strconv.ParseUint(cmp.Or(umask, settings["UMASK"]), 8, 9)
	if err != nil {
		return 0o700
	}
	return fs.FileMode(0o777 &^ mask)
}

func (t *userTask) ensureSSHKey(ctx context.Context, account sys.User) error {
	if !t.GenerateSSHKey {
		return nil
	}
	path := t.call.Env.ExpandPath(cmp.Or(t.KeyFile, ".ssh/id_"+t.KeyType))
	if !filepath.IsAbs(path) {
		if !exists(account.Home) && !t.call.Check {
			return fmt.Errorf("User %s home directory does not exist", t.Name)
		}
		path = filepath.Join(account.Home, path)
	}
	t.result["ssh_key_file"] = path
	if t.Force || !exists(path) && !exists(path+".pub") {
		t.result["changed"] = true
		if t.call.Check {
			return nil
		}
		if err := t.generateKey(ctx, account, path); err != nil {
			return err
		}
	}
	fingerprint, err := t.call.Tool("ssh-keygen", "-l", "-f", path).Run(ctx)
	t.result["ssh_fingerprint"] = strings.TrimSpace(cmp.Or(fingerprint.Stdout, fingerprint.Stderr))
	t.result["ssh_public_key"] = strings.TrimSpace(joinLines(fileLines(path + ".pub")))
	return err
}

// generateKey works in a private folder, so that a key that is there survives a failure.
func (t *userTask) generateKey(ctx context.Context, account sys.User, path string) error {
	if err := oneLine("ssh_key_passphrase", t.KeyPassphrase); err != nil {
		return err
	}
	private, err := os.MkdirTemp("", "nozzle-key")
	if err != nil {
		return err
	}
	defer os.RemoveAll(private)
	host, _ := os.Hostname() // it only goes into a comment
	comment := cmp.Or(t.KeyComment, new("ansible-generated on "+host))
	command := keygen(t.call, t.KeyPassphrase, append([]string{"-t", t.KeyType, "-C", *comment, "-f", private + "/key"},
		flagIf(t.KeyBits > 0, "-b", strconv.Itoa(t.KeyBits))...)...)
	if err := command.Do(ctx); err != nil {
		return err
	}
	if dir := filepath.Dir(path); !exists(dir) {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		if err := errors.Join(os.Lchown(dir, account.UID, account.GID), sys.RestoreLabel(ctx, t.call.Env, dir)); err != nil {
			return err
		}
	}
	for suffix, mode := range map[string]int{"": 0o600, ".pub": 0o644} {
		key, err := os.ReadFile(private + "/key" + suffix)
		if err != nil {
			return err
		}
		attributes := sys.Attributes{Mode: mode, Owner: strconv.Itoa(account.UID), Group: strconv.Itoa(account.GID)}
		if err := sys.WriteFile(ctx, t.call.Env, path+suffix, strings.NewReader(string(key)), attributes); err != nil {
			return err
		}
	}
	return nil
}
