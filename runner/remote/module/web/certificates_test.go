package web

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/remote/sys"
	"nozzle/runner/value"
)

// startTLSServer serves a certificate made from leaf. It returns the server's port, and its CA's certificate as PEM.
func startTLSServer(t *testing.T, leaf x509.Certificate, permittedDomains []string) (port string, authorityPEM []byte) {
	t.Helper()
	authority := x509.Certificate{
		Subject: pkix.Name{CommonName: "test CA"}, IsCA: true, BasicConstraintsValid: true, PermittedDNSDomains: permittedDomains,
	}
	authorityKey, leafKey := ed25519.NewKeyFromSeed(make([]byte, 32)), ed25519.NewKeyFromSeed([]byte(strings.Repeat("1", 32)))
	sign := func(template *x509.Certificate, key ed25519.PrivateKey) []byte {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, &authority, key.Public(), authorityKey)
		if err != nil {
			t.Fatal(err)
		}
		return der
	}
	authorityPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: sign(&authority, authorityKey)})
	server := httptest.NewUnstartedServer(http.HandlerFunc(site))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{sign(&leaf, leafKey)}, PrivateKey: leafKey}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	_, port, _ = strings.CutLast(server.URL, ":")
	return port, authorityPEM
}

func TestHostNameVerification(t *testing.T) {
	for name, test := range map[string]struct {
		host, commonName           string
		dnsNames, permittedDomains []string
		expectedStatus             int
	}{
		"common name only":                   {"localhost", "localhost", nil, nil, 200},
		"other common name":                  {"localhost", "other.test", nil, nil, -1},
		"common name beside a DNS name":      {"localhost", "localhost", []string{"other.test"}, nil, -1},
		"common name outside a constraint":   {"localhost", "localhost", nil, []string{"other.test"}, -1},
		"address as common name":             {"127.0.0.1", "127.0.0.1", nil, nil, -1},
		"address that the certificate lacks": {"127.0.0.1", "", []string{"localhost"}, nil, -1},
	} {
		t.Run(name, func(t *testing.T) {
			leaf := x509.Certificate{Subject: pkix.Name{CommonName: test.commonName}, DNSNames: test.dnsNames}
			port, authorityPEM := startTLSServer(t, leaf, test.permittedDomains)
			caPath := t.TempDir() + "/ca.pem"
			if err := os.WriteFile(caPath, authorityPEM, 0o600); err != nil {
				t.Fatal(err)
			}
			url := "https://" + test.host + ":" + port + "/echo"
			result := moduletest.Try(t, module.Call{Env: sys.Env{}}, "uri", args{"url": url, "ca_path": caPath})
			if result.Value("status") != test.expectedStatus {
				t.Errorf("expected status %d, actual %s", test.expectedStatus, value.Repr(result))
			}
		})
	}
}

func TestCAInstalledAfterFirstRequestIsTrusted(t *testing.T) {
	if loadSystemRoots(nil) == nil {
		t.Skip("the system's verifier reads no directory")
	}
	port, authorityPEM := startTLSServer(t, x509.Certificate{DNSNames: []string{"localhost"}}, nil)
	directory := t.TempDir()
	call, url := module.Call{Env: sys.Env{"SSL_CERT_DIR=" + directory}}, "https://localhost:"+port+"/echo"
	moduletest.Run(t, call, "uri", args{"url": url, "status_code": -1})
	if err := os.WriteFile(directory+"/ca.crt", authorityPEM, 0o600); err != nil {
		t.Fatal(err)
	}
	moduletest.Run(t, call, "uri", args{"url": url})
}
