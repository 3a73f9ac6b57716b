package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/value"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "kube-apiserver" {
		runFakeAPIServer()
	}
	os.Exit(m.Run())
}

// runFakeAPIServer requires a client certificate, and is ready only if its arguments contain the etcd address 192.0.2.2.
// On SIGTERM it creates /srv/api/withdrawn, closes its listener and does not exit, like a server with open watches.
func runFakeAPIServer() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	listener, err := net.Listen("tcp", ":16443")
	if err != nil {
		panic(err)
	}
	server := http.Server{TLSConfig: &tls.Config{ClientAuth: tls.RequireAnyClientCert}}
	server.Handler = http.HandlerFunc(func(writer http.ResponseWriter, _ *http.Request) {
		if !strings.Contains(strings.Join(os.Args, " "), "192.0.2.2") {
			http.Error(writer, "[+]ping ok\n[-]etcd failed", http.StatusInternalServerError)
		}
	})
	go func() { _ = server.ServeTLS(listener, "/srv/api/cert", "/srv/api/key") }()
	<-signals
	_ = os.WriteFile("/srv/api/withdrawn", nil, 0o600)
	listener.Close()
	time.Sleep(time.Hour)
}

const (
	testUnitPath    = "/etc/systemd/system/kube-apiserver.service"
	testEtcdServers = "https://192.0.2.1:2379,https://192.0.2.2:2379,https://192.0.2.3:2379"
)

// startFakeAPIServer runs the test binary as a unit with the settings of the lab's cluster.
func startFakeAPIServer(t *testing.T) {
	t.Helper()
	executable, _ := os.Executable()
	setUpSandbox(t, `mkdir -p /srv/api /etc/kubernetes/manifests; cd /srv/api; ln -s `+executable+` kube-apiserver
		openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=api \
			-addext subjectAltName=DNS:localhost,IP:192.0.2.9
		printf '%s\n' 'server: https://localhost:6443' {certificate-authority,client-certificate}": $PWD/cert" "client-key: $PWD/key" \
			>/etc/kubernetes/kubelet.conf
		printf 'etcd:\n  external:\n    endpoints:\n' >/etc/kubernetes/kubeadm-config.yaml
		printf '    - https://192.0.2.%s:2379\n' 1 2 3 >>/etc/kubernetes/kubeadm-config.yaml
		printf '%s\n' [Service] Restart=always RestartSec=1 KillSignal=SIGKILL \
			"ExecStart=$PWD/kube-apiserver --secure-port=16443 --advertise-address=192.0.2.9 \
			--etcd-servers=`+testEtcdServers+`" >`+testUnitPath+`
		systemctl daemon-reload; systemctl start kube-apiserver; until ss -Hltn sport = 16443 | grep .; do sleep 0.05; done`,
		"systemctl stop kube-apiserver; systemctl reset-failed; rm -r /srv/api "+testUnitPath)
}

func assertEtcdServers(t *testing.T, expected ...string) {
	t.Helper()
	moduletest.Holds(t, runModule(t, "inspect", nil), moduletest.Args{"etcd_servers": expected})
}

func assertProxyUpstreams(t *testing.T, expected ...string) {
	t.Helper()
	moduletest.Holds(t, runModule(t, "inspect", nil), moduletest.Args{"proxy_upstreams": expected})
}

func TestSandboxStopAPIServer(t *testing.T) {
	startFakeAPIServer(t)
	result := convergeModule(t, "stop", moduletest.Args{"what": "api_server"})
	moduletest.Holds(t, result, moduletest.Args{"warnings": nil})
	runScript(t, "test -e /srv/api/withdrawn; refute systemctl is-active kube-apiserver; refute pgrep -f ^/srv/api/kube-apiserver")
}

func TestSandboxStopUnresponsiveAPIServer(t *testing.T) {
	startFakeAPIServer(t)
	runScript(t, "systemctl kill --signal=STOP kube-apiserver")
	assertResultContains(t, convergeModule(t, "stop", moduletest.Args{"what": "api_server", "timeout": 0.2}), "was killed")
}

