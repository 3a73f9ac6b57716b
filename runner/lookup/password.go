package lookup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"unicode"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/passhash"
	"nozzle/runner/pypath"
	"nozzle/runner/value"
	"nozzle/runner/vault"
)

func init() { register("password", impure, password) }

// passwordWriters keeps this process's hosts from queueing in the kernel, a thread each, for a directory's lock.
var passwordWriters sync.Mutex

// passwordRecord is a password file: "PASSWORD[ salt=SALT[ ident=IDENT]]".
type passwordRecord struct{ password, salt, ident string }

func (r passwordRecord) String() string {
	text := r.password
	if r.salt != "" {
		text += " salt=" + r.salt
	}
	if r.ident != "" {
		text += " ident=" + r.ident
	}
	return text + "\n"
}

// passwordRequest is what one term asks for.
type passwordRequest struct {
	*call
	path, ident string
	// scheme is nil if the password is wanted as it is.
	scheme *passhash.Scheme
}

func password(c *call) ([]any, error) {
	return c.eachTerm(func(term string) ([]any, error) {
		request, err := c.parsePasswordTerm(term)
		if err != nil {
			return nil, err
		}
		record, changed, err := request.complete()
		if err == nil && changed && request.path != os.DevNull {
			record, err = request.completeAndSave()
		}
		if err != nil || request.scheme == nil {
			return []any{record.password}, err
		}
		options := passhash.Options{Salt: record.salt, Ident: record.ident, EncodeSalt: c.Behaviour().Has(compat.EncodedHashSalt)}
		hash, err := jinja.RunInterruptibly(c.Context, func() (string, error) { return request.scheme.Hash(record.password, options) })
		return []any{hash}, err
	})
}

// parsePasswordTerm takes all before the first option for the path, which may so hold spaces.
func (c *call) parsePasswordTerm(term string) (*passwordRequest, error) {
	path, rest, _ := strings.Cut(strings.TrimSpace(term), " ")
	morePath, c, err := c.splitTerm(rest, "length", "encrypt", "chars", "ident", "seed")
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(rest, morePath) {
		return nil, errors.New("the password lookup takes only key=value options after the path")
	}
	if morePath != "" {
		path += " " + morePath
	}
	if path == "" {
		return nil, errors.New("the password lookup needs a path, or /dev/null to keep nothing")
	}
	request := &passwordRequest{call: c, path: filepath.Clean(pypath.Join(c.playbookDir(), pypath.Expand(path)))}
	var encrypt string
	if err := c.read("encrypt", &encrypt, "ident", &request.ident); err != nil || encrypt == "" {
		return request, err
	}
	scheme, err := passhash.Find(encrypt)
	request.scheme = &scheme
	return request, err
}

// complete reads the record, and makes up what it lacks.
func (r *passwordRequest) complete() (record passwordRecord, changed bool, err error) {
	stored, err := r.load()
	if record = stored; errors.Is(err, fs.ErrNotExist) {
		record.password, err = r.generate()
	}
	if err != nil {
		return record, false, err
	}
	if r.scheme != nil {
		record.salt = cmp.Or(record.salt, r.scheme.NewSalt())
		record.ident = cmp.Or(record.ident, r.ident, r.scheme.DefaultIdent())
		if r.ident != "" && r.ident != record.ident {
			return record, false, fmt.Errorf("ident %s differs from %s, which is stored with the password", r.ident, record.ident)
		}
	}
	return record, record != stored, nil
}

func (r *passwordRequest) load() (record passwordRecord, err error) {
	if r.path == os.DevNull {
		return record, fs.ErrNotExist
	}
	if _, err := os.Stat(r.path); err != nil {
		return record, err
	}
	data, err := r.ReadFile(r.path)
	if err != nil {
		return record, err
	}
	record.password = strings.TrimRightFunc(strings.TrimPrefix(string(data), "\ufeff"), unicode.IsSpace)
	if at := strings.LastIndex(record.password, " salt="); at >= 0 {
		record.salt, record.ident, _ = strings.Cut(record.password[at+len(" salt="):], " ident=")
		record.password = record.password[:at]
	}
	if record.password == "" {
		return record, fmt.Errorf("the password file %s is empty; delete it to have a password made", r.path)
	}
	return record, nil
}

// completeAndSave looks again under a lock, so that every host and every run gets the one password that is stored.
func (r *passwordRequest) completeAndSave() (record passwordRecord, err error) {
	passwordWriters.Lock()
	defer passwordWriters.Unlock()
	path, err := pypath.Real(r.path)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return record, err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return record, err
	}
	defer dir.Close()
	_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX) // some network file systems cannot lock a directory
	record, changed, err := r.complete()
	if err != nil || !changed {
		return record, err
	}
	if onDisk, _ := os.ReadFile(path); vault.IsEncrypted(onDisk) {
		return record, fmt.Errorf("the password file %s is a vault, so a salt cannot be stored in it; use the password_hash filter", path)
	}
	return record, writePrivately(path, record.String())
}

func writePrivately(path, content string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".password-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(content)
	if err = cmp.Or(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func (r *passwordRequest) generate() (string, error) {
	length, seed := 20, ""
	if err := r.read("length", &length, "seed", &seed); err != nil {
		return "", err
	}
	alphabet := passwordAlphabet(r.options.Value("chars"))
	if length < 1 || length > passhash.MaxPassword || len(alphabet) == 0 {
		return "", fmt.Errorf("the password lookup needs some chars, and a length from 1 to %d", passhash.MaxPassword)
	}
	below := passhash.RandomBelow
	if seed != "" {
		random, err := jinja.NewRandom(seed)
		if err != nil {
			return "", err
		}
		below = random.Below
	}
	drawn := make([]rune, length)
	for i := range drawn {
		drawn[i] = alphabet[below(len(alphabet))]
	}
	return string(drawn), nil
}

// passwordAlphabet joins sets of characters, each given as it is or by its name in Python's string module.
func passwordAlphabet(chars any) []rune {
	const lower, upper, digits = "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0123456789"
	const punctuation, whitespace = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", " \t\n\r\v\f"
	named := map[string]string{
		"ascii_letters": lower + upper, "ascii_lowercase": lower, "ascii_uppercase": upper, "digits": digits,
		"hexdigits": digits + "abcdefABCDEF", "octdigits": digits[:8], "punctuation": punctuation, "whitespace": whitespace,
		"printable": digits + lower + upper + punctuation + whitespace,
	}
	sets := value.Strings(chars)
	if text, ok := chars.(string); ok {
		if sets = strings.Split(text, ","); strings.Contains(text, ",,") { // two commas stand for one
			sets = append([]string{","}, sets...)
		}
	}
	if !value.Truth(chars) {
		sets = []string{"ascii_letters", "digits", ".,:-_"}
	}
	var alphabet []rune
	for _, set := range sets {
		alphabet = append(alphabet, []rune(cmp.Or(named[set], set))...)
	}
	return alphabet
}
