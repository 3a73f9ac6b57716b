package main

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
)

// node is a host of the demo's cluster. Its address is on the loopback network of the demo's own namespace.
type node struct{ name, address string }

var nodes = []node{{"cp1", "127.0.0.11"}, {"w1", "127.0.0.21"}, {"w2", "127.0.0.22"}}

const (
	keyFile        = "/root/.ssh/id_ed25519"
	knownHostsFile = "/root/.ssh/known_hosts"
	// Only tasks that change something are shown, to keep the run to one screen.
	ansibleCfg = "[defaults]\ndisplay_ok_hosts = false\ndisplay_skipped_hosts = false\n"
)

// network starts the hosts and sets up the controller. Its arguments are the path of a nozzle, and the part that
// follows with its own arguments.
func network(args []string) error {
	if err := settle("controller"); err != nil {
		return err
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return err
	}
	keyBlock, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return err
	}
	var knownHosts, inventory strings.Builder
	for _, n := range nodes {
		hostKey, err := n.start(signer.PublicKey())
		if err != nil {
			return fmt.Errorf("host %s: %w", n.name, err)
		}
		fmt.Fprintf(&knownHosts, "%s %s", n.address, hostKey)
		fmt.Fprintf(&inventory, "%s ansible_host=%s\n", n.name, n.address)
	}
	inventory.WriteString("[kube_control_plane]\ncp1\n[etcd]\ncp1\n[kube_node]\nw1\nw2\n")
	inventory.WriteString("[all:vars]\nflush_iptables=false\n") // the hosts lack CAP_NET_ADMIN, without which rules cannot even be listed

	if err := leaveMachine(map[string]string{"/bin/nozzle": args[0]}); err != nil {
		return err
	}
	err = writeTexts(map[string]string{
		keyFile: string(pem.EncodeToMemory(keyBlock)), knownHostsFile: knownHosts.String(), "/etc/passwd": passwd,
		"/root/inventory.ini": inventory.String(), "/root/ansible.cfg": ansibleCfg,
	})
	if err != nil {
		return err
	}
	return become(syscall.SIGKILL, args[1:]...)
}

// start boots a host, and returns its host key. The host's one way out of its network is the socket that it listens on.
func (n node) start(authorized ssh.PublicKey) (string, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(n.address), Port: 22})
	if err != nil {
		return "", err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return "", err
	}
	defer socket.Close()
	cmd := isolated(context.Background(), bootPart, n.name, string(ssh.MarshalAuthorizedKey(authorized)))
	console, err := cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	// It gets pipes and a session of its own, and so no way to the user's terminal.
	cmd.Stdin, cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr.Setsid = strings.NewReader(""), cmd.Stdout, []*os.File{socket}, true
	if err := cmd.Start(); err != nil {
		return "", noIsolation(err)
	}
	said := bufio.NewReader(console)
	line, _ := said.ReadString('\n')
	if strings.HasPrefix(line, ssh.KeyAlgoED25519) {
		return line, nil
	}
	rest, _ := io.ReadAll(said)
	return "", errors.New(strings.TrimSpace(strings.TrimPrefix(line, "demo:") + string(rest)))
}
