// Package sshconfig works out what ssh(1) would do for a command line: it reads the arguments and the ssh_config files,
// and gives the Settings of one connection, with those of the jump hosts before it.
//
// As in ssh, the first value found for an option wins. An argument that is neither honoured nor harmless is refused by
// name. In files, which other programs share, such options are passed over.
package sshconfig

import (
	"fmt"
	"slices"
	"strings"
)

// options maps lower-case keywords to the rest of their lines, in the order found.
type options map[string][]string

func (o options) add(keyword, rest string) {
	// These two are alternatives: the first of either wins.
	if (keyword == "proxyjump" || keyword == "proxycommand") && (o["proxyjump"] != nil || o["proxycommand"] != nil) {
		return
	}
	o[keyword] = append(o[keyword], rest)
}

// words splits an option's winning line.
func (o options) words(keyword string) []string {
	if lines := o[keyword]; lines != nil {
		return fields(lines[0])
	}
	return nil
}

// first is an option's first word, or "".
func (o options) first(keyword string) string {
	if words := o.words(keyword); len(words) > 0 {
		return words[0]
	}
	return ""
}

// every lists the words of all of an option's lines.
func (o options) every(keyword string) (words []string) {
	for _, line := range o[keyword] {
		words = append(words, fields(line)...)
	}
	return words
}

const (
	honoured = ` addressfamily bindaddress certificatefile challengeresponseauthentication ciphers connectionattempts
		connecttimeout forwardagent globalknownhostsfile hashknownhosts hostkeyalgorithms hostkeyalias hostname
		identitiesonly identityagent identityfile kbdinteractiveauthentication kexalgorithms macs passwordauthentication
		port preferredauthentications proxycommand proxyjump pubkeyauthentication sendenv serveralivecountmax
		serveraliveinterval setenv stricthostkeychecking updatehostkeys user userknownhostsfile `
	// These change nothing that a playbook can see: they tune ssh's own processes, prompts and logs.
	harmless = ` addkeystoagent batchmode checkhostip clearallforwardings compression controlmaster controlpath
		controlpersist escapechar exitonforwardfailure fingerprinthash forwardx11 forwardx11trusted gssapiauthentication
		gssapidelegatecredentials hostbasedauthentication ignoreunknown ipqos loglevel numberofpasswordprompts protocol
		pubkeyacceptedalgorithms pubkeyacceptedkeytypes rekeylimit requesttty tcpkeepalive usekeychain
		useroaming verifyhostkeydns visualhostkey `
)

// commandLine is ssh's arguments.
type commandLine struct {
	options options
	// file is the argument of -F, and forward that of -W.
	file, forward string
	// operands are the destination and the remote command.
	operands []string
}

func parseCommandLine(words []string) (*commandLine, error) {
	c := &commandLine{options: options{}}
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		if len(word) < 2 || word[0] != '-' {
			c.operands = append(c.operands, word)
			continue
		}
		for flags := word[1:]; flags != ""; {
			flag, argument := flags[0], ""
			if flags = flags[1:]; strings.IndexByte("bcFiJlmopSW", flag) >= 0 {
				if argument, flags = flags, ""; argument == "" {
					if len(words) == 0 {
						return nil, fmt.Errorf("ssh option -%c needs a value", flag)
					}
					argument, words = words[0], words[1:]
				}
			}
			if err := c.set(flag, argument); err != nil {
				return nil, err
			}
		}
	}
	return c, nil
}

func (c *commandLine) set(flag byte, argument string) error {
	var keyword string
	switch flag {
	case 'C', 'k', 'M', 'q', 'S', 't', 'T', 'v', 'x', '2':
		return nil
	case 'F':
		c.file = argument
		return nil
	case 'W':
		c.forward = argument
		return nil
	case 'o':
		keyword, rest := splitLine(argument)
		if !slices.Contains(strings.Fields(honoured+harmless), keyword) {
			return fmt.Errorf("the ssh option %q is not supported", keyword)
		}
		if rest == "" {
			return fmt.Errorf("the ssh option %q needs a value", keyword)
		}
		c.options.add(keyword, rest)
		return nil
	case '4':
		keyword, argument = "addressfamily", "inet"
	case '6':
		keyword, argument = "addressfamily", "inet6"
	case 'A':
		keyword, argument = "forwardagent", "yes"
	case 'a':
		keyword, argument = "forwardagent", "no"
	case 'b':
		keyword = "bindaddress"
	case 'c':
		keyword = "ciphers"
	case 'i':
		keyword = "identityfile"
	case 'J':
		keyword = "proxyjump"
	case 'l':
		keyword = "user"
	case 'm':
		keyword = "macs"
	case 'p':
		keyword = "port"
	default:
		return fmt.Errorf("the ssh option -%c is not supported", flag)
	}
	c.options.add(keyword, quote(argument))
	return nil
}

// splitLine cuts "Keyword value" or "Keyword=value".
func splitLine(line string) (keyword, rest string) {
	line = strings.TrimSpace(line)
	end := strings.IndexAny(line, " \t=")
	if end < 0 {
		return strings.ToLower(line), ""
	}
	return strings.ToLower(line[:end]), strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line[end:]), "="))
}

// fields splits a value as ssh does: quotes group, a backslash escapes only what would be special, and # begins a comment.
func fields(text string) (words []string) {
	var word []byte
	var quoted byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text) && (strings.IndexByte(`\"'`, text[i+1]) >= 0 || quoted == 0 && text[i+1] == ' '):
			i++
			word = append(word, text[i])
		case quoted != 0 && c == quoted:
			quoted = 0
		case quoted != 0:
			word = append(word, c)
		case c == '"' || c == '\'':
			quoted = c
		case c == '#' && word == nil:
			return words
		case c != ' ' && c != '\t':
			word = append(word, c)
		case word != nil:
			words, word = append(words, string(word)), nil
		}
	}
	if word != nil {
		words = append(words, string(word))
	}
	return words
}

// quote makes text one field.
func quote(text string) string {
	return `"` + strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), `"`, `\"`) + `"`
}
