package transport_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"nozzle/runner/transport"
)

func TestSandboxUpdateHostKeys(t *testing.T) {
	directory := t.TempDir()
	sh(t, "cd "+directory+"; for type in ed25519 ecdsa rsa; do ssh-keygen -q -N '' -t $type -f $type; done")
	sh(t, "ssh-keygen -q -N '' -t ecdsa -f "+directory+"/old")
	for _, hashed := range []string{"no", "yes"} {
		t.Run("HashKnownHosts="+hashed, func(t *testing.T) {
			knownHosts := t.TempDir() + "/known_hosts"
			startServer := func(keyTypes ...string) transport.Target {
				var lines []string
				for _, keyType := range keyTypes {
					lines = append(lines, "HostKey "+directory+"/"+keyType)
				}
				target := ownSSHD(t, "ops", lines...)
				target.HostKeyChecking = true
				target.SSHArgs = fmt.Sprintf("-o UserKnownHostsFile=%s -o HashKnownHosts=%s -o HostKeyAlias=node -o UpdateHostKeys=yes %s",
					knownHosts, hashed, target.SSHArgs)
				return target
			}
			sh(t, "cd "+directory+"; { echo '# comment'; sed 's/^/node /' ed25519.pub old.pub; } >"+knownHosts)
			withoutEd25519 := startServer("rsa")
			wantError(t, connect(t, withoutEd25519).Warm(t.Context()), true, "Host key verification failed")

			pool := newPool(t, transport.Options{})
			run(t, pool.Conn(startServer("ed25519", "ecdsa", "rsa"), noBecome), echo())
			eventually(t, "the RSA key is recorded", func() bool {
				content, _ := os.ReadFile(knownHosts)
				return strings.Contains(string(content), "ssh-rsa")
			})
			expected := sh(t, "cd "+directory+"; cat ed25519.pub ecdsa.pub rsa.pub | cut -d' ' -f3 --complement | sort; echo '# comment'")
			actual := sh(t, "ssh-keygen -F node -f "+knownHosts+" | grep -v '^#' | cut -d' ' -f2,3 | sort; head -1 "+knownHosts)
			if actual != expected {
				t.Errorf("expected:\n%s\nactual:\n%s", expected, actual)
			}
			run(t, pool.Conn(withoutEd25519, noBecome), echo())
			run(t, connect(t, withoutEd25519), echo())
		})
	}
}
