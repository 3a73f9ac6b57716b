package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/crypto/ssh"

	"nozzle/runner/transport/sshtest"
)

const passwd = "root:x:0:0:root:/root:/bin/sh\n"

// boot makes a host's root. Its arguments are the host's name and the key that may log in.
func boot(args []string) error {
	if err := settle(args[0]); err != nil {
		return err
	}
	// Nozzle needs no more of a host than these, to install its agent.
	programs := map[string]string{"/bin/sh": "/bin/sh"}
	for _, name := range []string{"cat", "chmod", "head", "id", "mkdir", "mv", "rm", "uname", "wc"} {
		programs["/bin/"+name] = name
	}
	if err := leaveMachine(programs); err != nil {
		return err
	}
	err := errors.Join(writeTexts(nodeFiles(args[0])), os.Mkdir("/tmp", 0o777), os.MkdirAll("/usr/local/bin", 0o755), os.MkdirAll(wantsDir, 0o755),
		os.Link(ownProgram, "/bin/systemctl"), os.Link(ownProgram, "/bin/ip"), os.Link(ownProgram, "/bin/survey"))
	for _, name := range services {
		unit := "/" + name + ".service"
		err = errors.Join(err, os.Link(ownProgram, "/usr/local/bin/"+name), os.Symlink(unitDir+unit, wantsDir+unit),
			os.WriteFile(unitDir+unit, []byte("[Service]\nExecStart=/usr/local/bin/"+name+"\n"), 0o644))
	}
	if err != nil {
		return err
	}
	return become(0, hostPart, args[1])
}

// nodeFiles are where kubespray puts them, beside a few that are the host's own.
func nodeFiles(name string) map[string]string {
	return map[string]string{
		"/etc/passwd":   passwd,
		"/etc/group":    "root:x:0:\n",
		"/etc/hostname": name + "\n",
		ownData:         "not Kubernetes' to delete\n",

		"/etc/kubernetes/kubelet.conf":             "clusters:\n- cluster:\n    server: https://" + nodes[0].address + ":6443\n",
		"/etc/kubernetes/kubelet-config.yaml":      "kind: KubeletConfiguration\n",
		"/etc/kubernetes/kubelet.env":              "KUBELET_HOSTNAME=--hostname-override=" + name + "\n",
		"/etc/containerd/config.toml":              "version = 3\n",
		"/etc/cni/net.d/10-calico.conflist":        "{}\n",
		"/opt/cni/bin/calico":                      "",
		"/var/lib/calico/nodename":                 name,
		"/var/lib/containerd/meta.db":              "",
		"/var/lib/kubelet/pki/kubelet.key":         "",
		"/var/lib/kubelet/pods/web/etc-hosts":      "127.0.0.1 localhost\n",
		"/var/log/pods/default_web_0/server/0.log": "listening\n",
	}
}

// host is a host's process 1. It starts the services and the SSH server, prints the host key, and serves.
func host(args []string) error {
	socket := os.NewFile(3, "listener")
	listener, err := net.FileListener(socket)
	if err := errors.Join(err, socket.Close()); err != nil {
		return err
	}
	authorized, _, _, _, err := ssh.ParseAuthorizedKey([]byte(args[0]))
	if err != nil {
		return err
	}
	for _, name := range services {
		service := exec.Command("/usr/local/bin/" + name)
		if err := service.Start(); err != nil {
			return err
		}
		go func() { _ = service.Wait() }()
	}
	if err := errors.Join(os.Mkdir("/etc/ssh", 0o700), os.Mkdir("/root", 0o700)); err != nil {
		return err
	}
	server, err := sshtest.Listen("/etc/ssh", sshtest.Config{Keys: []ssh.PublicKey{authorized}, Env: []string{"HOME=/root", "NOZZLE_AGENT_DIR="}})
	if err != nil {
		return err
	}
	fmt.Printf("%s", ssh.MarshalAuthorizedKey(server.HostKey))
	for {
		outside, err := listener.Accept()
		if err != nil {
			return err
		}
		inside, err := net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(server.Port))
		if err != nil {
			return err
		}
		go relay(outside, inside)
		go relay(inside, outside)
	}
}

func relay(to, from net.Conn) {
	defer to.Close()
	_, _ = io.Copy(to, from)
}
