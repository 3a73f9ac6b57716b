package sshconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"nozzle/runner/shellwords"
)

// maxJumps bounds a chain of jump hosts, which a `Host *` block can make endless.
const maxJumps = 8

// Request is what the inventory says about a host. Zero fields are left to Args and the files.
type Request struct {
	Host, User, IdentityFile string
	Port                     int
	Timeout                  time.Duration
	SkipHostKeyCheck         bool
	// Args are more arguments, in the shell's syntax.
	Args string
}

// Settings say how to make one connection. Paths are expanded.
type Settings struct {
	// Address is host:port, and KnownAs the same as known_hosts has it.
	Address, KnownAs, User string
	Network, BindAddress   string
	// Jump is the host to go through; failing that, ProxyCommand is a command line to talk through.
	Jump         *Settings
	ProxyCommand string

	Timeout, AliveInterval time.Duration
	Attempts, AliveCount   int

	// Methods lists the ways to log in, in order.
	Methods []string
	// IdentityFiles were asked for; DefaultIdentityFiles are tried last, and need not exist.
	IdentityFiles, DefaultIdentityFiles, CertificateFiles []string
	AgentSocket                                           string
	IdentitiesOnly, ForwardAgent                          bool

	// HostKeyPolicy is yes, no, ask or accept-new. New keys go into the first of UserKnownHosts.
	HostKeyPolicy                    string
	UserKnownHosts, GlobalKnownHosts []string
	HashKnownHosts, UpdateHostKeys   bool

	// These are lists in ssh's syntax, or "".
	Ciphers, MACs, KeyExchanges, HostKeyAlgorithms string
	// Env holds NAME=value entries to offer the server.
	Env []string
}

// Resolver reads each file once, however many hosts it is asked about. It is safe for concurrent use.
type Resolver struct {
	Home, LocalUser, SystemFile string

	mu    sync.Mutex
	files map[string][]line
}

// NewResolver makes the resolver of the user who runs the program. Like ssh, it takes the home from the account.
func NewResolver() *Resolver {
	r := &Resolver{Home: os.Getenv("HOME"), LocalUser: os.Getenv("USER"), SystemFile: "/etc/ssh/ssh_config"}
	if account, err := user.Current(); err == nil {
		r.Home, r.LocalUser = account.HomeDir, account.Username
	}
	return r
}

// Resolve gives the settings for a host.
func (r *Resolver) Resolve(request Request) (*Settings, error) {
	words, err := shellwords.Split(request.Args)
	if err != nil {
		return nil, fmt.Errorf("ssh arguments: %w", err)
	}
	c, err := parseCommandLine(words)
	if err != nil {
		return nil, err
	}
	if len(c.operands) > 0 {
		return nil, fmt.Errorf("the ssh arguments hold %q, which is not an option", c.operands[0])
	}
	if request.User != "" {
		c.options["user"] = []string{quote(request.User)}
	}
	if request.Port != 0 {
		c.options["port"] = []string{strconv.Itoa(request.Port)}
	}
	if request.IdentityFile != "" {
		c.options["identityfile"] = slices.Insert(c.options["identityfile"], 0, quote(request.IdentityFile))
	}
	if request.SkipHostKeyCheck {
		c.options.add("stricthostkeychecking", "no")
	}
	if request.Timeout > 0 {
		c.options.add("connecttimeout", request.Timeout.String())
	}
	return r.resolve(c, request.Host, 0)
}

func (r *Resolver) load(name, includeDir string) ([]line, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if lines, ok := r.files[name]; ok {
		return lines, nil
	}
	lines, err := (&fileReader{home: r.Home, dir: includeDir}).read(name, 0)
	if err == nil {
		if r.files == nil {
			r.files = map[string][]line{}
		}
		r.files[name] = lines
	}
	return lines, err
}

