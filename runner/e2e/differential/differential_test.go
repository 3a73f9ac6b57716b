package differential

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"nozzle/runner/e2e/lab"
)

func TestRandomTasks(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK", "ANSIBLE_BIN")
	seed, taskCount := getSetting(t, "NOZZLE_SEED", "1"), getSetting(t, "NOZZLE_TASKS", "2000")
	ansible := newReference(t, os.Getenv("ANSIBLE_BIN"))
	environment := []string{"NOZZLE_ANSIBLE_VERSION=" + ansible.version, "STEPWISE=1"}
	nozzle := newTwin(t, "/opt/nozzle", environment, []string{lab.Nozzle() + ":/opt/nozzle"})
	initialState := observeInitialState(t, nozzle)
	var comparedCount uint64
	for index := uint64(0); comparedCount < taskCount; index++ {
		comparedCount += sequenceLength
		t.Run(fmt.Sprintf("sequence-%d", index), func(t *testing.T) {
			tasks := generateSequence(seed, index)
			expected := readRecords(t, ansible.runPlaybook(t, buildPlaybook(t, tasks)))
			comparedCount -= compareSequence(t, seed, tasks, expected, nozzle, initialState)
		})
	}
}

func getSetting(t *testing.T, variable, defaultValue string) uint64 {
	t.Helper()
	setting, err := strconv.ParseUint(cmp.Or(os.Getenv(variable), defaultValue), 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", variable, err)
	}
	return setting
}

// reference is ansible-core's twin, behind a cache.
type reference struct {
	host    *twin
	version string
	// environment describes everything but the playbook that a record depends on.
	environment string
}

func newReference(t *testing.T, binDirectory string) reference {
	program, prefix := filepath.Join(binDirectory, "ansible-playbook"), filepath.Dir(binDirectory)
	description := lab.Output(t, "env", "LC_ALL=C.UTF-8", program, "--version")
	version := regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(description)
	// The lab's releases share one directory of collections, through a symbolic link.
	mounts := []string{prefix}
	links, _ := filepath.Glob(prefix + "/lib/python*/site-packages/ansible_collections")
	for _, link := range links {
		target, err := filepath.EvalSymlinks(link)
		lab.Must(t, err)
		mounts = append(mounts, target)
	}
	imagePackages := lab.Read(t, lab.Dir()+"/image/var/lib/dpkg/status")
	return reference{newTwin(t, program, nil, mounts), version, description + twinScript + imagePackages}
}

func (r reference) runPlaybook(t *testing.T, playbook string) []byte {
	path := fmt.Sprintf("%s/references/differential/%x.tar.gz", lab.Dir(), sha256.Sum256([]byte(r.environment+playbook)))
	if archive, err := os.ReadFile(path); err == nil {
		return archive
	}
	archive := r.host.exchangeLine(t, playbook)[0]
	if files := readRecords(t, archive); files[fmt.Sprint(sequenceLength-1, ".tar")] == nil {
		t.Fatalf("ansible-playbook did not reach the last task:\n%s", files["output"])
	}
	lab.Must(t, os.Rename(lab.Write(t, path+".partial", string(archive)), path))
	return archive
}
