package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/facts/ini"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

type yumRepositoryArgs struct {
	Name  string `arg:"name,required"`
	File  string `arg:"file"`
	Dir   string `arg:"reposdir,path" default:"/etc/yum.repos.d"`
	State string `arg:"state" choices:"absent,present" default:"present"`
	YumOptions
	sys.Attributes
}

// YumOptions are written to the repository's section under their own names, but for description.
type YumOptions struct {
	Async                      *bool    `arg:"async"`
	Bandwidth                  *string  `arg:"bandwidth"`
	Baseurl                    []string `arg:"baseurl"`
	Cost                       *string  `arg:"cost"`
	Countme                    *bool    `arg:"countme"`
	DeltarpmMetadataPercentage *string  `arg:"deltarpm_metadata_percentage"`
	DeltarpmPercentage         *string  `arg:"deltarpm_percentage"`
	Description                *string  `arg:"description"`
	Enabled                    *bool    `arg:"enabled"`
	Enablegroups               *bool    `arg:"enablegroups"`
	Exclude                    []string `arg:"exclude" alias:"excludepkgs"`
	Failovermethod             *string  `arg:"failovermethod" choices:"roundrobin,priority"`
	Gpgcakey                   *string  `arg:"gpgcakey"`
	Gpgcheck                   *bool    `arg:"gpgcheck"`
	Gpgkey                     []string `arg:"gpgkey"`
	HTTPCaching                *string  `arg:"http_caching" choices:"all,packages,none"`
	Include                    *string  `arg:"include"`
	Includepkgs                []string `arg:"includepkgs"`
	IPResolve                  *string  `arg:"ip_resolve" choices:"4,6,IPv4,IPv6,whatever"`
	Keepalive                  *bool    `arg:"keepalive"`
	Keepcache                  *string  `arg:"keepcache" choices:"0,1"`
	MetadataExpire             *string  `arg:"metadata_expire"`
	MetadataExpireFilter       *string  `arg:"metadata_expire_filter" choices:"never,read-only:past,read-only:present,read-only:future"`
	Metalink                   *string  `arg:"metalink"`
	Mirrorlist                 *string  `arg:"mirrorlist"`
	MirrorlistExpire           *string  `arg:"mirrorlist_expire"`
	ModuleHotfixes             *bool    `arg:"module_hotfixes"`
	Password                   *string  `arg:"password,secret"`
	Priority                   *string  `arg:"priority"`
	Protect                    *bool    `arg:"protect"`
	Proxy                      *string  `arg:"proxy"`
	ProxyPassword              *string  `arg:"proxy_password,secret"`
	ProxyUsername              *string  `arg:"proxy_username"`
	RepoGpgcheck               *bool    `arg:"repo_gpgcheck"`
	Retries                    *string  `arg:"retries"`
	S3Enabled                  *bool    `arg:"s3_enabled"`
	SkipIfUnavailable          *bool    `arg:"skip_if_unavailable"`
	SSLCheckCertPermissions    *bool    `arg:"ssl_check_cert_permissions"`
	Sslcacert                  *string  `arg:"sslcacert" alias:"ca_cert"`
	Sslclientcert              *string  `arg:"sslclientcert" alias:"client_cert"`
	Sslclientkey               *string  `arg:"sslclientkey" alias:"client_key"`
	Sslverify                  *bool    `arg:"sslverify" alias:"validate_certs"`
	Throttle                   *string  `arg:"throttle"`
	Timeout                    *string  `arg:"timeout"`
	UIRepoidVars               *string  `arg:"ui_repoid_vars"`
	Username                   *string  `arg:"username"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.yum_repository", Summary: "Add or remove a repository of dnf or yum", CheckMode: true}, yumRepository)
}

func yumRepository(ctx context.Context, c *module.Call, args *yumRepositoryArgs) (module.Result, error) {
	if err := singleLine("name", args.Name); err != nil {
		return nil, err
	}
	if _, err := os.Stat(args.Dir); err != nil {
		return nil, fmt.Errorf("Repo directory '%s' does not exist.", args.Dir)
	}
	wanted, err := args.section()
	if err != nil {
		return nil, err
	}
	path, emptied := filepath.Join(args.Dir, cmp.Or(args.File, args.Name)+".repo"), false
	edited, err := c.Edit(ctx, module.Target{Path: path, Attributes: args.Attributes}, func(old string, _ bool) (string, error) {
		sections, ok := ini.Parse(old)
		if !ok {
			return "", fmt.Errorf("%s is not an INI file", path)
		}
		current, exists := sections[args.Name]
		if exists == (wanted != nil) && maps.Equal(current, wanted) {
			return old, nil
		}
		emptied = wanted == nil && len(sections) == 1
		return replaceSection(old, args.Name, wanted), nil
	})
	if err == nil && emptied {
		_, err = removeOptional(c, path)
	}
	edited.Diff["before_header"], edited.Diff["after_header"] = path, path
	return module.Result{"changed": edited.Changed(), "repo": args.Name, "state": args.State, "diff": edited.Diff}, err
}

// section gives the repository's options, or nil if it is to go.
func (args *yumRepositoryArgs) section() (map[string]string, error) {
	switch {
	case args.State == "absent":
		return nil, nil
	case args.Baseurl == nil && args.Metalink == nil && args.Mirrorlist == nil:
		return nil, errors.New("a repository needs baseurl, metalink or mirrorlist")
	case args.Description == nil:
		return nil, errors.New("Parameter 'description' is required.")
	}
	section := map[string]string{}
	for name, words := range givenOptions(args.YumOptions, "1", "0") {
		separator := " "
		if name == "baseurl" || name == "gpgkey" {
			separator = "\n"
		}
		var lines []string
		for line := range strings.Lines(strings.Join(words, separator)) {
			if line = strings.TrimSpace(line); line != "" {
				lines = append(lines, line)
			}
		}
		section[name] = strings.Join(lines, "\n")
	}
	section["name"] = section["description"]
	delete(section, "description")
	return section, nil
}

// replaceSection writes a section in its old place or at the end, or with nil removes it. The rest stays as it is.
func replaceSection(text, title string, section map[string]string) string {
	var replacement string
	if section != nil {
		replacement = "[" + title + "]\n"
		for _, name := range slices.Sorted(maps.Keys(section)) {
			replacement += name + " = " + strings.ReplaceAll(section[name], "\n", "\n\t") + "\n"
		}
		replacement += "\n"
	}
	var kept strings.Builder
	inside, depth := false, math.MaxInt
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		content := strings.TrimSpace(line)
		// A line that is indented further than the last option continues its value.
		switch indent := len(line) - len(strings.TrimLeft(line, " \t")); {
		case content == "" || content[0] == '#' || content[0] == ';' || indent > depth:
		case content[0] != '[':
			depth = indent
		default:
			depth = math.MaxInt
			if inside = strings.HasPrefix(content, "["+title+"]"); inside {
				kept.WriteString(replacement)
				replacement = ""
			}
		}
		if !inside || strings.HasPrefix(content, "#") {
			kept.WriteString(line)
		}
	}
	return endLine(kept.String()) + replacement
}
