package packages

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	_ "nozzle/runner/remote/module/files" // ini_file
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

const subscriptionManager = "subscription-manager"

type subscriptionArgs struct {
	State         string         `arg:"state" choices:"present,absent" default:"present"`
	Username      string         `arg:"username"`
	Password      string         `arg:"password,secret"`
	Token         string         `arg:"token,secret"`
	ActivationKey string         `arg:"activationkey,secret"`
	Organization  string         `arg:"org_id"`
	Environment   string         `arg:"environment"`
	AutoAttach    bool           `arg:"auto_attach" alias:"autosubscribe"`
	Pools         []any          `arg:"pool_ids"`
	ConsumerType  string         `arg:"consumer_type"`
	ConsumerName  string         `arg:"consumer_name"`
	ConsumerID    string         `arg:"consumer_id"`
	Force         bool           `arg:"force_register"`
	Release       string         `arg:"release"`
	Purpose       *systemPurpose `arg:"syspurpose"`
	RHSMSettings
}

// RHSMSettings are named SECTION_OPTION after their place in rhsm.conf.
type RHSMSettings struct {
	Hostname      *string `arg:"server_hostname"`
	Insecure      *string `arg:"server_insecure"`
	Port          *string `arg:"server_port"`
	Prefix        *string `arg:"server_prefix"`
	ProxyHostname *string `arg:"server_proxy_hostname"`
	ProxyPassword *string `arg:"server_proxy_password,secret"`
	ProxyPort     *string `arg:"server_proxy_port"`
	ProxyScheme   *string `arg:"server_proxy_scheme"`
	ProxyUser     *string `arg:"server_proxy_user"`
	BaseURL       *string `arg:"rhsm_baseurl"`
	RepoCACert    *string `arg:"rhsm_repo_ca_cert"`
}

type systemPurpose struct {
	Role         string   `arg:"role"`
	Usage        string   `arg:"usage"`
	ServiceLevel string   `arg:"service_level_agreement"`
	Addons       []string `arg:"addons"`
	Sync         bool     `arg:"sync"`
}

func init() {
	module.Register(spec.Module{Name: "community.general.redhat_subscription", Summary: "Register a host with Red Hat's subscription service"}, subscribe)
}

func subscribe(ctx context.Context, c *module.Call, args *subscriptionArgs) (module.Result, error) {
	registered, err := c.Tool(subscriptionManager, "identity").Succeeds(ctx)
	switch {
	case err != nil:
		return nil, err
	case args.State == "absent" && !registered:
		return module.Result{"msg": "System already unregistered."}, nil
	case args.State == "absent":
		err := c.Tool(subscriptionManager, "unregister").Do(ctx)
		return module.Result{"changed": err == nil, "msg": "System successfully unregistered."}, err
	}
	changed, err := args.Purpose.store(ctx, c)
	if err != nil {
		return nil, err
	}
	result := module.Result{"msg": "System already registered."}
	if !registered || args.Force {
		if err := args.register(ctx, c); err != nil {
			return nil, err
		}
		changed, result["msg"] = true, "System successfully registered."
	}
	if args.Purpose != nil && args.Purpose.Sync {
		// Asking for the status sends the purpose to the server; it fails for a host that is not compliant.
		if _, err := c.Tool(subscriptionManager, "status").Run(ctx); err != nil {
			return nil, err
		}
	}
	if len(args.Pools) > 0 {
		attached, removed, err := args.updatePools(ctx, c, registered && !args.Force)
		if err != nil {
			return nil, err
		}
		changed, result["subscribed_pool_ids"], result["unsubscribed_serials"] = changed || len(attached)+len(removed) > 0, attached, removed
	}
	result["changed"] = changed
	return result, nil
}

