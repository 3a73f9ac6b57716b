package system

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	_ "nozzle/runner/remote/module/facts" // setup knows the full name
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type hostnameArgs struct {
	Name string `arg:"name,required"`
	Use  string `arg:"use" choices:"alpine,debian,generic,redhat,sles,systemd"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.hostname", Summary: "Set the host's name, now and at boot.", CheckMode: true, ReturnsFacts: true}, hostname)
}

// longestHostname is Linux's HOST_NAME_MAX.
const longestHostname = 64

func hostname(ctx context.Context, c *module.Call, args *hostnameArgs) (module.Result, error) {
	if err := plainName("name", args.Name); err != nil {
		return nil, err
	}
	if len(args.Name) > longestHostname {
		return nil, errors.New("name is too long: the limit is 64 characters")
	}
	current, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	saved := args.saved()
	result := module.Result{"name": args.Name, "changed": current != args.Name || saved != args.Name}
	if result["changed"] == true {
		before := choose(current != args.Name, current, saved)
		result["diff"] = map[string]string{"before": "hostname = " + before + "\n", "after": "hostname = " + args.Name + "\n"}
		if err := args.set(ctx, c); err != nil {
			return nil, err
		}
	}
	gathered, err := c.Delegate(ctx, "ansible.builtin.setup", value.DictOf("gather_subset", []string{"!all", "!min", "platform"}))
	if err != nil {
		return nil, err
	}
	platform, _ := value.Of(gathered["ansible_facts"]).(*value.Dict)
	short, _, _ := strings.Cut(args.Name, ".")
	result["ansible_facts"] = map[string]any{
		"ansible_hostname": short, "ansible_nodename": args.Name,
		"ansible_fqdn": platform.Value("ansible_fqdn"), "ansible_domain": platform.Value("ansible_domain"),
	}
	return result, nil
}

func (args *hostnameArgs) file() string {
	switch args.Use {
	case "redhat":
		return "/etc/sysconfig/network"
	case "sles":
		return "/etc/HOSTNAME"
	}
	return "/etc/hostname"
}

func (args *hostnameArgs) saved() string {
	lines := fileLines(args.file())
	if args.Use == "redhat" {
		return assignment(lines, "HOSTNAME")
	}
	for _, line := range lines {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return line
		}
	}
	return ""
}

func (args *hostnameArgs) set(ctx context.Context, c *module.Call) error {
	if slices.Contains([]string{"", "debian", "systemd"}, args.Use) && systemdAnswers(c, "hostnamectl") {
		// The static name goes first, or NetworkManager complains of a change behind its back.
		if err := apply(ctx, c, "hostnamectl", "--pretty", "--static", "set-hostname", args.Name); err != nil {
			return err
		}
		return apply(ctx, c, "hostnamectl", "--transient", "set-hostname", args.Name)
	}
	if err := apply(ctx, c, "hostname", args.Name); err != nil {
		return err
	}
	target := module.Target{Path: args.file()}
	target.Attributes.UnsafeWrites = new(true) // in a container the file is a mount, which cannot be replaced
	_, err := c.Edit(ctx, target, func(old string, _ bool) (string, error) {
		return choose(args.Use == "redhat", assign(old, "HOSTNAME", args.Name), args.Name+"\n"), nil
	})
	return err
}
