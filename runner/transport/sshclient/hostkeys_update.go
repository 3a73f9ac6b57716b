package sshclient

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"

	"nozzle/runner/transport/sshconfig"
)

// The global requests of OpenSSH's host key rotation: see section 2.5 of its PROTOCOL file.
const (
	announceHostKeys = "hostkeys-00@openssh.com"
	proveHostKeys    = "hostkeys-prove-00@openssh.com"
)

// hostKeyUpdate implements UpdateHostKeys for one connection that has logged in.
type hostKeyUpdate struct {
	dialer   *Dialer
	known    *hostKeys
	settings *sshconfig.Settings
	conn     ssh.Conn
	// sessionKey has authenticated the server, and algorithms are the host key algorithms that are allowed.
	sessionKey ssh.PublicKey
	algorithms []string
}

// serveGlobalRequests declines every request of the server, and acts on its first announcement of host keys.
func (u *hostKeyUpdate) serveGlobalRequests(requests <-chan *ssh.Request) {
	enabled := u.settings.UpdateHostKeys
	for request := range requests {
		_ = request.Reply(false, nil) // A broken connection shows elsewhere.
		if request.Type == announceHostKeys && enabled {
			enabled = false
			go func() { _ = u.apply(request.Payload) }() // As with ssh, a failed update only leaves known_hosts as it was.
		}
	}
}

// apply records the announced keys that the server proves to hold, and removes the host's keys that are not announced.
func (u *hostKeyUpdate) apply(announcement []byte) error {
	blobs, err := parseStrings(announcement)
	if err != nil {
		return err
	}
	var announced []ssh.PublicKey
	for _, blob := range blobs {
		if key, err := ssh.ParsePublicKey(blob); err == nil && !containsKey(announced, key) {
			announced = append(announced, key)
		}
	}
	var recorded []ssh.PublicKey
	for _, key := range u.known.db.HostKeys(u.settings.KnownAs) {
		recorded = append(recorded, key.PublicKey)
	}
	newKeys := slices.DeleteFunc(slices.Clone(announced), func(key ssh.PublicKey) bool {
		return containsKey(recorded, key) || !u.allows(key)
	})
	hasDeprecatedKey := slices.ContainsFunc(recorded, func(key ssh.PublicKey) bool { return !containsKey(announced, key) })
	if len(newKeys) == 0 && !hasDeprecatedKey || !containsKey(announced, u.sessionKey) {
		return nil
	}
	if err := u.requestProof(newKeys); err != nil {
		return err
	}
	return u.writeKnownHosts(announced, newKeys)
}

func (u *hostKeyUpdate) allows(key ssh.PublicKey) bool {
	if key.Type() == ssh.KeyAlgoRSA {
		return slices.Contains(u.algorithms, ssh.KeyAlgoRSASHA512) || slices.Contains(u.algorithms, ssh.KeyAlgoRSASHA256)
	}
	_, isCertificate := key.(*ssh.Certificate)
	return !isCertificate && slices.Contains(u.algorithms, key.Type())
}

// requestProof has the server sign this session's identifier with each of keys.
func (u *hostKeyUpdate) requestProof(keys []ssh.PublicKey) error {
	if len(keys) == 0 {
		return nil
	}
	var request []byte
	for _, key := range keys {
		request = append(request, ssh.Marshal(struct{ Blob []byte }{key.Marshal()})...)
	}
	accepted, reply, err := u.conn.SendRequest(proveHostKeys, true, request)
	if err != nil {
		return err
	}
	signatures, err := parseStrings(reply)
	if err != nil || !accepted || len(signatures) != len(keys) {
		return errors.New("the server did not prove that it holds its host keys")
	}
	for i, key := range keys {
		var signature ssh.Signature
		if err := ssh.Unmarshal(signatures[i], &signature); err != nil {
			return err
		}
		if signature.Format == ssh.KeyAlgoRSA {
			return errors.New("the proof of an RSA host key uses SHA-1")
		}
		signed := ssh.Marshal(struct {
			Request            string
			SessionID, HostKey []byte
		}{proveHostKeys, u.conn.SessionID(), key.Marshal()})
		if err := key.Verify(signed, &signature); err != nil {
			return fmt.Errorf("the proof of the %s host key: %w", key.Type(), err)
		}
	}
	return nil
}

