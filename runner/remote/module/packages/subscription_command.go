package packages

import (
	"context"
	"fmt"
	"os"
	"strings"

	"nozzle/runner/remote/module"
)

// subscriptionLauncher runs a Python script with NUL-separated arguments from the first line of standard input.
const subscriptionLauncher = `import runpy, sys
sys.argv = sys.stdin.readline().rstrip("\n").split("\0")
runpy.run_path(sys.argv[0], run_name="__main__")`

// runWithHiddenArguments runs subscription-manager with arguments that other users cannot read in /proc. The tool takes
// an activation key or a token only as an argument, but it is a Python script, so its own interpreter can supply sys.argv.
func runWithHiddenArguments(ctx context.Context, c *module.Call, arguments []string) error {
	if err := singleLine("an argument of "+subscriptionManager, arguments...); err != nil {
		return err
	}
	// On RHEL 7 and 8, /usr/bin has a link to consolehelper under the same name.
	env := c.Tool().Env
	path, err := env.With("PATH=/usr/sbin:" + env.Get("PATH")).LookPath(subscriptionManager)
	if err != nil {
		return err
	}
	script, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	firstLine, _, _ := strings.Cut(string(script), "\n")
	interpreter, isScript := strings.CutPrefix(firstLine, "#!")
	if !isScript || !strings.Contains(interpreter, "python") {
		return fmt.Errorf("%s is not a Python script, so activationkey and token cannot be hidden: use username and password", path)
	}
	command := c.Tool(append(strings.Fields(interpreter), "-c", subscriptionLauncher)...)
	command.Stdin = strings.NewReader(path + "\x00" + strings.Join(arguments, "\x00") + "\n")
	command.Dir = "/" // `python -c` imports from its working directory
	return command.Do(ctx)
}
