package sshconfig

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"nozzle/runner/shellwords"
)

// route fills in the jump host or the proxy command. A command that is just `ssh -W` to this host becomes a jump, so
// that all hosts share one connection to it.
func (l *lookup) route(s *Settings, file string, jumps int) (err error) {
	var hop *commandLine
	if chain := l.options.first("proxyjump"); chain != "" && chain != "none" {
		if hop, err = lastHop(l.expand(chain), file); err != nil {
			return err
		}
	} else if lines := l.options["proxycommand"]; lines != nil && lines[0] != "none" {
		s.ProxyCommand = l.expand(lines[0])
		hop = plainForward(s.ProxyCommand, s.Address)
	}
	if hop == nil {
		return nil
	}
	if jumps == maxJumps {
		return fmt.Errorf("more than %d jump hosts: does the ProxyJump of %s apply to itself?", maxJumps, l.alias)
	}
	if s.Jump, err = l.resolve(hop, hop.operands[0], jumps+1); err != nil {
		return err
	}
	s.ProxyCommand = ""
	for jump := s.Jump; jump != nil; jump = jump.Jump {
		jump.Timeout = cmp.Or(jump.Timeout, s.Timeout)
	}
	return nil
}

func lastHop(chain, file string) (*commandLine, error) {
	hop := &commandLine{options: options{}, file: file}
	comma := strings.LastIndexByte(chain, ',')
	if comma >= 0 {
		hop.options.add("proxyjump", quote(chain[:comma]))
	}
	address, err := url.Parse("ssh://" + strings.TrimPrefix(chain[comma+1:], "ssh://"))
	if err != nil || address.Hostname() == "" {
		return nil, fmt.Errorf("%q is not a valid ProxyJump", chain)
	}
	if name := address.User.Username(); name != "" {
		hop.options.add("user", quote(name))
	}
	if port := address.Port(); port != "" {
		hop.options.add("port", port)
	}
	hop.operands = []string{address.Hostname()}
	return hop, nil
}

// plainForward parses a command that does nothing but forward to address with ssh. For any other it returns nil.
func plainForward(command, address string) *commandLine {
	words, err := shellwords.Split(command)
	if err != nil || len(words) == 0 || filepath.Base(words[0]) != "ssh" || strings.ContainsAny(command, "$`;&|<>(") {
		return nil
	}
	hop, err := parseCommandLine(words[1:])
	bare := strings.NewReplacer("[", "", "]", "")
	if err != nil || len(hop.operands) != 1 || strings.Contains(hop.operands[0], "://") || bare.Replace(hop.forward) != bare.Replace(address) {
		return nil
	}
	return hop
}
