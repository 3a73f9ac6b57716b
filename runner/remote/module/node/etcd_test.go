package node

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/value"
)

// startEtcdScript starts three members with mutual TLS. Only member 1 has the data directory of the default layout, and it
// advertises a client address that is on no link.
const startEtcdScript = `mkdir -p /srv/etcd; cd /srv/etcd
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=etcd \
		-addext subjectAltName=IP:127.0.0.1,IP:192.0.2.1
	for index in 1 2 3; do
		data=/srv/etcd/$index advertised=127.0.0.1
		if [[ $index == 1 ]]; then data=/var/lib/etcd advertised=192.0.2.1; fi
		echo "[Service]
			ExecStart=$(command -v etcd) --name m$index --data-dir $data --listen-client-urls https://127.0.0.1:${index}2379 \
			--advertise-client-urls https://$advertised:${index}2379 --listen-peer-urls https://127.0.0.1:${index}2380 \
			--initial-advertise-peer-urls https://127.0.0.1:${index}2380 \
			$(echo --{,peer-}{{cert,trusted-ca}-file=$PWD/cert,key-file=$PWD/key}) \
			--initial-cluster m1=https://127.0.0.1:12380,m2=https://127.0.0.1:22380,m3=https://127.0.0.1:32380
			" >/run/systemd/system/m$index.service
	done
	systemctl daemon-reload; systemctl start m1 m2 m3`

var etcdHostArguments = moduletest.Args{"layout": map[string]any{"etcd": true}}

// waitUntil polls check until it returns nil, and fails the test with its last error after a minute.
func waitUntil(t *testing.T, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for err := check(); err != nil; err = check() {
		if ctx.Err() != nil {
			t.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// waitForHealthyMembers returns the first result of etcd_status with three members, of which expectedCount are healthy.
func waitForHealthyMembers(t *testing.T, expectedCount int) (result *value.Dict) {
	t.Helper()
	waitUntil(t, func() error {
		result = moduletest.Try(t, module.Call{}, "nozzle.kube.etcd_status", etcdHostArguments)
		if text := value.Repr(result); strings.Count(text, "'peer_urls'") != 3 || strings.Count(text, "'healthy': True") != expectedCount {
			return fmt.Errorf("expected %d healthy members, actual %s", expectedCount, text)
		}
		return nil
	})
	return result
}

// listEtcdMemberIDs returns the IDs that etcdctl reports, in the order m1, m2, m3.
func listEtcdMemberIDs(t *testing.T) []string {
	t.Helper()
	var list struct {
		Members []struct {
			ID       uint64
			PeerURLs []string
		}
	}
	waitUntil(t, func() error {
		output, _ := exec.Command("etcdctl", "--endpoints=https://127.0.0.1:12379", "--cacert=/srv/etcd/cert", "--cert=/srv/etcd/cert",
			"--key=/srv/etcd/key", "--write-out=json", "member", "list").Output()
		return json.Unmarshal(output, &list)
	})
	ids := make([]string, 3)
	for _, member := range list.Members {
		ids[member.PeerURLs[0][len("https://127.0.0.1:")]-'1'] = strconv.FormatUint(member.ID, 16)
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" })
}

func TestSandboxEtcd(t *testing.T) {
	setUpSandbox(t, startEtcdScript, `systemctl kill --signal=KILL m1 m2 m3; systemctl stop m1 m2 m3
		rm -r /srv/etcd /var/lib/etcd /var/backups/etcd-*`)
	memberIDs := listEtcdMemberIDs(t)
	assertMemberID := func(t *testing.T) {
		moduletest.Holds(t, runModule(t, "inspect", etcdHostArguments), moduletest.Args{"etcd_member_ids": memberIDs[:1]})
	}
	t.Run("member ID with a floating address", assertMemberID)
	waitForHealthyMembers(t, 3)

	t.Run("status directly after the quorum is lost", func(t *testing.T) {
		runScript(t, "systemctl kill --signal=STOP m2 m3")
		assertResultContains(t, runModule(t, "etcd_status", etcdHostArguments), append(memberIDs, "'leader': ''")...)
	})
	t.Run("status of a member that started without a quorum", func(t *testing.T) {
		runScript(t, "systemctl kill --signal=KILL m1; systemctl restart m1")
		assertResultContains(t, waitForHealthyMembers(t, 0), append(memberIDs, "'leader': ''")...)
		assertMemberID(t)
	})
	t.Run("removal", func(t *testing.T) {
		runScript(t, "systemctl kill --signal=CONT m2 m3")
		waitForHealthyMembers(t, 3)
		result := convergeModule(t, "etcd_remove", moduletest.Args{"layout": etcdHostArguments["layout"], "members": memberIDs[2:]})
		assertResultContains(t, result, "before-removing-"+memberIDs[2])
		if actual := listEtcdMemberIDs(t); !slices.Equal(actual, memberIDs[:2]) {
			t.Errorf("expected members %v, actual %v", memberIDs[:2], actual)
		}
	})
}
