package packages

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/pyregex"
)

// debRequest is an item of apt's name argument: name, name=version or name>=version.
type debRequest struct{ name, operator, version string }

func (r debRequest) String() string { return r.name + r.operator + r.version }

func (r debRequest) accepts(version string) bool {
	switch r.operator {
	case "=":
		return matcher(r.version)(version)
	case ">=":
		return compareDebian(version, r.version) >= 0
	}
	return true
}

// parseRequests expands wildcards over the names that known gives, which it calls only if there is one.
func parseRequests(items []string, known func() ([]string, error), mustMatch bool) (requests []debRequest, err error) {
	var universe []string
	for _, item := range items {
		name := take(&item, func(r rune) bool { return r != '=' && r != '>' })
		operator := take(&item, func(r rune) bool { return r == '=' || r == '>' })
		r := debRequest{strings.TrimSpace(name), operator, strings.TrimSpace(item)}
		// apt gives other characters meanings of its own: ~i alone would select every installed package.
		foreign := func(r rune) bool { return !isLetter(r) && !isDigit(r) && !strings.ContainsRune("+-._:*?[]!", r) }
		if r.name == "" || strings.ContainsFunc(r.name, foreign) || strings.Contains(r.version, "=") ||
			operator != "" && (operator != "=" && operator != ">=" || r.version == "") {
			return nil, fmt.Errorf("invalid package spec: %s", r)
		}
		if !pyregex.IsGlob(r.name) {
			requests = append(requests, r)
			continue
		}
		if universe == nil {
			if universe, err = known(); err != nil {
				return nil, err
			}
		}
		matches, before := matcher(r.name), len(requests)
		for _, name := range universe {
			if strings.Contains(name, ":") == strings.Contains(r.name, ":") && matches(name) {
				requests = append(requests, debRequest{name, r.operator, r.version})
			}
		}
		if mustMatch && len(requests) == before {
			return nil, fmt.Errorf("No package(s) matching '%s' available", r.name)
		}
	}
	return requests, nil
}

// debPolicy is what apt-cache says of a package. Its versions come newest first; a virtual package has none.
type debPolicy struct {
	candidate string
	versions  []string
}

func parsePolicies(text string) map[string]*debPolicy {
	policies, current := map[string]*debPolicy{}, &debPolicy{}
	for line := range strings.Lines(text) {
		words := strings.Fields(strings.Replace(line, " *** ", "     ", 1))
		switch {
		case len(words) == 1 && line[0] != ' ':
			current = &debPolicy{}
			policies[strings.TrimSuffix(words[0], ":")] = current
		case len(words) == 2 && words[0] == "Candidate:" && words[1] != "(none)":
			current.candidate = words[1]
		case len(words) >= 2 && (strings.HasPrefix(line, " *** ") || strings.HasPrefix(line, "     ") && line[5] != ' '):
			current.versions = append(current.versions, words[0])
		}
	}
	return policies
}

// chooseVersions turns requests into apt-get's arguments, leaving out those that are met. Only names that apt knows
// exactly get through: it would take any other for a regular expression, or "name-" for an order to remove.
func (a apt) chooseVersions(ctx context.Context, db dpkgDatabase, requests []debRequest) (targets []string, err error) {
	if len(requests) == 0 {
		return nil, nil
	}
	argv := options{"apt-cache", "policy", "-o", "APT::Cmd::Pattern-Only=true"}
	argv.addValue("--target-release=", a.DefaultRelease)
	for _, r := range requests {
		argv = append(argv, r.name)
	}
	output, err := aptTool(a.call, argv...).Output(ctx)
	if err != nil {
		return nil, err
	}
	policies := parsePolicies(output)
	for _, r := range requests {
		policy, installed := policies[db.shortName(r.name)], db.find(r.name)
		if policy == nil {
			return nil, fmt.Errorf("No package matching '%s' is available", r.name)
		}
		if a.OnlyUpgrade && !installed.hasFiles() {
			continue
		}
		version, target := policy.candidate, r.name
		if r.operator != "" {
			if version == "" || !r.accepts(version) {
				i := slices.IndexFunc(policy.versions, r.accepts)
				if i < 0 {
					return nil, fmt.Errorf("no available installation candidate for %s", r)
				}
				version = policy.versions[i]
			}
			target += "=" + version
		}
		if !installed.configured() || !r.accepts(installed.version) || compareDebian(version, installed.version) > 0 {
			targets = append(targets, target)
		}
	}
	return targets, nil
}
