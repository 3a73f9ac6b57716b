package filter

import (
	"os"
	"path/filepath"
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// releaseScope is a scope with the behaviour of ansible-core 2.minor.
type releaseScope struct {
	scope
	minor int
}

func (s releaseScope) Behaviour() compat.Behaviour {
	return compat.SelectBehaviour(compat.Version{Major: 2, Minor: s.minor})
}

// The expected values are those of ansible-core 2.17 and 2.21.
func TestFiltersByRelease(t *testing.T) {
	const failure = "error"
	vaultPath := filepath.Join(t.TempDir(), "vault")
	if err := os.WriteFile(vaultPath, []byte("$ANSIBLE_VAULT;1.1;AES256\n6162\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		minor                int
		expression, expected string
	}{
		{17, `'???>>>' | b64encode(urlsafe=true)`, `'Pz8_Pj4-'`},
		{17, `['Pz8_Pj4-', 'Pz8/Pj4+'] | map('b64decode', urlsafe=true) | list`, `['???>>>', '???>>>']`},
		{17, `'Pz8_Pj4' | b64decode(urlsafe=true)`, failure},
		{17, `[vault_path is vaulted_file, 'testdata/ca.pem' is vaulted_file]`, `[True, False]`},
		{17, `'testdata' is vaulted_file`, failure},
		{17, `'missing' is vaulted_file`, failure},
		{17, `[{} is timedout, {'timedout': {'period': 3}} is timedout, {'timedout': {'period': 0}} is timedout]`, `[False, True, False]`},
		{17, `5 is timedout`, failure},
		{17, `[{'finished': true} is finished, {'finished': false} is finished]`, `[True, False]`},
		{17, `['2 Megabytes', '1kB'] | map('human_to_bytes') | list`, `[2097152, 1024]`},
		{18, `['1 Kilobyte', '1 KB ', '1 k', '1 BYTE', '1b'] | map('human_to_bytes') | list`, `[1024, 1024, 1024, 1, 1]`},
		{18, `['1 kilobit', '1Kb', '1 bit'] | map('human_to_bytes', isbits=true) | list`, `[1024, 1024, 1]`},
		{18, `'2 Megabytes' | human_to_bytes`, failure},
		{18, `'1kB' | human_to_bytes`, failure},
		{18, `'1 BB' | human_to_bytes`, failure},
		{20, `'%S' | strftime(1.9999999, utc=true)`, `'01'`},
		{21, `'%T.%f %z %Z' | strftime(-1.25, utc=true)`, `'23:59:58.750000 +0000 UTC'`},
		{21, `'%f|%z|%Z' | strftime('1.0000019')`, `'000002||'`},
		{20, `'a' | password_hash('md5', 'salt')`, `'$1$salt$M17PcHxFIEt5v7SAsS4v60'`},
		{21, `'a' | password_hash('md5', 'salt')`, `'$1$n34P$ckAtmnRj6FeGuYHW8TTHm.'`},
		{21, `('a' | password_hash('sha512', 'abc', rounds=1000))[:24]`, `'$6$rounds=1000$$hETGMQQ5'`},
		{21, `('a' | password_hash('sha512', 'abcdefghijklmnop', rounds=1000))[:40]`, `'$6$rounds=1000$V7qMYJaNbVKOeh4P$t9ISDlf9'`},
		{21, `('a' | password_hash('bcrypt', 'abcdefghijklmnopqrstuv', rounds=4))[:40]`, `'$2b$04$WUHhXETkX0fnYkrqZU3ta.9fq5GhZ3fK8'`},
	} {
		t.Run(test.expression, func(t *testing.T) {
			expression, err := jinja.ParseExpression(test.expression, source.Position{})
			if err != nil {
				t.Fatal(err)
			}
			result, err := expression.Evaluate(releaseScope{scope{value.DictOf("vault_path", vaultPath)}, test.minor})
			actual := value.Repr(result)
			if err != nil {
				actual = failure
			}
			if actual != test.expected {
				t.Errorf("2.%d: expected %s, actual %s (%v)", test.minor, test.expected, actual, err)
			}
		})
	}
}