func (args *subscriptionArgs) register(ctx context.Context, c *module.Call) error {
	switch {
	case args.ActivationKey != "" && args.Organization == "":
		return errors.New("activationkey needs org_id")
	case args.ActivationKey == "" && args.Token == "" && (args.Username == "" || args.Password == ""):
		return errors.New("state=present needs activationkey, token, or username and password")
	}
	// The tool's own config command would show the proxy's password to every user.
	for name, words := range givenOptions(args.RHSMSettings, "", "") {
		section, option, _ := strings.Cut(name, "_")
		if _, err := c.Delegate(ctx, "ini_file", value.DictOf("path", "/etc/rhsm/rhsm.conf", "section", section, "option", option, "value", words[0])); err != nil {
			return err
		}
	}
	argv := options{"register"}
	argv.addIf(args.Force, "--force")
	argv.addValue("--org=", args.Organization)
	argv.addValue("--type=", args.ConsumerType)
	argv.addValue("--name=", args.ConsumerName)
	argv.addValue("--consumerid=", args.ConsumerID)
	argv.addValue("--environment=", args.Environment)
	argv.addValue("--release=", args.Release)
	argv.addIf(args.AutoAttach && args.ActivationKey == "", "--auto-attach")
	var err error
	switch {
	case args.ActivationKey != "":
		err = runWithHiddenArguments(ctx, c, append(argv, "--activationkey="+args.ActivationKey))
	case args.Token != "":
		err = runWithHiddenArguments(ctx, c, append(argv, "--token="+args.Token))
	default:
		// It prompts for a missing password, and without a terminal reads the answer from its input.
		command := c.Tool(slices.Concat(options{subscriptionManager}, argv, options{"--username=" + args.Username})...)
		command.Stdin = strings.NewReader(args.Password + "\n")
		err = command.Do(ctx)
	}
	if err != nil {
		return fmt.Errorf("Failed to register: %w", err)
	}
	return nil
}

// updatePools attaches the task's pools, and with exclusive removes all others.
func (args *subscriptionArgs) updatePools(ctx context.Context, c *module.Call, exclusive bool) (attached map[string]string, removed []string, err error) {
	attached = map[string]string{}
	for _, pool := range args.Pools {
		quantities, isDict := pool.(*value.Dict)
		if !isDict {
			attached[value.Str(pool)] = ""
		}
		for id, quantity := range quantities.Named() {
			attached[id] = value.Str(quantity)
		}
	}
	output, err := c.Tool(subscriptionManager, "list", "--consumed").Output(ctx)
	if err != nil {
		return nil, nil, err
	}
	wanted := maps.Clone(attached)
	var commands []options
	for _, consumed := range records(output, "Subscription Name") {
		if quantity, keep := wanted[consumed["Pool ID"]]; keep && (quantity == "" || quantity == consumed["Quantity Used"]) {
			delete(attached, consumed["Pool ID"])
		} else if exclusive {
			removed, commands = append(removed, consumed["Serial"]), append(commands, options{subscriptionManager, "remove", "--serial=" + consumed["Serial"]})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(attached)) {
		command := options{subscriptionManager, "attach", "--pool=" + id}
		command.addValue("--quantity=", attached[id])
		commands = append(commands, command)
	}
	for _, command := range commands {
		if err := c.Tool(command...).Do(ctx); err != nil {
			return nil, nil, err
		}
	}
	return attached, removed, nil
}

// store writes the purpose beside whatever else its file holds, and reports whether that changed it.
func (p *systemPurpose) store(ctx context.Context, c *module.Call) (bool, error) {
	if p == nil {
		return false, nil
	}
	const path = "/etc/rhsm/syspurpose/syspurpose.json"
	edited, err := c.Edit(ctx, module.Target{Path: path, MakeParents: true}, func(old string, _ bool) (string, error) {
		parsed, err := value.ParseJSON([]byte(old))
		if err != nil && strings.TrimSpace(old) != "" {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		before, _ := parsed.(*value.Dict)
		after := value.NewDict(4)
		after.Update(before)
		for name, v := range value.DictOf("addons", p.Addons, "role", p.Role, "service_level_agreement", p.ServiceLevel, "usage", p.Usage).Named() {
			if after.Set(name, v); !value.Truth(v) {
				after.Delete(name)
			}
		}
		if before.Len()+after.Len() == 0 || before != nil && value.Equal(before, after) {
			return old, nil
		}
		return value.JSON(after, value.JSONStyle{})
	})
	return edited.Content, err
}
