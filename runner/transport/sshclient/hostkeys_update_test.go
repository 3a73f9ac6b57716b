package sshclient

import (
	"bytes"
	"crypto/ed25519"
	"os"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"nozzle/runner/transport/sshconfig"
)

// provingConn answers a request for proof with one signature, by signer over signedSession.
type provingConn struct {
	ssh.Conn
	signer        ssh.Signer
	signedSession string
}

func (provingConn) SessionID() []byte { return []byte("this session") }

func (c provingConn) SendRequest(name string, _ bool, payload []byte) (bool, []byte, error) {
	signature, err := c.signer.Sign(nil, append(encodeStrings([]byte(name), []byte(c.signedSession)), payload...))
	return true, encodeStrings(ssh.Marshal(signature)), err
}

func encodeStrings(blobs ...[]byte) (payload []byte) {
	for _, blob := range blobs {
		payload = append(payload, ssh.Marshal(struct{ Blob []byte }{blob})...)
	}
	return payload
}

func newSigner(t *testing.T, seed byte) ssh.Signer {
	signer, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize)))
	if err != nil {
		t.Fatal(err)
	}
	return signer
}

func TestHostKeyUpdateConditions(t *testing.T) {
	current, added := newSigner(t, 1), newSigner(t, 2)
	expand := strings.NewReplacer(
		"CURRENT", string(ssh.MarshalAuthorizedKey(current.PublicKey())), "ADDED", string(ssh.MarshalAuthorizedKey(added.PublicKey())),
	).Replace
	validProof := provingConn{signer: added, signedSession: "this session"}
	for name, test := range map[string]struct {
		conn                         provingConn
		knownHosts, expectedAddition string
	}{
		"valid proof":              {validProof, "node CURRENT", "node ADDED"},
		"proof by another key":     {provingConn{signer: current, signedSession: "this session"}, "node CURRENT", ""},
		"proof of another session": {provingConn{signer: added, signedSession: "other session"}, "node CURRENT", ""},
		"wildcard entry":           {validProof, "no* CURRENT", ""},
		"key under another name":   {validProof, "node CURRENTalias CURRENT", ""},
		"revoked key":              {validProof, "node CURRENT@revoked * ADDED", ""},
	} {
		t.Run(name, func(t *testing.T) {
			path := t.TempDir() + "/known_hosts"
			if err := os.WriteFile(path, []byte(expand(test.knownHosts)), 0o600); err != nil {
				t.Fatal(err)
			}
			dialer, settings := NewDialer(t.Context(), Prompts{}, 0), &sshconfig.Settings{KnownAs: "node:22", UserKnownHosts: []string{path}}
			update := &hostKeyUpdate{
				dialer: dialer, known: dialer.knownHosts(settings), settings: settings, conn: test.conn,
				sessionKey: current.PublicKey(), algorithms: []string{ssh.KeyAlgoED25519},
			}
			err := update.apply(encodeStrings(current.PublicKey().Marshal(), added.PublicKey().Marshal()))
			actual, _ := os.ReadFile(path)
			if expected := expand(test.knownHosts + test.expectedAddition); string(actual) != expected {
				t.Errorf("expected %q, actual %q, %v", expected, actual, err)
			}
		})
	}
}

func FuzzParseStrings(f *testing.F) {
	f.Add(encodeStrings([]byte("one"), nil))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if blobs, err := parseStrings(payload); err == nil && !bytes.Equal(encodeStrings(blobs...), payload) {
			t.Errorf("%q was parsed as %q", payload, blobs)
		}
	})
}
