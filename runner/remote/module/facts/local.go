package facts

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"nozzle/runner/remote/module/facts/ini"
	"nozzle/runner/remote/sys"
	"nozzle/runner/value"
)

func init() {
	register(collector{subset: "local", names: "local", portable: true, gather: localFacts})
	register(collector{subset: "facter", prefix: "facter_", portable: true, gather: printedBy("facter", "--json")})
	register(collector{subset: "ohai", prefix: "ohai_", portable: true, gather: printedBy("ohai")})
}

// printedBy collects the JSON object that another tool's fact gatherer prints, where that is installed.
func printedBy(argv ...string) func(context.Context, *host) facts {
	return func(ctx context.Context, h *host) facts {
		found := facts{}
		printed, _ := value.ParseJSON([]byte(h.output(ctx, argv...)))
		if object, ok := printed.(*value.Dict); ok {
			for name, fact := range object.Named() {
				found[name] = fact
			}
		}
		return found
	}
}

// localFacts reads fact_path. A file that fails has the reason as its value, and does not fail the task.
func localFacts(ctx context.Context, h *host) facts {
	local := facts{}
	for _, file := range h.list(h.factPath) {
		name, isFact := strings.CutSuffix(file, ".fact")
		if !isFact || strings.HasPrefix(file, ".") {
			continue
		}
		fact, err := h.localFact(ctx, filepath.Join(h.root, h.factPath, file))
		if err != nil {
			h.warnf("%s", err)
			fact = err.Error()
		}
		local[name] = fact
	}
	return facts{"local": local}
}

func (h *host) localFact(ctx context.Context, path string) (any, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("Could not stat fact (%s): %w", path, err)
	}
	var text string
	switch {
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("error loading facts - not a regular file: %s", path)
	case info.Mode()&0o100 != 0:
		if text, err = (sys.Command{Argv: []string{path}, Env: h.call.Env, Dir: h.call.Dir}).Output(ctx); err != nil {
			return nil, fmt.Errorf("Failure executing fact script (%s): %w", path, err)
		}
	default:
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("error loading facts: %w", err)
		}
		text = string(data)
	}
	text = strings.TrimPrefix(text, "\ufeff")
	if fact, err := value.ParseJSON([]byte(text)); err == nil {
		return fact, nil
	}
	if sections, ok := ini.Parse(text); ok {
		return sections, nil
	}
	return nil, fmt.Errorf("error loading facts: %s is neither JSON nor INI", path)
}
