package files

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"path"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type knownHostsArguments struct {
	Name     string `arg:"name,required" alias:"host"`
	Key      string `arg:"key"`
	Path     string `arg:"path,path" default:"~/.ssh/known_hosts"`
	HashHost bool   `arg:"hash_host"`
	State    string `arg:"state" choices:"absent,present" default:"present"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.known_hosts", Summary: "Add a host's key to a known_hosts file, or remove it.", CheckMode: true,
	}, runKnownHosts)
}

// hostKey is a line of a known_hosts file, as sshd(8) describes it.
type hostKey struct{ marker, hosts, kind, key string }

const hashedHost = "|1|"

func parseHostKey(line string) (entry hostKey, ok bool) {
	fields := strings.Fields(line)
	if len(fields) > 0 && fields[0][0] == '@' {
		entry.marker, fields = fields[0], fields[1:]
	}
	if len(fields) < 3 || fields[0][0] == '#' {
		return entry, false
	}
	entry.hosts, entry.kind, entry.key = fields[0], fields[1], fields[2]
	return entry, true
}

func hashHost(host string, salt []byte) string {
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(host))
	return hashedHost + base64.StdEncoding.EncodeToString(salt) + "|" + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func (k hostKey) covers(host string) (covered bool) {
	if rest, hashed := strings.CutPrefix(k.hosts, hashedHost); hashed {
		encoded, _, _ := strings.Cut(rest, "|")
		salt, err := base64.StdEncoding.DecodeString(encoded)
		return err == nil && hashHost(host, salt) == k.hosts
	}
	for pattern := range strings.SplitSeq(strings.ToLower(k.hosts), ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if matches, _ := path.Match(strings.ReplaceAll(pattern, "[", `\[`), host); matches && negated {
			return false
		} else if matches {
			covered = true
		}
	}
	return covered
}

func runKnownHosts(ctx context.Context, c *module.Call, a *knownHostsArguments) (module.Result, error) {
	host, line := strings.ToLower(a.Name), strings.TrimSpace(a.Key)
	switch {
	case line == "" && a.State == "present":
		return nil, errors.New("adding a host needs its key")
	case line == "":
	case strings.Contains(host, ","):
		return nil, errors.New("Comma separated list of names is not supported. Please pass a single name to lookup in the known_hosts file.")
	}
	// The output of ssh-keyscan has several lines, and comments.
	var keys []string
	for candidate := range strings.Lines(line) {
		if wanted, ok := parseHostKey(candidate); ok && wanted.covers(host) {
			keys = append(keys, strings.TrimSpace(candidate))
		}
	}
	if line != "" && keys == nil {
		return nil, errors.New("Host parameter does not match hashed host field in supplied key")
	}
	diff := map[string]any{"before_header": a.Path, "after_header": a.Path}
	edited, err := c.Edit(ctx, module.Target{Path: a.Path}, func(text string, exists bool) (string, error) {
		if diff["before"] = text; !exists {
			diff["before_header"] = "/dev/null"
		}
		if keys == nil {
			text, _, _ = removeLines(text, func(line string) (bool, error) {
				entry, ok := parseHostKey(line)
				return ok && entry.marker == "" && entry.covers(host), nil
			})
		}
		for _, key := range keys {
			text = a.apply(text, host, key)
		}
		diff["after"] = text
		return text, nil
	})
	result := module.Result{
		"changed": edited.Changed(), "diff": diff, "name": a.Name, "key": nilIfEmpty(a.Key), "path": a.Path,
		"hash_host": a.HashHost, "state": a.State,
	}
	return c.Describe(ctx, result, a.Path), err
}

// apply adds or removes one line. Adding it displaces the host's other keys of that type.
func (a *knownHostsArguments) apply(text, host, line string) string {
	wanted, _ := parseHostKey(line)
	if a.HashHost && a.State == "present" {
		salt := make([]byte, sha1.Size)
		rand.Read(salt)
		line = strings.Replace(line, wanted.hosts, hashHost(host, salt), 1)
		wanted, _ = parseHostKey(line)
	}
	present := false
	rest, _, _ := removeLines(text, func(line string) (bool, error) {
		entry, ok := parseHostKey(line)
		if !ok || entry.kind != wanted.kind || entry.marker != wanted.marker || !entry.covers(host) {
			return false, nil
		}
		sameHosts := entry.hosts == wanted.hosts || strings.HasPrefix(entry.hosts, hashedHost) && strings.HasPrefix(wanted.hosts, hashedHost)
		present = present || sameHosts && entry.key == wanted.key
		return a.State == "present" && entry.marker == "" || entry.key == wanted.key, nil
	})
	switch {
	case a.State == "absent":
		return rest
	case present:
		return text
	}
	return terminated(rest) + line + "\n"
}
