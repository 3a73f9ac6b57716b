package node

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"path/filepath"
	"regexp"

	"nozzle/runner/remote/nodeapi"
)

const kubeletKubeconfig = "kubelet.conf"

// findYAMLValues returns the scalar values of key at any depth of a YAML or JSON text. The agent links no YAML parser.
func findYAMLValues(text, key string) (values []string) {
	pattern := regexp.MustCompile(`(?m)^[^#\n]*?(?:^|[\s{,])"?` + key + `"?:\s*["']?([^\s"',}]+)`)
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		values = append(values, match[1])
	}
	return values
}

// findYAMLValue returns the first of findYAMLValues, or "".
func findYAMLValue(text, key string) string { return cmp.Or(findYAMLValues(text, key)...) }

// readKubeconfigPEM concatenates the PEM data that a kubeconfig embeds under key-data, or names by a path under key.
func readKubeconfigPEM(kubeconfig, key string) (data []byte) {
	for _, encoded := range findYAMLValues(kubeconfig, key+"-data") {
		decoded, _ := base64.StdEncoding.DecodeString(encoded)
		data = append(append(data, decoded...), '\n')
	}
	for _, path := range findYAMLValues(kubeconfig, key) {
		data = append(append(data, readText(path)...), '\n')
	}
	return data
}

// hashKubeconfigCAs returns the hashes of the CAs of all clusters in a kubeconfig.
func hashKubeconfigCAs(kubeconfig string) []string {
	return nodeapi.HashCertificates(readKubeconfigPEM(kubeconfig, "certificate-authority"))
}

// readHostKubeconfig returns the kubelet's kubeconfig, or the administrator's if that has no CA, or "".
func (l layout) readHostKubeconfig() string {
	for _, name := range []string{kubeletKubeconfig, nodeapi.AdminKubeconfig} {
		if kubeconfig := readText(filepath.Join(l.ConfigDir, name)); hashKubeconfigCAs(kubeconfig) != nil {
			return kubeconfig
		}
	}
	return ""
}

// listCAHashes returns the hashes of the CAs of the host's kubeconfig, or of the control plane's CA file if there is none.
func (l layout) listCAHashes() []string {
	if hashes := hashKubeconfigCAs(l.readHostKubeconfig()); hashes != nil {
		return hashes
	}
	return nodeapi.HashCertificates([]byte(cmp.Or(readText(l.ConfigDir+"/ssl/ca.crt"), readText(l.ConfigDir+"/pki/ca.crt"))))
}

// newTLSConfig returns a client configuration from PEM data. It has no client certificate if the key pair is invalid.
func newTLSConfig(authorities, certificate, key []byte) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	config.RootCAs.AppendCertsFromPEM(authorities)
	if pair, err := tls.X509KeyPair(certificate, key); err == nil {
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}
