package agent

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"nozzle/runner/remote/sys"
)

// loginFiles decide the groups, limits, environment, umask and time zone that a login or a become gives a process.
// A trailing slash stands for a directory's files.
var loginFiles = []string{
	"/etc/nsswitch.conf", "/etc/sssd/sssd.conf", "/etc/login.defs", "/etc/localtime",
	"/etc/environment", "/etc/default/locale", "/etc/locale.conf",
	"/etc/security/limits.conf", "/etc/security/limits.d/", "/etc/security/pam_env.conf", "/etc/security/group.conf",
	"/etc/pam.d/sshd", "/etc/pam.d/common-session", "/etc/pam.d/system-auth", "/etc/pam.d/password-auth",
	"/etc/profile", "/etc/profile.d/", "/etc/bash.bashrc", "/etc/bashrc",
	"~/.bashrc", "~/.bash_profile", "~/.profile", "~/.zshenv", "~/.pam_environment", "~/.ssh/environment",
	"/etc/sudoers", "/etc/sudoers.d/", "/etc/sudoers-rs", "/etc/doas.conf",
	"/etc/pam.d/sudo", "/etc/pam.d/sudo-i", "/etc/pam.d/su", "/etc/pam.d/su-l", "/etc/pam.d/common-session-noninteractive",
}

const passwdPath, groupPath = "/etc/passwd", "/etc/group"

// loginState detects that a new login would differ from the one that started this process.
type loginState struct {
	patterns      []string
	initialDigest string
	// changeTime is when one of the files last changed before this process started.
	changeTime time.Time
	cache      sys.FileCache[string]

	mu sync.Mutex
	// paths are the files and directories that the latest digest was computed from.
	paths []string
}

func newLoginState() *loginState {
	env, state := sys.Env(os.Environ()), &loginState{}
	for _, pattern := range loginFiles {
		state.patterns = append(state.patterns, env.ExpandPath(pattern))
	}
	state.initialDigest = state.computeDigest()
	// sudo and doas have just read the accounts themselves.
	hasFreshAccounts := env.Get("SUDO_USER") != "" || env.Get("DOAS_USER") != ""
	for _, path := range state.paths {
		changeTime := sys.ReadFileVersion(path).GetChangeTime()
		if hasFreshAccounts && (path == passwdPath || path == groupPath) || changeTime.After(time.Now()) {
			continue
		}
		if changeTime.After(state.changeTime) {
			state.changeTime = changeTime
		}
	}
	return state
}

// isStale is false for a nil state, which is that of an agent that no login has started.
func (s *loginState) isStale() bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	digest, _ := s.cache.Get(s.paths, func() (string, error) { return s.computeDigest(), nil })
	return digest != s.initialDigest
}

// computeDigest hashes contents, so that a file that was only rewritten costs no new login. It also sets s.paths.
func (s *loginState) computeDigest() string {
	hash := sha256.New()
	writeOwnAccounts(hash)
	s.paths = []string{passwdPath, groupPath}
	for _, pattern := range s.patterns {
		paths := []string{pattern}
		if strings.HasSuffix(pattern, "/") {
			paths = append(paths, listDirectory(pattern)...)
		}
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if os.IsPermission(err) {
				fmt.Fprintln(hash, path, sys.ReadFileVersion(path))
			} else if err == nil {
				fmt.Fprintln(hash, path, len(content))
				hash.Write(content)
			}
		}
		s.paths = append(s.paths, paths...)
	}
	return string(hash.Sum(nil))
}

func listDirectory(directory string) (paths []string) {
	entries, _ := os.ReadDir(directory)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(directory, entry.Name()))
	}
	return paths
}

// writeOwnAccounts writes the entries and group memberships of this process's user, and of the user who became it.
func writeOwnAccounts(w io.Writer) {
	names := slices.DeleteFunc([]string{os.Getenv("USER"), os.Getenv("SUDO_USER"), os.Getenv("DOAS_USER")},
		func(name string) bool { return name == "" })
	isOwnName := func(name string) bool { return slices.Contains(names, name) }
	uid := strconv.Itoa(os.Getuid())
	for fields := range sys.ReadAccountEntries(passwdPath) {
		if fields[2] == uid || isOwnName(fields[0]) {
			names = append(names, fields[0])
			fmt.Fprintln(w, fields)
		}
	}
	for fields := range sys.ReadAccountEntries(groupPath) {
		for member := range strings.SplitSeq(fields[3], ",") {
			if isOwnName(member) {
				fmt.Fprintln(w, member, fields[2])
			}
		}
	}
}
