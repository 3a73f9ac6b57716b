package sshclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"nozzle/runner/transport/sshconfig"
)

// login is one connection's attempt to authenticate.
type login struct {
	dialer   *Dialer
	settings *sshconfig.Settings
	password string
	// keyChanged is set if the host's key differs from the known one, and checking is off.
	keyChanged atomic.Bool
	// tried lists what was offered or could not be, for the error.
	tried []string
}

func (l *login) methods() (methods []ssh.AuthMethod) {
	for _, name := range l.settings.Methods {
		switch {
		case name == "publickey":
			methods = append(methods, ssh.PublicKeysCallback(l.signers))
		case l.password == "":
		case name == "password":
			methods = append(methods, ssh.PasswordCallback(l.givePassword))
		case name == "keyboard-interactive":
			methods = append(methods, ssh.KeyboardInteractive(func(_, _ string, questions []string, echoed []bool) ([]string, error) {
				if len(questions) == 0 {
					return nil, nil
				}
				if len(questions) > 1 || echoed[0] {
					return nil, &RefusedError{fmt.Errorf("the server asks %q, which a password does not answer", questions)}
				}
				password, err := l.givePassword()
				return []string{password}, err
			}))
		}
	}
	return methods
}

// givePassword gives it once, so that a wrong one counts once towards a lockout.
func (l *login) givePassword() (string, error) {
	const note = "the password"
	if l.keyChanged.Load() {
		return "", &RefusedError{fmt.Errorf("the host key of %s has changed, so the password was not sent", l.settings.Address)}
	}
	if slices.Contains(l.tried, note) {
		return "", l.denied()
	}
	l.tried = append(l.tried, note)
	return l.password, nil
}

func (l *login) denied() error {
	tried := "there is no key or password to try"
	if l.tried != nil {
		tried = "tried " + strings.Join(l.tried, ", ")
	}
	return &RefusedError{fmt.Errorf("%s@%s: Permission denied (%s)", l.settings.User, l.settings.Address, tried)}
}

// signers lists the keys that were asked for, then the agent's, then the default ones. Servers allow few tries.
func (l *login) signers() ([]ssh.Signer, error) {
	s := l.settings
	held := l.dialer.agent(s.AgentSocket).signers
	var signers []ssh.Signer
	add := func(signer ssh.Signer, name string, certificateFiles ...string) {
		if findKey(signers, signer.PublicKey()) != nil {
			return
		}
		for _, file := range slices.Concat(s.CertificateFiles, certificateFiles) {
			if certificate, ok := readPublicKey(file).(*ssh.Certificate); ok {
				if certified, err := ssh.NewCertSigner(certificate, signer); err == nil {
					signers = append(signers, certified)
				}
			}
		}
		signers, l.tried = append(signers, signer), append(l.tried, name)
	}
	addFiles := func(paths []string, optional bool) {
		for _, path := range paths {
			id := l.dialer.identity(path)
			if signer := findKey(held, id.public); signer != nil {
				add(signer, path, path+"-cert.pub")
			} else if id.err == nil {
				add(id.signer, path, path+"-cert.pub")
			} else if !optional || !errors.Is(id.err, fs.ErrNotExist) {
				l.tried = append(l.tried, fmt.Sprintf("%s [unusable: %v]", path, id.err))
			}
		}
	}
	addFiles(s.IdentityFiles, false)
	if !s.IdentitiesOnly {
		for _, signer := range held {
			add(signer, "ssh-agent's "+ssh.FingerprintSHA256(signer.PublicKey()))
		}
	}
	addFiles(s.DefaultIdentityFiles, true)
	return signers, nil
}

func findKey(signers []ssh.Signer, key ssh.PublicKey) ssh.Signer {
	for _, signer := range signers {
		if key != nil && bytes.Equal(signer.PublicKey().Marshal(), key.Marshal()) {
			return signer
		}
	}
	return nil
}

// readPublicKey returns nil if there is none.
func readPublicKey(path string) ssh.PublicKey {
	data, _ := os.ReadFile(path)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(data)
	return key
}

// keyAgent is a connection to ssh-agent. One that cannot be reached holds no keys.
type keyAgent struct{ signers []ssh.Signer }

func (d *Dialer) agent(socket string) *keyAgent {
	return d.agents.get(socket, func() *keyAgent {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			return &keyAgent{}
		}
		context.AfterFunc(d.ctx, func() { conn.Close() })
		signers, _ := agent.NewClient(conn).Signers()
		return &keyAgent{signers}
	})
}

// identity is a key file. Its public half may be known even if the file cannot be used: ssh-agent may hold the key.
type identity struct {
	signer ssh.Signer
	public ssh.PublicKey
	err    error
}

func (d *Dialer) identity(path string) *identity {
	return d.identities.get(path, func() *identity {
		id := &identity{public: readPublicKey(path + ".pub")}
		if id.public == nil {
			id.public = readPublicKey(path)
		}
		data, err := os.ReadFile(path)
		if err == nil {
			id.signer, err = ssh.ParsePrivateKey(bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))))
		}
		if missing, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
			if missing.PublicKey != nil {
				id.public = missing.PublicKey
			}
			unlock := sync.OnceValues(func() (ssh.Signer, error) { return d.unlock(path, data) })
			if id.public != nil {
				id.signer, err = &lockedKey{id.public, unlock}, nil
			} else {
				id.signer, err = unlock()
			}
		}
		if id.err = err; err == nil {
			id.public = id.signer.PublicKey()
		}
		return id
	})
}

func (d *Dialer) unlock(path string, data []byte) (signer ssh.Signer, err error) {
	passphrase, err := "", errors.New("it needs a passphrase; add it to ssh-agent")
	if d.prompts.Passphrase != nil {
		d.prompt(func() { passphrase, err = d.prompts.Passphrase(path) })
	}
	if err == nil {
		signer, err = ssh.ParsePrivateKeyWithPassphrase(data, []byte(passphrase))
	}
	if err != nil {
		return nil, &RefusedError{fmt.Errorf("cannot unlock the key %s: %w", path, err)}
	}
	return signer, nil
}

// lockedKey asks for its passphrase only once a server has said that it accepts the key.
type lockedKey struct {
	public ssh.PublicKey
	unlock func() (ssh.Signer, error)
}

func (k *lockedKey) PublicKey() ssh.PublicKey { return k.public }

func (k *lockedKey) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return k.SignWithAlgorithm(random, data, "")
}

func (k *lockedKey) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signer, err := k.unlock()
	if err != nil {
		return nil, err
	}
	return signer.(ssh.AlgorithmSigner).SignWithAlgorithm(random, data, algorithm)
}
