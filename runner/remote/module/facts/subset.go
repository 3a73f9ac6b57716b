package facts

import (
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/pyregex"
)

type subset struct {
	name string
	// minimal says that it is gathered unless "!min" is given.
	minimal bool
	// synonyms also select it, and needs come with it. Both are lists between spaces.
	synonyms, needs string
}

var subsets = []subset{
	{name: "apparmor", minimal: true},
	{name: "caps", minimal: true, synonyms: "system_capabilities system_capabilities_enforced"},
	{name: "chroot", synonyms: "is_chroot"},
	{name: "cmdline", minimal: true},
	{name: "date_time", minimal: true},
	{name: "distribution", minimal: true, synonyms: "distribution_major_version distribution_release distribution_version os_family"},
	{name: "dns", minimal: true},
	{name: "env", minimal: true},
	{name: "facter"},
	{name: "fibre_channel_wwn"},
	{name: "fips", minimal: true},
	{name: "hardware", synonyms: "devices mounts processor processor_cores processor_count", needs: "platform"},
	{name: "iscsi"},
	{name: "loadavg"},
	{name: "local", minimal: true},
	{name: "lsb", minimal: true},
	{name: "network", synonyms: "all_ipv4_addresses all_ipv6_addresses default_ipv4 default_ipv6 interfaces", needs: "distribution platform"},
	{name: "nvme"},
	{name: "ohai"},
	{name: "pkg_mgr", minimal: true, needs: "distribution"},
	{name: "platform", minimal: true, synonyms: "architecture kernel kernel_version machine machine_id python_version system"},
	{name: "python", minimal: true},
	{name: "selinux", minimal: true},
	{name: "service_mgr", minimal: true, needs: "distribution platform"},
	{name: "ssh_pub_keys", minimal: true, synonyms: "ssh_host_pub_keys ssh_host_key_dsa_public ssh_host_key_ecdsa_public " +
		"ssh_host_key_ed25519_public ssh_host_key_rsa_public"},
	{name: "systemd"},
	{name: "user", minimal: true, synonyms: "effective_group_ids effective_user_id real_user_id user_dir user_gecos user_gid " +
		"user_id user_shell user_uid"},
	{name: "virtual", synonyms: "virtualization_role virtualization_tech_guest virtualization_tech_host virtualization_type"},
}

func (s subset) spellings() []string { return append(strings.Fields(s.synonyms), s.name) }

// selectSubsets resolves gather_subset. A subset that is asked for by name is gathered whatever is excluded, and
// "!hardware" alone gathers only the minimum, as under Ansible.
func selectSubsets(terms []string) (map[string]bool, error) {
	known := []string{"all"}
	for _, s := range subsets {
		known = append(known, s.spellings()...)
	}
	given := map[string]bool{"all": len(terms) == 0}
	for _, term := range terms {
		term = strings.TrimSpace(term)
		if term != "min" && !strings.HasPrefix(term, "!") && !slices.Contains(known, term) {
			slices.Sort(known)
			return nil, fmt.Errorf("unknown gather_subset '%s': use one of %s", term, strings.Join(known, ", "))
		}
		given[term] = true
	}
	selected := map[string]bool{}
	for _, s := range subsets {
		named := slices.ContainsFunc(s.spellings(), func(name string) bool { return given[name] })
		implied := given["all"] && !given["!all"]
		if s.minimal {
			implied = !given["!min"] || implied && s.synonyms != ""
		}
		if named || implied && !given["!"+s.name] {
			for _, name := range append(strings.Fields(s.needs), s.name) {
				selected[name] = true
			}
		}
	}
	return selected, nil
}

// filter holds shell patterns for facts' names, with or without "ansible_". An empty one lets everything through.
type filter []*pyregex.Regexp

func newFilter(patterns []string) (filter, error) {
	var f filter
	for _, pattern := range patterns {
		if pattern = strings.TrimSpace(pattern); pattern == "" {
			return nil, nil
		}
		glob, err := pyregex.Glob(pattern)
		if err != nil {
			return nil, fmt.Errorf("filter %s: %w", pattern, err)
		}
		f = append(f, glob)
	}
	return f, nil
}

func (f filter) matches(fullName string) bool {
	for _, glob := range f {
		for _, name := range []string{fullName, strings.TrimPrefix(fullName, "ansible_")} {
			if match, _ := glob.FullMatch(name); match != nil {
				return true
			}
		}
	}
	return len(f) == 0
}
