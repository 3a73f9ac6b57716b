package value

import (
	"strings"
	"sync"
	"unsafe"
)

// VaultKey is the only key of the JSON object that represents a Sealed.
const VaultKey = "__ansible_vault"

// Sealed is a vault-encrypted string. It is opened on use, so a run needs only the passwords of what it reads.
type Sealed struct {
	Ciphertext string
	Open       func() (string, error)
}

// NewSealed returns a Sealed that calls decrypt at most once. Its plaintext has a TextAddress that no other string has.
func NewSealed(ciphertext string, decrypt func() (string, error)) *Sealed {
	return &Sealed{Ciphertext: ciphertext, Open: sync.OnceValues(func() (string, error) {
		plaintext, err := decrypt()
		return strings.Clone(plaintext), err
	})}
}

// TextAddress is the identity of a string: assignment preserves it, and an equal string from another source has another.
type TextAddress struct {
	start *byte
	size  int
}

// GetAddress returns the identity of text. All empty strings have the same.
func GetAddress(text string) TextAddress {
	if text == "" {
		return TextAddress{}
	}
	return TextAddress{unsafe.StringData(text), len(text)}
}
