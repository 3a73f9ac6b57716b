package vault

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"

	"nozzle/runner/source"
)

// Why vault text that is in good shape stays closed.
var (
	ErrNoPassword    = errors.New("Attempting to decrypt, but no vault password was given")
	ErrWrongPassword = errors.New("Decryption failed (no vault secrets were found that could decrypt)")
)

// Secret is a password and its vault id.
type Secret struct {
	ID, Password string
	// Trimmed is Password without the byte order mark and outer white space that Ansible keeps, or "" if there are none.
	// It only decrypts: Nozzle's earlier releases encrypted with it.
	Trimmed string
}

// String keeps the password out of anything formatted.
func (s Secret) String() string { return s.ID }

// Keyring holds a run's vault passwords. Once filled it is safe for concurrent use. A nil *Keyring is empty.
type Keyring struct {
	Secrets []Secret
	// MatchID tries only the passwords whose id is the one in the header.
	MatchID bool

	derived sync.Map // derivation to func() (keys, error): each takes milliseconds, and every host asks for the same
}

type derivation struct{ password, salt string }

// Empty reports whether there is no password.
func (k *Keyring) Empty() bool { return k == nil || len(k.Secrets) == 0 }

// Decrypt opens vault text with whichever password fits.
func (k *Keyring) Decrypt(data []byte) ([]byte, error) {
	plaintext, _, err := k.Open(data)
	return plaintext, err
}

// Open is Decrypt, and also returns the secret that fitted.
func (k *Keyring) Open(data []byte) ([]byte, Secret, error) {
	e, err := parseEnvelope(data)
	if err != nil {
		return nil, Secret{}, err
	}
	if k.Empty() {
		return nil, Secret{}, &source.Error{Cause: ErrNoPassword, Hint: "use --ask-vault-pass, --vault-password-file or --vault-id"}
	}
	for _, secret := range k.listCandidates(cmp.Or(e.id, DefaultID)) {
		derive, _ := k.derived.LoadOrStore(derivation{secret.Password, string(e.salt)},
			sync.OnceValues(func() (keys, error) { return deriveKeys(secret.Password, e.salt) }))
		keys, err := derive.(func() (keys, error))()
		if err != nil {
			return nil, Secret{}, err
		}
		if plaintext, ok := keys.open(e); ok {
			return plaintext, secret, nil
		}
	}
	if e.id != "" {
		return nil, Secret{}, fmt.Errorf("%w: it needs the password of vault id %q", ErrWrongPassword, e.id)
	}
	return nil, Secret{}, ErrWrongPassword
}

// listCandidates returns the passwords to try on a vault with that id, those with the same id first.
func (k *Keyring) listCandidates(id string) (candidates []Secret) {
	for _, labelled := range []bool{true, false} {
		for _, secret := range k.Secrets {
			if (secret.ID == id) != labelled || k.MatchID && !labelled {
				continue
			}
			candidates = append(candidates, secret)
			if secret.Trimmed != "" {
				candidates = append(candidates, Secret{ID: secret.ID, Password: secret.Trimmed})
			}
		}
	}
	return candidates
}

// Encrypt seals plaintext with the password of a vault id. The id may be empty if there is only one password.
func (k *Keyring) Encrypt(plaintext []byte, id string) ([]byte, error) {
	if k.Empty() {
		return nil, errors.New("encrypting needs a vault password")
	}
	var ids []string
	for _, secret := range k.Secrets {
		if secret.ID == id || id == "" && len(k.Secrets) == 1 {
			return Encrypt(plaintext, secret.Password, secret.ID, nil)
		}
		ids = append(ids, secret.ID)
	}
	if id == "" {
		return nil, fmt.Errorf("there are several vault ids (%s): choose one with --encrypt-vault-id", strings.Join(ids, ","))
	}
	return nil, fmt.Errorf("Did not find a match for --encrypt-vault-id=%s in the known vault-ids %s", id, strings.Join(ids, ","))
}
