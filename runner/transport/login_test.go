package transport_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"nozzle/runner/transport"
	"nozzle/runner/transport/sshtest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t testing.TB, path, content string, mode os.FileMode) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), mode); err != nil {
		t.Fatal(err)
	}
}

func TestWaysToLogIn(t *testing.T) {
	dir := must(os.MkdirTemp("", "keys")) // short enough for a socket
	defer os.RemoveAll(dir)
	locked, authority := must(sshtest.WriteKey(dir+"/locked", "open sesame")), must(sshtest.WriteKey(dir+"/ca", ""))
	must(sshtest.WriteKey(dir+"/stranger", ""))
	certificate := &ssh.Certificate{
		Key: must(sshtest.WriteKey(dir+"/signed", "")).PublicKey(), CertType: ssh.UserCert,
		ValidPrincipals: []string{"tester"}, ValidBefore: ssh.CertTimeInfinity,
	}
	if err := certificate.SignCert(rand.Reader, authority); err != nil {
		t.Fatal(err)
	}
	write(t, dir+"/signed-cert.pub", string(ssh.MarshalAuthorizedKey(certificate)), 0o600)
	write(t, dir+"/crlf", "\ufeff"+strings.ReplaceAll(string(must(os.ReadFile(dir+"/ca"))), "\n", "\r\n"), 0o600)

	held, keyring := ed25519.NewKeyFromSeed(randomBytes(ed25519.SeedSize)), agent.NewKeyring()
	if err := keyring.Add(agent.AddedKey{PrivateKey: held}); err != nil {
		t.Fatal(err)
	}
	listener := must(net.Listen("unix", dir+"/agent"))
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = agent.ServeAgent(keyring, conn)
		}
	}()

	server := newServer(t, sshtest.Config{InProcess: true, Password: "hunter2", Keys: []ssh.PublicKey{
		locked.PublicKey(), authority.PublicKey(), must(ssh.NewPublicKey(held.Public())),
	}})
	asked := 0
	pool := newPool(t, transport.Options{Passphrase: func(string) (string, error) { asked++; return "open sesame", nil }})
	for _, c := range []struct{ name, key, password, args, refusal string }{
		{name: "encrypted", key: "locked"},
		{name: "encrypted again", key: "locked"},
		{name: "certificate", key: "signed"},
		{name: "saved on Windows", key: "crlf"},
		{name: "agent", key: "stranger", args: "-o IdentityAgent=" + dir + "/agent"},
		{name: "identities only", key: "stranger", args: "-o IdentitiesOnly=yes -o IdentityAgent=" + dir + "/agent", refusal: "Permission denied"},
		{name: "password", key: "stranger", password: "hunter2"},
		{name: "wrong password", key: "stranger", password: "hunter3", refusal: "stranger, the password)"},
		{name: "no such key", key: "none", refusal: "no such file"},
		{name: "unknown option", key: "ca", args: "-o Colour=blue", refusal: `"colour" is not supported`},
	} {
		t.Run(c.name, func(t *testing.T) {
			target := server.Target(c.name)
			target.PrivateKeyFile, target.Password, target.SSHArgs = dir+"/"+c.key, c.password, c.args+" "+target.SSHArgs
			target.Retries = 100 // A refusal is final all the same.
			if err := pool.Conn(target, transport.Become{}).Warm(t.Context()); c.refusal != "" {
				wantError(t, err, true, c.refusal)
			} else if err != nil {
				t.Fatal(err)
			}
		})
	}
	if asked != 1 {
		t.Errorf("asked for the passphrase %d times", asked)
	}
	target := server.Target("h")
	target.PrivateKeyFile = dir + "/locked"
	wantError(t, connect(t, target).Warm(t.Context()), true, "it needs a passphrase")
}

