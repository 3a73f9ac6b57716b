// Package passhash makes crypt(3) password hashes with passlib's defaults, so that the same password and salt give
// the hash that Ansible gives. No error holds the password.
package passhash

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"math/big"
	"slices"
	"strings"

	"github.com/go-crypt/x/bcrypt"
	"github.com/go-crypt/x/crypt"
)

const (
	// MaxRounds and MaxBcryptCost bound the work of one hash; MaxPassword is passlib's own limit, in bytes.
	MaxRounds     = 100_000_000
	MaxBcryptCost = 20
	MaxPassword   = 4096

	saltAlphabet = "./ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	// implicitRounds is the count that a SHA hash does not spell out.
	implicitRounds  = 5000
	bcryptKeySize   = 72
	bcryptSaltBytes = 16
)

// Options are a hash's parameters. Each may be left zero.
type Options struct {
	Salt, Ident      string
	SaltSize, Rounds int
	// EncodeSalt takes Salt as the random bytes of crypt_gensalt(3), not as the salt itself.
	EncodeSalt bool
}

// Scheme is one way to hash.
type Scheme struct {
	name     string
	saltSize int
	hash     func(password []byte, o Options) (string, error)
}

// Find looks a scheme up by passlib's name or Ansible's short one.
func Find(name string) (Scheme, error) {
	switch name {
	case "md5", "md5_crypt":
		return Scheme{"md5_crypt", 8, md5Crypt}, nil
	case "sha256", "sha256_crypt":
		return Scheme{"sha256_crypt", 16, shaCrypt("5", sha256.New, 535_000)}, nil
	case "sha512", "sha512_crypt":
		return Scheme{"sha512_crypt", 16, shaCrypt("6", sha512.New, 656_000)}, nil
	case "blowfish", "bcrypt":
		return Scheme{"bcrypt", 22, blowfish}, nil
	}
	const supported = "md5, blowfish, sha256, sha512"
	// Playbooks may name passlib's other schemes, which Ansible has deprecated. Those are no typing mistakes.
	for family := range strings.FieldsSeq("apr_md5 argon2 bcrypt_ bigcrypt bsd cisco_ crypt16 des_ django_ grub_ hex_ ldap_ " +
		"lmhash msdcc mssql mysql nthash oracle pbkdf2_ phpass postgres_ scram scrypt sha1_ sun_md5") {
		if strings.HasPrefix(name, family) {
			return Scheme{}, fmt.Errorf("%s is not in the list of supported passlib algorithms: %s", name, supported)
		}
	}
	return Scheme{}, fmt.Errorf("the hash type %q is not supported; use one of %s", name, supported)
}

// DefaultIdent is the version that the scheme writes unless told otherwise, or "" if it has none.
func (s Scheme) DefaultIdent() string {
	if s.name == "bcrypt" {
		return "2b"
	}
	return ""
}

// NewSalt draws a salt of the scheme's full size.
func (s Scheme) NewSalt() string {
	salt := make([]byte, s.saltSize)
	for i := range salt {
		salt[i] = saltAlphabet[RandomBelow(len(saltAlphabet))]
	}
	return string(salt)
}

// RandomBelow draws an unpredictable number from 0 to n-1.
func RandomBelow(n int) int {
	drawn, _ := rand.Int(rand.Reader, big.NewInt(int64(n))) // the system's source never fails
	return int(drawn.Int64())
}

// Hash hashes a password.
func (s Scheme) Hash(password string, o Options) (string, error) {
	switch {
	case len(password) > MaxPassword:
		return "", fmt.Errorf("the password is longer than %d bytes", MaxPassword)
	case strings.Contains(password, "\x00"):
		return "", errors.New("the password holds a NUL byte")
	case len(o.Salt) > s.saltSize || o.SaltSize > s.saltSize || o.SaltSize < 0:
		return "", fmt.Errorf("invalid salt size: %s takes at most %d characters", s.name, s.saltSize)
	case strings.Trim(o.Salt, saltAlphabet) != "":
		return "", fmt.Errorf("invalid characters in %s salt", s.name)
	case o.Salt == "":
		o.Salt = s.NewSalt()[:cmp.Or(o.SaltSize, s.saltSize)]
	case o.EncodeSalt:
		o.Salt = s.encodeSalt([]byte(o.Salt))
	}
	o.Ident = cmp.Or(o.Ident, s.DefaultIdent())
	return s.hash([]byte(password), o)
}

// encodeSalt returns the salt that libxcrypt derives from seed. For MD5 and SHA it encodes groups of three bytes,
// least significant bits first, and only a group that another byte follows.
func (s Scheme) encodeSalt(seed []byte) string {
	const alphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	if s.name == "bcrypt" {
		return string(bcrypt.Base64Encode(seed[:min(len(seed), bcryptSaltBytes)]))
	}
	var salt []byte
	for ; len(seed) > 3 && len(salt) < s.saltSize; seed = seed[3:] {
		group := int(seed[0]) | int(seed[1])<<8 | int(seed[2])<<16
		salt = append(salt, alphabet[group&63], alphabet[group>>6&63], alphabet[group>>12&63], alphabet[group>>18])
	}
	return string(salt)
}

func md5Crypt(password []byte, o Options) (string, error) {
	return fmt.Sprintf("$1$%s$%s", o.Salt, crypt.KeyMD5Crypt(password, []byte(o.Salt))), nil
}

func shaCrypt(id string, digest func() hash.Hash, defaultRounds int) func([]byte, Options) (string, error) {
	return func(password []byte, o Options) (string, error) {
		rounds, stated := cmp.Or(o.Rounds, defaultRounds), ""
		if rounds < 1000 || rounds > MaxRounds {
			return "", fmt.Errorf("rounds must be from 1000 to %d", MaxRounds)
		}
		if rounds != implicitRounds {
			stated = fmt.Sprintf("rounds=%d$", rounds)
		}
		return fmt.Sprintf("$%s$%s%s$%s", id, stated, o.Salt, crypt.KeySHACrypt(digest, password, []byte(o.Salt), rounds)), nil
	}
}

func blowfish(password []byte, o Options) (string, error) {
	cost := cmp.Or(o.Rounds, 12)
	if cost < bcrypt.MinCost || cost > MaxBcryptCost {
		return "", fmt.Errorf("rounds must be from %d to %d for bcrypt", bcrypt.MinCost, MaxBcryptCost)
	}
	if !slices.Contains([]string{"2a", "2b", "2y"}, o.Ident) {
		return "", fmt.Errorf("the bcrypt ident %q is not supported; use 2a, 2b or 2y", o.Ident)
	}
	salt, err := bcrypt.Base64Decode([]byte(o.Salt))
	if err != nil || len(o.Salt) != 22 {
		return "", errors.New("invalid salt size: bcrypt takes exactly 22 characters")
	}
	key, err := bcrypt.Key(password[:min(len(password), bcryptKeySize)], salt, cost)
	// Encoding the salt anew clears the four unused bits of its last character.
	return fmt.Sprintf("$%s$%02d$%s%s", o.Ident, cost, bcrypt.Base64Encode(salt), key), err
}
