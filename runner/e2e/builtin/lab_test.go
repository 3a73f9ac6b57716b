//go:build linux

package builtin

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	machines "nozzle/runner/e2e/lab"
)

// patience bounds every wait for the cluster. No test that passes comes near it.
const patience = 90 * time.Second

// lab is a running cluster, seen from one test.
type lab struct {
	testing.TB
	*api
	// dir holds nothing but the binary, and scratch everything else.
	dir, scratch          string
	inventory, kubeconfig string
	// coreVersion is NOZZLE_ANSIBLE_VERSION for the binary.
	coreVersion string
}

// newLab builds a cluster of hosts that have no Python, for as long as the test runs.
func newLab(t testing.TB, controlPlanes, workers int, variant ...string) *lab {
	inventory := machines.Up(t, controlPlanes, workers)
	l := &lab{TB: t, dir: t.TempDir(), scratch: t.TempDir(), coreVersion: os.Getenv("NOZZLE_ANSIBLE_VERSION")}
	l.command("cp", machines.Nozzle(), l.dir+"/nozzle")
	l.tool(append([]string{"cluster"}, variant...)...)
	hosts, _ := filepath.Glob(machines.Dir() + "/hosts/*")
	for _, host := range hosts {
		l.sh(filepath.Base(host), "rm /usr/bin/python3*")
	}
	l.inventory = l.write("inventory.ini", machines.Read(t, inventory))
	l.use("cp1")
	return l
}

// use makes the test's own client, and its kubeconfig, go to a control plane.
func (l *lab) use(host string) {
	l.kubeconfig = l.write("kubeconfig", l.sh(host, "cat /etc/kubernetes/admin.conf"))
	l.api = newAPI(l.TB, l.kubeconfig)
}

// step runs a subtest on the same cluster.
func (l *lab) step(name string, test func(*lab)) {
	l.TB.(*testing.T).Run(name, func(t *testing.T) {
		view := *l
		view.TB = t
		test(&view)
	})
}

func (l *lab) must(err error) {
	l.Helper()
	machines.Must(l.TB, err)
}

func (l *lab) write(name, content string) string {
	return machines.Write(l.TB, filepath.Join(l.scratch, name), content)
}

func (l *lab) command(argv ...string) string {
	l.Helper()
	return machines.Output(l.TB, argv...)
}

func (l *lab) tool(arguments ...string) string {
	l.Helper()
	return machines.Do(l.TB, arguments...)
}

func (l *lab) sh(host, script string) string {
	l.Helper()
	return machines.Sh(l.TB, host, script)
}

// outcome is what a run of the binary left.
type outcome struct {
	testing.TB
	output  string
	failed  bool
	elapsed time.Duration
	peakMB  int64
}

// nozzle runs the binary. The KUBECONFIG that it finds leads nowhere, and must not matter.
func (l *lab) nozzle(arguments ...string) outcome {
	l.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	defer cancel()
	return l.newOutcome(machines.Measure(l.TB, l.buildCommand(ctx, arguments...)))
}

func (l *lab) buildCommand(ctx context.Context, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "nsenter", append([]string{"--net=/run/netns/kubelab", "./nozzle"}, arguments...)...)
	command.Dir, command.Env = l.dir, []string{"PATH=/usr/bin:/bin", "HOME=" + l.scratch, "ANSIBLE_HOST_KEY_CHECKING=False", "KUBECONFIG=/dev/full"}
	command.Env = append(command.Env, "NOZZLE_ANSIBLE_VERSION="+l.coreVersion)
	return command
}

// buildPlayCommand returns the command that play would run.
func (l *lab) buildPlayCommand(name string, arguments ...string) *exec.Cmd {
	return l.buildCommand(l.Context(), append([]string{"-i", l.inventory, "-b"}, playArguments(name, arguments)...)...)
}

func (l *lab) newOutcome(run machines.Run) outcome {
	if os.Getenv("NOZZLE_SHOW") != "" {
		l.Logf("nozzle (%s, %d MB)\n%s", run.Elapsed, run.PeakMB, run.Output)
	}
	return outcome{l.TB, run.Output, run.Status != 0, run.Elapsed, run.PeakMB}
}

// play runs a built-in playbook on the lab's inventory. An argument with = and no leading dash is a variable.
func (l *lab) play(name string, arguments ...string) outcome {
	l.Helper()
	return l.nozzle(append([]string{"-i", l.inventory, "-b"}, playArguments(name, arguments)...)...)
}

// playByKubeconfig runs one with no inventory and no SSH.
func (l *lab) playByKubeconfig(name string, arguments ...string) outcome {
	l.Helper()
	return l.nozzle(playArguments(name, append(arguments, "kubeconfig="+l.kubeconfig))...)
}

func playArguments(name string, arguments []string) []string {
	argv := []string{"nozzle.kube." + name}
	for _, argument := range arguments {
		if !strings.HasPrefix(argument, "-") && strings.ContainsAny(argument, "={") {
			argv = append(argv, "-e")
		}
		argv = append(argv, argument)
	}
	return argv
}

// edited is the lab with its inventory changed, by pairs of old and new text.
func (l *lab) edited(pairs ...string) *lab {
	view := *l
	view.inventory = l.write(fmt.Sprintf("inventory-%d.ini", time.Now().UnixNano()), strings.NewReplacer(pairs...).Replace(l.command("cat", l.inventory)))
	return &view
}

func (o outcome) succeeds(phrases ...string) outcome {
	o.Helper()
	if o.failed {
		o.Fatalf("the run failed:\n%s", o.output)
	}
	return o.says(phrases...)
}

func (o outcome) fails(phrases ...string) outcome {
	o.Helper()
	if !o.failed {
		o.Fatalf("the run should have failed:\n%s", o.output)
	}
	return o.says(phrases...)
}

func (o outcome) says(phrases ...string) outcome {
	o.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(o.output, phrase) {
			o.Errorf("the output lacks %q:\n%s", phrase, o.output)
		}
	}
	return o
}

func (o outcome) omits(phrase string) outcome {
	o.Helper()
	if strings.Contains(o.output, phrase) {
		o.Errorf("the output has %q:\n%s", phrase, o.output)
	}
	return o
}

func (o outcome) changesNothing() {
	o.Helper()
	o.succeeds().omits("changed: [")
}

func (l *lab) await(what string, holds func() bool) {
	l.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.Fatalf("timed out waiting for %s", what)
		}
	}
}

// The main thread must never be the one that enters the lab's network: the whole process would count as being in
// there, and `lab down` ends those.
func init() { runtime.LockOSThread() }

// dialInLab connects from the lab's network, on a thread that ends with the call.
func dialInLab(ctx context.Context, network, address string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		var namespace *os.File
		if namespace, err = os.Open("/run/netns/kubelab"); err != nil {
			return
		}
		defer namespace.Close()
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			conn, err = (&net.Dialer{}).DialContext(ctx, network, address)
		}
	}()
	<-done
	return conn, err
}

func existsInImage(path string) bool {
	_, err := os.Lstat(machines.Dir() + "/image" + path)
	return err == nil
}