func TestHostKeys(t *testing.T) {
	server := newServer(t, sshtest.Config{InProcess: true, Password: "hunter2"})
	entry := func(key ssh.PublicKey) string {
		return fmt.Sprintf("[127.0.0.1]:%d %s", server.Port, ssh.MarshalAuthorizedKey(key))
	}
	right, wrong := entry(server.HostKey), entry(must(sshtest.WriteKey(t.TempDir()+"/key", "")).PublicKey())
	for _, c := range []struct {
		name, file, args, refusal, fileAfter string
		confirm                              bool
	}{
		{name: "known", file: right},
		{name: "among junk", file: "\ufeffjunk\r\nhost ssh-rsa !!!\r\n" + strings.TrimSpace(right) + "\r\n"},
		{name: "unknown", refusal: "is not a known host"},
		{name: "confirmed", confirm: true, fileAfter: right},
		{name: "accept new", file: "# no line end", args: "-o StrictHostKeyChecking=accept-new", fileAfter: "# no line end\n" + right},
		{name: "changed", file: wrong, confirm: true, refusal: "has changed"},
		{name: "changed, accept new", file: wrong, args: "-o StrictHostKeyChecking=accept-new", refusal: "has changed"},
		{name: "changed, unchecked", file: wrong, args: "-o StrictHostKeyChecking=no"},
		{name: "changed, password", file: wrong, args: "-o StrictHostKeyChecking=no -o PubkeyAuthentication=no", refusal: "password was not sent"},
		{name: "revoked", file: "@revoked " + right, args: "-o StrictHostKeyChecking=no", refusal: "revoked"},
	} {
		t.Run(c.name, func(t *testing.T) {
			file := t.TempDir() + "/known_hosts"
			write(t, file, c.file, 0o600)
			target := server.Target("h")
			target.HostKeyChecking, target.Password = true, "hunter2"
			target.SSHArgs = c.args + " -o UserKnownHostsFile=" + file + " " + target.SSHArgs
			pool := newPool(t, transport.Options{ConfirmHostKey: func(_, _ string) bool { return c.confirm }})
			if err := pool.Conn(target, transport.Become{}).Warm(t.Context()); c.refusal != "" {
				wantError(t, err, true, c.refusal)
			} else if err != nil {
				t.Fatal(err)
			}
			if c.fileAfter == "" {
				c.fileAfter = c.file
			}
			if after := string(must(os.ReadFile(file))); after != c.fileAfter {
				t.Fatalf("known_hosts holds %q, want %q", after, c.fileAfter)
			}
		})
	}
}

// warmAll connects to many hosts at once.
func warmAll(t *testing.T, n int, target transport.Target) {
	pool := newPool(t, transport.Options{})
	var hosts sync.WaitGroup
	for i := range n {
		target.Name = strconv.Itoa(i)
		conn := pool.Conn(target, transport.Become{})
		hosts.Go(func() {
			if err := conn.Warm(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	hosts.Wait()
}

func TestHostsShareTheirBastion(t *testing.T) {
	bastion, server := newServer(t, sshtest.Config{}), newServer(t, sshtest.Config{InProcess: true})
	target := server.Target("")
	target.SSHArgs += " " + bastion.ProxyCommand()
	if warmAll(t, 30, target); bastion.Logins() != 1 || server.Logins() != 30 {
		t.Fatalf("%d logins to the bastion and %d to hosts", bastion.Logins(), server.Logins())
	}
}

func TestFailingProxyCommandIsQuoted(t *testing.T) {
	target := newServer(t, sshtest.Config{}).Target("h")
	target.SSHArgs += ` -o 'ProxyCommand=echo no way to %h >&2'`
	wantError(t, connect(t, target).Warm(t.Context()), true, "no way to 127.0.0.1")
}

// A stand-in for sudo, which speaks as the real one does.
const fakeSudo = `#!/bin/sh
while [ "$1" != /bin/sh ]; do
	case $1 in -n) echo "sudo: a password is required" >&2; exit 1;; -p) prompt=$2;; esac
	shift
done
echo "We trust you have received the usual lecture:" >&2
until printf %s "$prompt" >&2; read -r password || exit 1; [ "$password" = "s3 cret" ]; do echo "Sorry, try again." >&2; done
ESCALATED=yes exec "$@"
`

func TestBecome(t *testing.T) {
	sudo := t.TempDir() + "/sudo"
	write(t, sudo, fakeSudo, 0o755)
	server, pool := newServer(t, sshtest.Config{MaxSessions: 1}), newPool(t, transport.Options{})
	as := func(become transport.Become) *transport.Conn {
		become.Exe = sudo
		return pool.Conn(server.Target("h"), become)
	}
	wantOutput(t, as(transport.Become{User: "tester"}), "echo $ESCALATED", "")
	if got, err := as(transport.Become{Password: "s3 cret"}).Raw(t.Context(), "echo $ESCALATED"); err != nil || got.Stdout != "yes\r\n" {
		t.Fatalf("raw: got %+v, %v", got, err)
	}
	wantOutput(t, as(transport.Become{Password: "s3 cret"}), "echo $ESCALATED", "yes")
	for become, want := range map[transport.Become]string{
		{}:                    "Missing sudo password",
		{Flags: "-H"}:         "Missing sudo password",
		{Password: "wrong"}:   "Incorrect sudo password",
		{Password: "a\nb"}:    "line break",
		{User: "-s"}:          "not a valid become_user",
		{Method: "ksu"}:       `"ksu" is not supported`,
		{Flags: "'unclosed "}: "become_flags",
	} {
		wantError(t, as(become).Warm(t.Context()), false, want)
	}
}
