package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// survey is the state of a host, taken without Nozzle's help.
type survey struct {
	// Services holds the process of each that runs, and Files the mode, size and date of each.
	Services map[string]int
	Files    map[string]string
}

// printSurvey runs on a host. It leaves out /var/cache, where Nozzle keeps its agent.
func printSurvey([]string) error {
	s := survey{running(), map[string]string{}}
	err := filepath.Walk("/", func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
			return err
		case path == "/proc" || path == "/dev" || path == "/var/cache":
			return fs.SkipDir
		case !info.IsDir():
			s.Files[path] = fmt.Sprint(info.Mode(), info.Size(), info.ModTime().UnixNano())
		}
		return nil
	})
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(s)
}

func surveyAll() (map[string]survey, error) {
	all := map[string]survey{}
	for _, n := range nodes {
		var s survey
		output, err := n.run("survey")
		if err == nil {
			err = json.Unmarshal(output, &s)
		}
		if err != nil {
			return nil, fmt.Errorf("looking at %s: %w: %s", n.name, err, output)
		}
		all[n.name] = s
	}
	return all, nil
}

// run runs a command on a host, from the controller.
func (n node) run(command string) ([]byte, error) {
	key, err := os.ReadFile(keyFile)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(key)
	if err != nil {
		return nil, err
	}
	known, err := knownhosts.New(knownHostsFile)
	if err != nil {
		return nil, err
	}
	client, err := ssh.Dial("tcp", n.address+":22", &ssh.ClientConfig{User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: known})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	session, err := client.NewSession()
	if err != nil {
		return nil, err
	}
	return session.CombinedOutput(command)
}

func ofKubernetes(name string) bool {
	return slices.ContainsFunc([]string{"kube", "containerd", "cni", "calico", "pods"}, func(word string) bool { return strings.Contains(name, word) })
}

// withoutKubernetes is what a reset should make of the host.
func (s survey) withoutKubernetes() survey {
	rest := survey{maps.Clone(s.Services), maps.Clone(s.Files)}
	maps.DeleteFunc(rest.Services, func(name string, _ int) bool { return ofKubernetes(name) })
	maps.DeleteFunc(rest.Files, func(path, _ string) bool { return ofKubernetes(path) })
	return rest
}

func (s survey) equal(other survey) bool {
	return maps.Equal(s.Services, other.Services) && maps.Equal(s.Files, other.Files)
}

func (s survey) String() string {
	names := slices.DeleteFunc(slices.Clone(services), func(name string) bool { return s.Services[name] == 0 })
	return fmt.Sprintf("%2d Kubernetes files   runs %-27s", len(s.Files)-len(s.withoutKubernetes().Files), strings.Join(names, ", "))
}
