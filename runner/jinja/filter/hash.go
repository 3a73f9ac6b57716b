package filter

import (
	"cmp"
	"crypto"
	_ "crypto/md5" // each of these links its crypto.Hash
	"crypto/sha1"
	_ "crypto/sha256"
	_ "crypto/sha3"
	_ "crypto/sha512"
	"encoding/hex"
	"fmt"
	"strings"

	_ "golang.org/x/crypto/blake2b" // likewise
	_ "golang.org/x/crypto/blake2s"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/passhash"
	"nozzle/runner/value"
)

// ansibleNamespace is the UUID under which to_uuid names things.
const ansibleNamespace = "361E6D51-FAEC-444A-9079-341386DA8E2E"

// digests are hashlib's names.
var digests = []struct {
	name string
	hash crypto.Hash
}{
	{"md5", crypto.MD5}, {"sha1", crypto.SHA1}, {"sha224", crypto.SHA224}, {"sha256", crypto.SHA256},
	{"sha384", crypto.SHA384}, {"sha512", crypto.SHA512}, {"sha3_224", crypto.SHA3_224}, {"sha3_256", crypto.SHA3_256},
	{"sha3_384", crypto.SHA3_384}, {"sha3_512", crypto.SHA3_512}, {"blake2b", crypto.BLAKE2b_512}, {"blake2s", crypto.BLAKE2s_256},
}

func init() {
	jinja.RegisterFilter("hash", jinja.Pure, hashBy(""))
	jinja.RegisterFilter("md5", jinja.Pure, hashBy("md5"))
	jinja.RegisterFilter("sha1", jinja.Pure, hashBy("sha1"))
	jinja.RegisterFilter("checksum", jinja.Pure, hashBy("sha1"))
	jinja.RegisterFilter("to_uuid", jinja.Pure, toUUID)
	jinja.RegisterFilter("password_hash", jinja.ImpureWithout(1, "salt"), passwordHash)
}

func sum(hash crypto.Hash, data []byte) []byte {
	state := hash.New()
	state.Write(data)
	return state.Sum(nil)
}

// hashBy makes a filter that uses one digest, or lets hashtype choose.
func hashBy(fixed string) jinja.Filter {
	return func(c *jinja.Call) (any, error) {
		name := "sha1"
		err := c.Bind("hashtype?", &name)
		if fixed != "" {
			name, err = fixed, c.Bind("")
		}
		for _, digest := range digests {
			if strings.EqualFold(digest.name, name) {
				return hex.EncodeToString(sum(digest.hash, []byte(value.Str(c.Input)))), err
			}
		}
		return nil, cmp.Or(err, fmt.Errorf("unsupported hash type %s", name))
	}
}

// toUUID makes a version 5 UUID (RFC 9562).
func toUUID(c *jinja.Call) (any, error) {
	namespace := ansibleNamespace
	if err := c.Bind("namespace?", &namespace); err != nil {
		return nil, err
	}
	prefix, err := hex.DecodeString(strings.NewReplacer("urn:", "", "uuid:", "", "{", "", "}", "", "-", "").Replace(namespace))
	if err != nil || len(prefix) != 16 {
		return nil, fmt.Errorf("Invalid value '%s' for 'namespace': it is not a UUID", namespace)
	}
	id := sha1.Sum(append(prefix, value.Str(c.Input)...))
	id[6], id[8] = id[6]&0x0f|0x50, id[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16]), nil
}

func passwordHash(c *jinja.Call) (any, error) {
	name := "sha512"
	var o passhash.Options
	password, err := inputText(c)
	if err = cmp.Or(err, c.Bind("hashtype? salt? salt_size? rounds? ident?", &name, &o.Salt, &o.SaltSize, &o.Rounds, &o.Ident)); err != nil {
		return nil, err
	}
	scheme, err := passhash.Find(name)
	if err != nil {
		return nil, err
	}
	o.EncodeSalt = c.Context.Behaviour().Has(compat.EncodedHashSalt)
	return jinja.RunInterruptibly(c.Context, func() (string, error) { return scheme.Hash(password, o) })
}
