// Package vault reads and writes Ansible Vault's formats 1.1 and 1.2, and gathers the passwords that open them.
//
// Nothing is decrypted before its HMAC has been checked, and no error holds a password or plain text.
package vault

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// DefaultID labels a password that was given no vault id. It is not written into the header.
	DefaultID = "default"

	magic      = "$ANSIBLE_VAULT"
	iterations = 10000
	keySize    = 32
	lineWidth  = 80
)

// IsEncrypted reports whether data starts with a vault header.
func IsEncrypted(data []byte) bool { return bytes.HasPrefix(trimStart(data), []byte(magic+";")) }

func trimStart(data []byte) []byte { return bytes.TrimLeft(data, "\ufeff \t\r\n") }

// envelope is vault text taken apart.
type envelope struct {
	id                    string
	salt, mac, ciphertext []byte
}

// IDOf returns the vault id in the header of data, or "" if there is none.
func IDOf(data []byte) string {
	id, _, _ := parseHeader(data)
	return id
}

func parseHeader(data []byte) (id string, body []byte, err error) {
	if !IsEncrypted(data) {
		return "", nil, errors.New("input is not vault encrypted data")
	}
	header := trimStart(data)
	if end := bytes.IndexAny(header, "\r\n"); end >= 0 {
		header, body = header[:end], header[end:]
	}
	fields := strings.Split(strings.TrimSpace(string(header)), ";")
	if len(fields) < 3 || fields[1] != "1.1" && fields[1] != "1.2" || strings.TrimSpace(fields[2]) != "AES256" {
		return "", nil, errors.New("vault format error: the first line must be $ANSIBLE_VAULT;1.1;AES256 or $ANSIBLE_VAULT;1.2;AES256;ID")
	}
	if len(fields) > 3 {
		id = strings.TrimSpace(fields[3])
	}
	return id, body, nil
}

func parseEnvelope(data []byte) (e envelope, err error) {
	var body []byte
	if e.id, body, err = parseHeader(data); err != nil {
		return e, err
	}
	digits := make([]byte, 0, len(body))
	for word := range bytes.FieldsSeq(body) {
		digits = append(digits, word...)
	}
	damaged := errors.New("vault format error: the encrypted text is cut short or damaged")
	// Decoding in place is safe, as it never writes ahead of what it has read.
	inner, err := hex.AppendDecode(digits[:0], digits)
	parts := bytes.Split(inner, []byte("\n"))
	if err != nil || len(parts) != 3 {
		return e, damaged
	}
	for i, field := range []*[]byte{&e.salt, &e.mac, &e.ciphertext} {
		if *field, err = hex.AppendDecode(parts[i][:0], parts[i]); err != nil {
			return e, damaged
		}
	}
	if len(e.ciphertext) == 0 || len(e.ciphertext)%aes.BlockSize != 0 {
		return e, damaged
	}
	return e, nil
}

func (e envelope) text() []byte {
	out := []byte(magic + ";1.1;AES256\n")
	if e.id != "" && e.id != DefaultID {
		out = []byte(magic + ";1.2;AES256;" + e.id + "\n")
	}
	inner := hex.AppendEncode(fmt.Appendf(nil, "%x\n%x\n", e.salt, e.mac), e.ciphertext)
	out = slices.Grow(out, (len(inner)/(lineWidth/2)+1)*(lineWidth+1))
	for line := range slices.Chunk(inner, lineWidth/2) {
		out = append(hex.AppendEncode(out, line), '\n')
	}
	return out
}

// keys are the cipher's key, the HMAC's key and the first counter, in a row.
type keys []byte

func deriveKeys(password string, salt []byte) (keys, error) {
	return pbkdf2.Key(sha256.New, password, salt, iterations, 2*keySize+aes.BlockSize)
}

func (k keys) sign(ciphertext []byte) []byte {
	mac := hmac.New(sha256.New, k[keySize:2*keySize])
	mac.Write(ciphertext)
	return mac.Sum(nil)
}

func (k keys) crypt(in []byte) []byte {
	block, _ := aes.NewCipher(k[:keySize]) // fails only for a key of another size
	out := make([]byte, len(in))
	cipher.NewCTR(block, k[2*keySize:]).XORKeyStream(out, in)
	return out
}

func (k keys) open(e envelope) ([]byte, bool) {
	if !hmac.Equal(k.sign(e.ciphertext), e.mac) {
		return nil, false
	}
	padded := k.crypt(e.ciphertext)
	padding := int(padded[len(padded)-1])
	if padding == 0 || padding > aes.BlockSize {
		return nil, false
	}
	return padded[:len(padded)-padding], true
}

// Encrypt seals plaintext with a password, in format 1.2 if there is a vault id. An empty salt means a random one.
func Encrypt(plaintext []byte, password, id string, salt []byte) ([]byte, error) {
	if password == "" {
		return nil, errors.New("the vault password is empty")
	}
	if strings.ContainsAny(id, ";\r\n") {
		return nil, fmt.Errorf("the vault id %q holds a semicolon or a line break", id)
	}
	if len(salt) == 0 {
		salt = make([]byte, keySize)
		rand.Read(salt)
	}
	k, err := deriveKeys(password, salt)
	if err != nil {
		return nil, err
	}
	padding := aes.BlockSize - len(plaintext)%aes.BlockSize
	ciphertext := k.crypt(slices.Concat(plaintext, bytes.Repeat([]byte{byte(padding)}, padding)))
	return envelope{id, salt, k.sign(ciphertext), ciphertext}.text(), nil
}

// Decrypt opens vault text with one password.
func Decrypt(data []byte, password string) ([]byte, error) {
	return (&Keyring{Secrets: []Secret{{ID: DefaultID, Password: password}}}).Decrypt(data)
}
