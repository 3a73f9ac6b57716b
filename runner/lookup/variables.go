package lookup

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/pyregex"
	"nozzle/runner/value"
)

func init() {
	register("vars", pure, vars)
	register("varnames", impure, varnames) // a new variable changes the result, though no variable was read
	register("env", readsEnvironment, env)
	register("config", readsEnvironment, config)
	register("inventory_hostnames", impure, inventoryHostnames)
}

func vars(c *call) ([]any, error) {
	if err := c.requireNames(); err != nil {
		return nil, err
	}
	return c.eachTerm(func(name string) ([]any, error) {
		if c.Behaviour().Has(compat.NativeTemplates) {
			v, err := readVariableLazily(c, name)
			return []any{v}, err
		}
		v, found, err := c.Var(name)
		if err == nil && !found {
			err = &jinja.UndefinedError{Message: "No variable found with this name: " + name}
		}
		if _, undefined := errors.AsType[*jinja.UndefinedError](err); undefined && c.options.Value("default") != nil {
			v, err = jinja.Materialize(c.options.Value("default"))
		}
		return []any{v}, err
	})
}

// readVariableLazily uses the `default` option only if the variable does not exist, not if its value is undefined.
func readVariableLazily(c *call, name string) (any, error) {
	v, found, err := c.LazyVar(name)
	if found || err != nil {
		return jinja.DeferError(v, err)
	}
	if fallback := c.options.Value("default"); fallback != nil {
		return fallback, nil
	}
	return jinja.NewUndefined("No variable named '" + name + "' was found."), nil
}

func varnames(c *call) ([]any, error) {
	if err := c.requireNames(); err != nil {
		return nil, err
	}
	names := c.VarNames()
	return c.eachTerm(func(pattern string) (found []any, err error) {
		re, err := pyregex.Compile(pattern, 0)
		if err != nil {
			return nil, fmt.Errorf("Unable to use '%s' as a regular expression: %w", pattern, err)
		}
		for _, name := range names {
			match, err := re.Search(name)
			if err != nil {
				return nil, err
			}
			if match != nil && name != depthVariable {
				found = append(found, name)
			}
		}
		return found, nil
	})
}

func env(c *call) ([]any, error) {
	return c.eachTerm(func(term string) ([]any, error) {
		name, _, _ := strings.Cut(strings.TrimSpace(term), " ")
		if text, set := os.LookupEnv(name); set {
			return []any{text}, nil
		}
		fallback, given := c.options.Get("default")
		if jinja.IsUndefined(fallback) {
			return nil, &jinja.UndefinedError{Message: fmt.Sprintf("environment variable %s is not set", name)}
		}
		if !given || fallback == nil && c.Behaviour().Has(compat.NativeTemplates) {
			fallback = ""
		}
		return []any{fallback}, nil
	})
}

func config(c *call) ([]any, error) {
	onMissing := "error"
	if err := errors.Join(c.read("on_missing", &onMissing), c.requireNames()); err != nil {
		return nil, err
	}
	if onMissing != "error" && onMissing != "warn" && onMissing != "skip" {
		return nil, fmt.Errorf("Invalid value %q for on_missing, valid values are: error, warn, skip", onMissing)
	}
	return c.eachTerm(func(name string) ([]any, error) {
		switch v, found, err := c.findSetting(name); {
		case err != nil:
			return nil, err
		case found:
			return []any{v}, nil
		case onMissing == "error":
			return nil, fmt.Errorf("Unable to find setting %s", name)
		case onMissing == "warn":
			c.Warn("Skipping, did not find setting " + name)
		}
		return nil, nil
	})
}

func inventoryHostnames(c *call) ([]any, error) {
	patterns := value.Strings(value.NewList(spread(c.terms)...))
	if strings.Trim(strings.Join(patterns, ""), ", \t") == "" {
		return nil, nil
	}
	hosts, err := c.MatchHosts(strings.Join(patterns, ","))
	return value.ListOf(hosts).Items, err
}