func TestSandboxRemoveEtcdEndpoint(t *testing.T) {
	arguments := moduletest.Args{"etcd_addresses": "192.0.2.1"}
	t.Run("success", func(t *testing.T) {
		startFakeAPIServer(t)
		convergeModule(t, "remove_endpoints", arguments)
		assertEtcdServers(t, "192.0.2.2", "192.0.2.3")
		runScript(t, "test -e /srv/api/withdrawn; refute grep -r 192.0.2.1 /etc/kubernetes "+testUnitPath)
	})
	t.Run("file already edited", func(t *testing.T) {
		startFakeAPIServer(t)
		runScript(t, "sed -i 's|https://192.0.2.1:2379,||' "+testUnitPath)
		convergeModule(t, "remove_endpoints", arguments)
		assertEtcdServers(t, "192.0.2.2", "192.0.2.3")
	})
	t.Run("empty list or failed health check", func(t *testing.T) {
		startFakeAPIServer(t)
		const checksumScript = "find /etc/kubernetes " + testUnitPath + " -type f | sort | xargs sha1sum"
		runScript(t, checksumScript+" >/srv/api/checksums")
		moduletest.Refuses(t, module.Call{}, "nozzle.kube.remove_endpoints",
			moduletest.Args{"etcd_addresses": "192.0.2.1,192.0.2.2,192.0.2.3"}, "would have no endpoint")
		runScript(t, "test ! -e /srv/api/withdrawn")
		moduletest.Refuses(t, module.Call{}, "nozzle.kube.remove_endpoints", moduletest.Args{"etcd_addresses": "192.0.2.2", "timeout": 4},
			"etcd failed; the previous configuration was restored")
		assertEtcdServers(t, "192.0.2.1", "192.0.2.2", "192.0.2.3")
		runScript(t, checksumScript+" | diff /srv/api/checksums -")
	})
}

// fakeKubeletScript runs the manifest as a command line. When that changes, it sends SIGTERM and waits for the old process.
const fakeKubeletScript = `while sleep 0.05; do
		manifests=$(cat /etc/kubernetes/manifests/*)
		[[ $manifests != "$loaded" ]] || continue
		[[ -z $pid ]] || { kill $pid; wait $pid; }
		$manifests & pid=$! loaded=$manifests
	done`

func TestSandboxRemoveEtcdEndpointFromStaticPod(t *testing.T) {
	startFakeAPIServer(t)
	setUpSandbox(t, `systemctl stop kube-apiserver; ln -sf /bin/bash /srv/kubelet; cat >/srv/kubelet.sh <<<'`+fakeKubeletScript+`'
		sed -n '/^ExecStart=/{s///;p}' `+testUnitPath+` >/etc/kubernetes/manifests/kube-apiserver.yaml; rm `+testUnitPath+`
		systemd-run --unit=test-kubelet --collect --property=KillSignal=SIGKILL /srv/kubelet /srv/kubelet.sh
		until ss -Hltn sport = 16443 | grep .; do sleep 0.05; done`, "systemctl stop test-kubelet")
	moduletest.Refuses(t, module.Call{}, "nozzle.kube.remove_endpoints", moduletest.Args{"etcd_addresses": "192.0.2.2", "timeout": 4},
		"the previous configuration was restored")
	assertEtcdServers(t, "192.0.2.1", "192.0.2.2", "192.0.2.3")
	convergeModule(t, "remove_endpoints", moduletest.Args{"etcd_addresses": "192.0.2.1"})
	assertEtcdServers(t, "192.0.2.2", "192.0.2.3")
	runScript(t, `test "$(ls -A /etc/kubernetes/manifests)" = kube-apiserver.yaml`)
}

// interruptRemoval cancels remove_endpoints once it has removed address from the file at path.
func interruptRemoval(t *testing.T, path, address string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	defer func() { cancel(); <-done }()
	go func() {
		module.Run(ctx, &module.Call{Env: os.Environ()}, "nozzle.kube.remove_endpoints", value.DictOf("api_server_addresses", address))
		close(done)
	}()
	waitUntil(t, func() error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), address) {
			return fmt.Errorf("%s still contains %s", path, address)
		}
		return nil
	})
}

