package passhash

import (
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

func hashOf(name, password string, o Options) (string, error) {
	scheme, err := Find(name)
	if err != nil {
		return "", err
	}
	return scheme.Hash(password, o)
}

func TestKnownHashes(t *testing.T) {
	for _, c := range []struct {
		name string
		Options
		want string
	}{
		{"md5", Options{Salt: "saltsalt"}, "$1$saltsalt$MzDjbImyzEz2m0NTiPzNW/"},
		{"sha256", Options{Salt: "saltsalt", Rounds: 5000}, "$5$saltsalt$Mtm6KOxb.PwaKES1sp80SDYOu1T0RdwsBVakhLiqA64"},
		{"sha512_crypt", Options{Salt: "12345", Rounds: 1000},
			"$6$rounds=1000$12345$fs/juGps1y30wuXsfHRLlIvZRwd0fIfaCAPo6eB9Co6Us4LWzNWKaDgHC5yzaaRYGWUOImIR0OEMaZm6TvvsR."},
	} {
		if got, err := hashOf(c.name, "a", c.Options); got != c.want {
			t.Errorf("%s: got %s, %v", c.name, got, err)
		}
	}
}

func TestBcryptVerifies(t *testing.T) {
	got, err := hashOf("bcrypt", "secret", Options{Salt: "1234567890123456789012", Rounds: 4})
	if err != nil || !strings.HasPrefix(got, "$2b$04$123456789012345678901u") || bcrypt.CompareHashAndPassword([]byte(got), []byte("secret")) != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestRefusals(t *testing.T) {
	for name, o := range map[string]Options{
		"des": {}, "md5": {Salt: "a$b"}, "md5_crypt": {SaltSize: 9}, "sha256": {Rounds: MaxRounds + 1},
		"bcrypt": {Salt: "short"}, "blowfish": {Rounds: MaxBcryptCost + 1},
	} {
		if _, err := hashOf(name, "hunter2", o); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