// writeKnownHosts changes nothing where OpenSSH would not: if the session's key is not in one of the user's files, or
// the host has an entry that was written by hand, or one of its keys is also recorded under another name.
func (u *hostKeyUpdate) writeKnownHosts(announced, newKeys []ssh.PublicKey) error {
	u.dialer.knownHostsMu.Lock()
	defer u.dialer.knownHostsMu.Unlock()
	name := knownhosts.Normalize(u.settings.KnownAs)
	var own, foreign []ssh.PublicKey
	prunedFiles := map[string][]byte{}
	for _, path := range u.settings.UserKnownHosts {
		content, _ := os.ReadFile(path)
		var kept []byte
		for line := range bytes.Lines(content) {
			marker, patterns, key, _, _, err := ssh.ParseKnownHosts(line)
			switch {
			case err != nil:
			case !matchesHost(patterns, name):
				foreign = append(foreign, key)
			case marker != "" || len(patterns) > 2 || strings.ContainsAny(strings.Join(patterns, ""), "*?"):
				return nil
			default:
				if own = append(own, key); !containsKey(announced, key) {
					continue
				}
			}
			kept = append(kept, line...)
		}
		if len(kept) != len(content) {
			prunedFiles[path] = kept
		}
	}
	isForeign := func(key ssh.PublicKey) bool { return containsKey(foreign, key) }
	if !containsKey(own, u.sessionKey) || slices.ContainsFunc(slices.Concat(announced, own), isForeign) {
		return nil
	}
	u.known.proven.Store(name, newKeys)
	for path, content := range prunedFiles {
		if err := replaceKnownHosts(path, content); err != nil {
			return err
		}
	}
	unrecorded := slices.DeleteFunc(slices.Clone(newKeys), func(key ssh.PublicKey) bool { return containsKey(own, key) })
	return record(u.settings, name, unrecorded...)
}

// matchesHost reports whether the first field of a known_hosts line, which may be hashed, applies to name.
func matchesHost(patterns []string, name string) bool {
	hashed, isHashed := strings.CutPrefix(patterns[0], "|1|")
	if !isHashed {
		return sshconfig.MatchList(patterns, name)
	}
	encodedSalt, encodedHash, _ := strings.Cut(hashed, "|")
	salt, _ := base64.StdEncoding.DecodeString(encodedSalt)
	hash := hmac.New(sha1.New, salt)
	hash.Write([]byte(name))
	return base64.StdEncoding.EncodeToString(hash.Sum(nil)) == encodedHash
}

// replaceKnownHosts replaces the file atomically, and keeps the previous one with the suffix .old, as ssh does.
func replaceKnownHosts(path string, content []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(content)
	if err := errors.Join(err, file.Chmod(info.Mode()), file.Sync(), file.Close()); err != nil {
		return err
	}
	os.Remove(path + ".old")
	if err := os.Link(path, path+".old"); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func containsKey(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	blob := key.Marshal()
	return slices.ContainsFunc(keys, func(other ssh.PublicKey) bool { return bytes.Equal(other.Marshal(), blob) })
}

// parseStrings splits a payload that is a sequence of SSH strings.
func parseStrings(payload []byte) (blobs [][]byte, err error) {
	for len(payload) > 0 {
		var next struct {
			Blob []byte
			Rest []byte `ssh:"rest"`
		}
		if err := ssh.Unmarshal(payload, &next); err != nil {
			return nil, err
		}
		blobs, payload = append(blobs, next.Blob), next.Rest
	}
	return blobs, nil
}
