package sshclient

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	xknownhosts "golang.org/x/crypto/ssh/knownhosts"

	"nozzle/runner/transport/sshconfig"
)

// hostKeys is a set of known_hosts files, and the keys accepted since they were read.
type hostKeys struct {
	db       *knownhosts.HostKeyDB
	err      error
	files    []string
	accepted sync.Map // from address to marshalled key
	proven   sync.Map // from address to the []ssh.PublicKey that UpdateHostKeys has added
}

func (d *Dialer) knownHosts(s *sshconfig.Settings) *hostKeys {
	files := slices.Concat(s.UserKnownHosts, s.GlobalKnownHosts)
	return d.hostKeys.get(strings.Join(files, "\x00"), func() *hostKeys {
		known := &hostKeys{files: slices.DeleteFunc(files, func(file string) bool {
			info, err := os.Stat(file)
			return err != nil || info.Size() == 0
		})}
		if known.db, known.err = knownhosts.NewDB(known.files...); known.err != nil {
			known.db, known.err = readUsableLines(known.files)
		}
		return known
	})
}

// readUsableLines passes over the lines that cannot be parsed, as ssh does. The library takes only whole, clean files.
func readUsableLines(files []string) (*knownhosts.HostKeyDB, error) {
	var usable []byte
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(bytes.TrimPrefix(data, []byte("\ufeff"))) {
			if _, _, _, _, _, err := ssh.ParseKnownHosts(line); err == nil {
				usable = append(append(usable, bytes.TrimSpace(line)...), '\n')
			}
		}
	}
	clean, err := os.CreateTemp("", "nozzle-known-hosts")
	if err != nil {
		return nil, err
	}
	defer os.Remove(clean.Name())
	defer clean.Close()
	if _, err := clean.Write(usable); err != nil {
		return nil, err
	}
	return knownhosts.NewDB(clean.Name())
}

// algorithms puts first the kinds of key that are known for a host, and then the cheapest to check.
func (k *hostKeys) algorithms(address string) (known []string) {
	if k.err == nil {
		known = k.db.HostKeyAlgorithms(address)
	}
	for _, name := range []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256,
	} {
		if !slices.Contains(known, name) {
			known = append(known, name)
		}
	}
	return known
}

// verify decides on a host's key. changed is true only where checking is off and the connection may go on.
func (d *Dialer) verify(known *hostKeys, s *sshconfig.Settings, key ssh.PublicKey) (changed bool, _ error) {
	name, fingerprint := knownhosts.Normalize(s.KnownAs), ssh.FingerprintSHA256(key)
	refuse := func(format string, args ...any) (bool, error) {
		return false, &RefusedError{fmt.Errorf("Host key verification failed: "+format, args...)}
	}
	err := known.err
	if err == nil {
		err = known.db.HostKeyCallback()(s.KnownAs, &net.TCPAddr{}, key)
	}
	changed = knownhosts.IsHostKeyChanged(err)
	_, revoked := errors.AsType[*xknownhosts.RevokedError](err)
	proven, _ := known.proven.Load(name)
	provenKeys, _ := proven.([]ssh.PublicKey)
	switch {
	case err == nil || !revoked && containsKey(provenKeys, key):
		return false, nil
	case s.HostKeyPolicy == "no" && !revoked:
		return changed, nil
	case changed:
		return refuse("the key of %s has changed, and is now %s. Someone may be intercepting the connection. "+
			"If the host was reinstalled, remove its old key from %s: ssh-keygen -R '%s'", name, fingerprint, strings.Join(known.files, " or "), name)
	case !knownhosts.IsHostUnknown(err):
		return refuse("%s: %w", name, err)
	}

	if _, seen := known.accepted.Load(name); !seen {
		trusted := s.HostKeyPolicy == "accept-new"
		if s.HostKeyPolicy == "ask" && d.prompts.ConfirmHostKey != nil {
			d.prompt(func() {
				_, seen = known.accepted.Load(name)
				trusted = seen || d.prompts.ConfirmHostKey(name, key.Type()+" "+fingerprint)
			})
		}
		if !trusted {
			return refuse("%s is not a known host; its key is %s. Add it to known_hosts, or pass -o StrictHostKeyChecking=accept-new", name, fingerprint)
		}
	}
	if first, seen := known.accepted.LoadOrStore(name, string(key.Marshal())); !seen {
		d.knownHostsMu.Lock()
		defer d.knownHostsMu.Unlock()
		_ = record(s, name, key) // As with ssh, a file that cannot be written only means that the key is new next time too.
	} else if first != string(key.Marshal()) {
		return refuse("the key of %s has changed during this run, and is now %s", name, fingerprint)
	}
	return false, nil
}

// record appends keys to the user's first known_hosts file. The caller holds knownHostsMu.
func record(s *sshconfig.Settings, name string, keys ...ssh.PublicKey) error {
	if len(s.UserKnownHosts) == 0 || len(keys) == 0 {
		return nil
	}
	path := s.UserKnownHosts[0]
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	var lines string
	for _, key := range keys {
		pattern := name
		if s.HashKnownHosts {
			pattern = xknownhosts.HashHostname(name)
		}
		lines += pattern + " " + string(ssh.MarshalAuthorizedKey(key))
	}
	if info, err := file.Stat(); err == nil {
		var last [1]byte
		if _, err := file.ReadAt(last[:], info.Size()-1); err == nil && last[0] != '\n' {
			lines = "\n" + lines
		}
	}
	_, err = file.WriteString(lines)
	return err
}
