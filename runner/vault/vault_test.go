package vault

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// fromAnsible is "secret", encrypted by ansible-vault with the password "pw".
const fromAnsible = `$ANSIBLE_VAULT;1.2;AES256;dev
66613462326133303936366439306264333565336562643831643135333833353330363936373862
6362323865393365613735653139636464366637396463370a653230663036363363626530333838
66306231356136636265323265633662323436373934613163663666373065363330363530613265
3439353232346165660a633334303636663765336261653938663565396333343937323432343130
3135
`

func TestAgreesWithAnsible(t *testing.T) {
	for _, ending := range []string{"\n", "\r\n", "\r", " \n  "} {
		if got, err := Decrypt([]byte("\ufeff"+strings.ReplaceAll(fromAnsible, "\n", ending)), "pw"); string(got) != "secret" {
			t.Errorf("with %q: got %q, %v", ending, got, err)
		}
	}
	e, _ := parseEnvelope([]byte(fromAnsible))
	if got, err := Encrypt([]byte("secret"), "pw", "dev", e.salt); string(got) != fromAnsible {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestRoundTrip(t *testing.T) {
	keyring := &Keyring{Secrets: []Secret{{ID: "other", Password: "a"}, {ID: DefaultID, Password: "b"}}}
	for _, size := range []int{0, 15, 16, 17, 5000} {
		plaintext := bytes.Repeat([]byte{16}, size)
		sealed, err := keyring.Encrypt(plaintext, DefaultID)
		if err != nil || !bytes.HasPrefix(sealed, []byte("$ANSIBLE_VAULT;1.1;AES256\n")) {
			t.Fatalf("%s, %v", sealed, err)
		}
		if got, secret, err := keyring.Open(sealed); !bytes.Equal(got, plaintext) || secret.Password != "b" {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
	if _, err := keyring.Encrypt(nil, ""); err == nil {
		t.Error("encrypted with one of two passwords, unasked")
	}
}

func TestFailures(t *testing.T) {
	mislabelled := []Secret{{ID: "prod", Password: "pw"}}
	for _, c := range []struct {
		keyring *Keyring
		text    string
		want    error
	}{
		{nil, fromAnsible, ErrNoPassword},
		{&Keyring{Secrets: []Secret{{ID: "dev", Password: "wrong"}}}, fromAnsible, ErrWrongPassword},
		{&Keyring{Secrets: mislabelled}, fromAnsible, nil},
		{&Keyring{Secrets: mislabelled, MatchID: true}, fromAnsible, ErrWrongPassword},
		{&Keyring{Secrets: mislabelled}, strings.Replace(fromAnsible, "\n3135", "\n3136", 1), ErrWrongPassword},
	} {
		if _, err := c.keyring.Decrypt([]byte(c.text)); !errors.Is(err, c.want) {
			t.Errorf("got %v, want %v", err, c.want)
		}
	}
	if _, err := Decrypt([]byte(fromAnsible[:200]), "pw"); err == nil || !strings.Contains(err.Error(), "cut short") {
		t.Error(err)
	}
}

func TestNewKeyring(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string, mode os.FileMode) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), mode); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	script := "#!/bin/sh\necho \"<$*>\"\n"
	keyring, err := NewKeyring(t.Context(), Options{
		IDs:           []string{write("plain", "\ufeffpw \r\n", 0o600), "a@" + write("get.sh", script, 0o700), "b@" + write("get-client.sh", script, 0o700), "c@prompt"},
		PasswordFiles: []string{write("sealed", fromAnsible, 0o600)},
		Ask:           true,
		Prompt:        func(text string) (string, error) { return text, nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	got := ""
	for _, secret := range keyring.Secrets {
		got += fmt.Sprintf("%v=%s|", secret, secret.Password)
	}
	if want := "default=\ufeffpw|a=<>|b=<--vault-id b>|c=Vault password (c):|default=secret|default=Vault password:|"; got != want {
		t.Errorf("got %s", got)
	}
	for id, want := range map[string]string{
		filepath.Join(dir, "absent"): "cannot read the vault password file", write("empty", "\n", 0o600): "it is empty", "prompt": "no terminal",
		write("marked", "pw", 0o700): "must not be executable", write("fails", "#!/bin/sh\nexit 2", 0o700): "exit status 2",
	} {
		if _, err := NewKeyring(t.Context(), Options{IDs: []string{id}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", id, err, want)
		}
	}
}

func FuzzDecrypt(f *testing.F) {
	f.Add([]byte(fromAnsible))
	keyring := &Keyring{Secrets: []Secret{{ID: "dev", Password: "pw"}}}
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := keyring.Decrypt(data); err == nil && string(got) != "secret" {
			t.Fatalf("forged %q", got)
		}
	})
}
