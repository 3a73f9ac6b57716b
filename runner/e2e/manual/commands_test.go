package manual

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

// commands lists the shell commands in code that start nozzle: whole lines, items of a YAML list, and a container's
// `command: [nozzle, ...]`.
func commands(code string) []string {
	found := captures(`(?m)^ *(?:[-$] )?(nozzle .*?)(?: +#.*)?$`, strings.ReplaceAll(code, "\\\n", ""))
	for _, list := range captures(`command: \[(nozzle, .*)\]`, code) {
		found = append(found, strings.ReplaceAll(list, ", ", " "))
	}
	return found
}

func TestFindingCommands(t *testing.T) {
	got := commands("nozzle a \\\n b  # why\n  - name: nozzle\n  - nozzle c \"$X\"\n$ nozzle d\n  command: [nozzle, e, -e, f=1,2]\n")
	if want := []string{"nozzle a  b", `nozzle c "$X"`, "nozzle d", "nozzle e -e f=1,2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Playbooks run under --check, so that all the commands can share one cluster.
func TestCommands(t *testing.T) {
	inventory := lab.Up(t, 1, 2)
	lab.Do(t, "cluster")
	dir, bin := t.TempDir(), t.TempDir()
	lab.Must(t, os.CopyFS(dir, os.DirFS(root+"/testdata/spray")))
	lab.Must(t, os.Symlink(lab.Nozzle(), bin+"/nozzle"))
	lab.Write(t, dir+"/inventory.ini", lab.Read(t, inventory))
	key := lab.Write(t, dir+"/key", lab.Read(t, lab.Dir()+"/key"))
	kubeconfig := lab.Write(t, dir+"/kubeconfig", lab.Sh(t, "cp1", "cat /etc/kubernetes/admin.conf"))
	// What a recipe's earlier steps, or the pod that it runs in, would provide.
	standIns := strings.NewReplacer("/tmp/key", key, "kubeconfig=in-cluster", "kubeconfig="+kubeconfig, "kubeconfig=PATH", "kubeconfig="+kubeconfig)
	environment := append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "NODE=w2", "SSH_KEY="+key, "ANSIBLE_CACHE_PLUGIN_CONNECTION="+t.TempDir())
	run := func(t *testing.T, line string) {
		command := lab.Command("sh", "-c", line)
		command.Dir, command.Env = dir, environment
		lab.Start(t, command).Wait().Succeeded(t)
	}
	run(t, "nozzle -i inventory.ini playbooks/facts.yml") // --limit relies on the fact cache, as with kubespray

	ran := 0
	for _, p := range pages(t) {
		for _, written := range commands(p.code) {
			ran++
			t.Run(filepath.Base(p.path), func(t *testing.T) {
				line := standIns.Replace(written)
				if strings.Contains(line, " nozzle.kube.") || strings.Contains(line, ".yml") {
					line += " --check -e skip_confirmation=yes -e reset_confirmation=yes -e teardown_confirmation=yes"
				}
				run(t, line)
			})
		}
	}
	if ran == 0 {
		t.Error("found no command")
	}
}