// configuration lists the files that apply, given the argument of -F.
func (r *Resolver) configuration(given string) (files [][]line, err error) {
	own := filepath.Join(r.Home, ".ssh")
	if given == "none" {
		return nil, nil
	} else if given != "" {
		lines, err := r.load(expandHome(given, r.Home), own)
		return [][]line{lines}, err
	}
	for _, name := range []string{filepath.Join(own, "config"), r.SystemFile} {
		lines, err := r.load(name, filepath.Dir(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
		files = append(files, lines)
	}
	return files, nil
}

// lookup is the work on one host.
type lookup struct {
	*Resolver
	alias   string
	options options
	// final is set in the second pass over the files, which `Match final` asks for.
	final, wantsFinal bool
	err               error
}

func (r *Resolver) resolve(c *commandLine, destination string, jumps int) (*Settings, error) {
	if at := strings.LastIndexByte(destination, '@'); at >= 0 {
		c.options.add("user", quote(destination[:at]))
		destination = destination[at+1:]
	}
	l := &lookup{Resolver: r, alias: strings.Trim(destination, "[]"), options: c.options}
	// Both can end up in a command line, through %h and %r.
	if !plain(l.alias, `\$,`) || !plain(strings.ReplaceAll(strings.TrimSuffix(l.user(), "$"), " ", ""), "$") {
		return nil, fmt.Errorf("%q is not a valid user and host name", l.user()+"@"+l.alias)
	}
	files, err := r.configuration(c.file)
	if err != nil {
		return nil, err
	}
	for _, l.final = range []bool{false, true} {
		for _, lines := range files {
			if err := l.apply(lines); err != nil {
				return nil, err
			}
		}
		if !l.wantsFinal {
			break
		}
		l.options.add("hostname", quote(l.hostName()))
	}
	s := l.settings()
	if l.err != nil {
		return nil, l.err
	}
	return s, l.route(s, c.file, jumps)
}

// plain reports whether a name is free of what a shell would act on.
func plain(name, also string) bool {
	return !strings.HasPrefix(name, "-") && !strings.ContainsAny(name, "'`\";&<>|(){} "+also) && !strings.ContainsFunc(name, unicode.IsControl)
}

func (l *lookup) user() string { return cmp.Or(l.options.first("user"), l.LocalUser) }
func (l *lookup) port() string { return cmp.Or(l.options.first("port"), "22") }

func (l *lookup) hostName() string {
	return strings.ToLower(strings.NewReplacer("%%", "%", "%h", l.alias).Replace(cmp.Or(l.options.first("hostname"), "%h")))
}

// expand replaces ssh's % tokens.
func (l *lookup) expand(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	local, _ := os.Hostname()
	short, _, _ := strings.Cut(local, ".")
	return strings.NewReplacer("%%", "%", "%h", l.hostName(), "%n", l.alias, "%p", l.port(), "%r", l.user(),
		"%u", l.LocalUser, "%d", l.Home, "%i", strconv.Itoa(os.Getuid()), "%l", local, "%L", short,
		"%k", cmp.Or(l.options.first("hostkeyalias"), l.alias)).Replace(text)
}

func (l *lookup) paths(names []string, defaults ...string) (paths []string) {
	if names == nil {
		names = defaults
	}
	for _, name := range names {
		if strings.Contains(name, "${") {
			name = os.ExpandEnv(name)
		}
		if path := l.expand(expandHome(name, l.Home)); name != "none" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (l *lookup) invalid(keyword string) {
	l.err = fmt.Errorf("%q is not a valid value for the ssh option %s", l.options.first(keyword), keyword)
}

// choice gives an option's value among choices, of which the first is the default.
func (l *lookup) choice(keyword string, choices ...string) string {
	word := cmp.Or(strings.ToLower(l.options.first(keyword)), choices[0])
	switch word {
	case "true":
		word = "yes"
	case "false", "off":
		word = "no"
	}
	if !slices.Contains(choices, word) {
		l.invalid(keyword)
	}
	return word
}

func (l *lookup) number(keyword string, fallback int) int {
	n, err := strconv.ParseUint(cmp.Or(l.options.first(keyword), strconv.Itoa(fallback)), 10, 16)
	if err != nil {
		l.invalid(keyword)
	}
	return int(n)
}

func (l *lookup) duration(keyword string) time.Duration {
	word := l.options.first(keyword)
	if word == "" || word == "none" {
		return 0
	}
	if unicode.IsDigit(rune(word[len(word)-1])) {
		word += "s"
	}
	d, err := time.ParseDuration(strings.ToLower(word))
	if err != nil || d < 0 {
		l.invalid(keyword)
	}
	return d
}

func (l *lookup) settings() *Settings {
	o := l.options
	s := &Settings{
		Address:     net.JoinHostPort(l.hostName(), strconv.Itoa(l.number("port", 22))),
		User:        l.user(),
		Network:     map[string]string{"any": "tcp", "inet": "tcp4", "inet6": "tcp6"}[l.choice("addressfamily", "any", "inet", "inet6")],
		BindAddress: o.first("bindaddress"),

		Timeout:       l.duration("connecttimeout"),
		AliveInterval: l.duration("serveraliveinterval"),
		Attempts:      max(1, l.number("connectionattempts", 1)),
		AliveCount:    max(1, l.number("serveralivecountmax", 3)),

		Methods:          l.methods(),
		IdentityFiles:    l.paths(o.every("identityfile")),
		CertificateFiles: l.paths(o.every("certificatefile")),
		AgentSocket:      l.agentSocket(),
		IdentitiesOnly:   l.choice("identitiesonly", "no", "yes") == "yes",
		ForwardAgent:     strings.EqualFold(o.first("forwardagent"), "yes"),

		HostKeyPolicy:    l.choice("stricthostkeychecking", "ask", "yes", "no", "accept-new"),
		UserKnownHosts:   l.paths(o.words("userknownhostsfile"), "~/.ssh/known_hosts", "~/.ssh/known_hosts2"),
		GlobalKnownHosts: l.paths(o.words("globalknownhostsfile"), "/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"),
		HashKnownHosts:   l.choice("hashknownhosts", "no", "yes") == "yes",

		Ciphers: o.first("ciphers"), MACs: o.first("macs"),
		KeyExchanges: o.first("kexalgorithms"), HostKeyAlgorithms: o.first("hostkeyalgorithms"),
	}
	s.UpdateHostKeys = s.HostKeyPolicy != "no" && l.updatesHostKeys()
	s.KnownAs = s.Address
	if alias := o.first("hostkeyalias"); alias != "" {
		s.KnownAs = net.JoinHostPort(alias, "22")
	}
	if o["identityfile"] == nil {
		s.DefaultIdentityFiles = l.paths(nil, "~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519")
	}
	if patterns := o.every("sendenv"); patterns != nil {
		s.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return !MatchList(patterns, name)
		})
	}
	s.Env = append(s.Env, o.words("setenv")...)
	return s
}

// updatesHostKeys has ssh's default. "ask" counts as "no", as it does under the ControlPersist that Ansible sets.
func (l *lookup) updatesHostKeys() bool {
	if l.options.first("updatehostkeys") != "" {
		return l.choice("updatehostkeys", "yes", "no", "ask") == "yes"
	}
	files := l.options.words("userknownhostsfile")
	usesDefaultFile := files == nil || slices.Equal(files, []string{"~/.ssh/known_hosts"})
	return usesDefaultFile && l.choice("verifyhostkeydns", "no", "yes", "ask") == "no"
}

func (l *lookup) methods() []string {
	switches := map[string][]string{
		"publickey":            {"pubkeyauthentication"},
		"keyboard-interactive": {"kbdinteractiveauthentication", "challengeresponseauthentication"},
		"password":             {"passwordauthentication"},
	}
	order := cmp.Or(l.options.first("preferredauthentications"), "publickey,keyboard-interactive,password")
	return slices.DeleteFunc(strings.Split(order, ","), func(method string) bool {
		return slices.ContainsFunc(switches[method], func(keyword string) bool { return strings.EqualFold(l.options.first(keyword), "no") })
	})
}

func (l *lookup) agentSocket() string {
	switch name := l.options.first("identityagent"); {
	case name == "none":
		return ""
	case name == "" || name == "SSH_AUTH_SOCK":
		return os.Getenv("SSH_AUTH_SOCK")
	case name[0] == '$':
		return os.ExpandEnv(name)
	default:
		return l.paths([]string{name})[0]
	}
}