// The fake API server listens on all loopback addresses. Nothing listens on port 1, so 127.0.0.4 cannot serve the API.
const (
	testNginxConfig = `load_module /srv/proxies/usr/lib/nginx/modules/ngx_stream_module.so; error_log stderr; events {}
		stream {
			upstream kube_apiserver {
				server 127.0.0.2:16443;
				server 127.0.0.3:16443;
				server 127.0.0.4:1;
			}
			server { listen 127.0.0.1:6443; proxy_pass kube_apiserver; }
		}`
	testHAProxyConfig = `defaults
		timeout client 1m
		timeout server 1m
		timeout connect 1s
		frontend kube_api_frontend
		bind 127.0.0.1:6443
		default_backend kube_api_backend
		backend kube_api_backend
		server cp1 127.0.0.2:16443
		server cp2 127.0.0.3:16443
		server cp3 127.0.0.4:1 backup`
)

func TestSandboxRemoveProxyUpstream(t *testing.T) {
	const nginxCommand, haproxyCommand = "nginx -e stderr -g 'daemon off;'", "haproxy -W -db -f /usr/local/etc/haproxy/haproxy.cfg"
	setUpSandbox(t, `for package in /srv/extras/proxies/*.deb; do dpkg-deb -x $package /srv/proxies; done`, "rm -r /srv/proxies")
	for _, testCase := range []struct{ name, path, config, bindMount, command string }{
		{"nginx with a directory bind mount", "/etc/nginx/nginx.conf", testNginxConfig, "/etc/nginx", nginxCommand},
		{"HAProxy with a file bind mount", "/etc/haproxy/haproxy.cfg", testHAProxyConfig,
			"/etc/haproxy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg", haproxyCommand},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			startFakeAPIServer(t)
			setUpSandbox(t, "install -D /dev/stdin "+testCase.path+" <<<'"+testCase.config+`'
				systemd-run --unit=test-proxy --collect --property=BindReadOnlyPaths=`+testCase.bindMount+` \
					--setenv=LD_LIBRARY_PATH=$(echo /srv/proxies/usr/lib/*-linux-gnu) /srv/proxies/usr/sbin/`+testCase.command+`
				until ss -Hltn sport = 6443 | grep .; do systemctl is-active test-proxy; sleep 0.05; done`,
				"systemctl stop test-proxy; rm -r /etc/{nginx,haproxy} /usr/local/etc/haproxy")
			assertProxyUpstreams(t, "127.0.0.2", "127.0.0.3", "127.0.0.4")
			openConnection := dialProxy(t)

			moduletest.Refuses(t, module.Call{}, "nozzle.kube.remove_endpoints",
				moduletest.Args{"api_server_addresses": "127.0.0.2,127.0.0.3", "timeout": 3}, "the previous configuration was restored")
			runScript(t, "diff "+testCase.path+" - <<<'"+testCase.config+"'")

			// The API server is suspended, so that the health check cannot finish before the interruption.
			runScript(t, "systemctl kill --signal=STOP kube-apiserver")
			interruptRemoval(t, testCase.path, "127.0.0.4")
			runScript(t, "systemctl kill --signal=CONT kube-apiserver")
			convergeModule(t, "remove_endpoints", moduletest.Args{"api_server_addresses": "127.0.0.4"})

			convergeModule(t, "remove_endpoints", moduletest.Args{"api_server_addresses": "127.0.0.2"})
			if _, err := fmt.Fprint(openConnection, "GET /readyz HTTP/1.0\r\n\r\n"); err != nil {
				t.Errorf("expected the connection to remain open, actual %v", err)
			}
			if response, err := io.ReadAll(openConnection); !strings.Contains(string(response), "200 OK") {
				t.Errorf("expected a response on the open connection, actual %q, %v", response, err)
			}
			assertProxyUpstreams(t, "127.0.0.3")
		})
	}
}

// dialProxy opens a TLS connection to the fake API server through the proxy.
func dialProxy(t *testing.T) net.Conn {
	t.Helper()
	certificate, _ := os.ReadFile("/srv/api/cert")
	key, _ := os.ReadFile("/srv/api/key")
	config := newTLSConfig(certificate, certificate, key)
	config.ServerName = "localhost"
	connection, err := tls.Dial("tcp", "127.0.0.1:6443", config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { connection.Close() })
	return connection
}
