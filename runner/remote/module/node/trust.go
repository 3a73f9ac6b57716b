package node

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/sys"
)

const debianCertificateDirectory = "/etc/ssl/certs"

// clusterCANames are the common names, and the file names, of the CAs that kubespray adds to the system trust store.
var clusterCANames = []string{"etcd-ca", "kube-ca"}

// trustStore describes the system trust store of a distribution family.
type trustStore struct {
	// anchorTemplates are the paths of kubespray's files, with NAME for one of clusterCANames.
	anchorTemplates []string
	// sourceDirectories contain the certificates from which bundlePath is generated.
	sourceDirectories []string
	bundlePath        string
	// updateCommand regenerates the store. It is nil for a store that is edited directly.
	updateCommand []string
}

var trustStores = []trustStore{
	// Debian, Ubuntu and Flatcar. Debian's update-ca-certificates would not delete the symlinks of a deleted certificate, or
	// report it to the hooks, unless --fresh rebuilt the whole store, which takes longer than the rest of a reset.
	{
		anchorTemplates:   []string{debianCertificateDirectory + "/NAME.pem", "/usr/local/share/ca-certificates/NAME.crt"},
		sourceDirectories: []string{"/usr/local/share/ca-certificates", debianCertificateDirectory},
		bundlePath:        debianCertificateDirectory + "/ca-certificates.crt",
	},
	// Red Hat
	{
		anchorTemplates:   []string{"/etc/pki/ca-trust/source/anchors/NAME.crt"},
		sourceDirectories: []string{"/etc/pki/ca-trust/source", "/usr/share/pki/ca-trust-source"},
		bundlePath:        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
		updateCommand:     []string{"update-ca-trust", "extract"},
	},
	// SUSE
	{
		anchorTemplates:   []string{"/etc/pki/trust/anchors/NAME.pem"},
		sourceDirectories: []string{"/etc/pki/trust", "/usr/share/pki/trust"},
		bundlePath:        "/var/lib/ca-certificates/ca-bundle.pem",
		updateCommand:     []string{"update-ca-certificates"},
	},
	// Clear Linux
	{
		anchorTemplates:   []string{"/usr/share/ca-certs/NAME.pem", "/etc/ca-certs/trusted/NAME.pem"},
		sourceDirectories: []string{"/etc/ca-certs/trusted", "/usr/share/ca-certs/trusted"},
		bundlePath:        "/var/cache/ca-certs/compat/ca-roots.pem",
		updateCommand:     []string{"clrtrust", "generate"},
	},
}

func (s trustStore) listAnchorPaths() (paths []string) {
	for _, template := range s.anchorTemplates {
		for _, name := range clusterCANames {
			paths = append(paths, strings.Replace(template, "NAME", name, 1))
		}
	}
	return paths
}

// removeCertificates removes the PEM blocks for whose DER content isRemoved is true, and preserves all other bytes.
func removeCertificates(bundle []byte, isRemoved func(der []byte) bool) (result []byte) {
	for {
		block, rest := pem.Decode(bundle)
		if block == nil {
			return append(result, bundle...)
		}
		consumed := bundle[:len(bundle)-len(rest)]
		if isRemoved(block.Bytes) {
			consumed = consumed[:bytes.LastIndex(consumed, []byte("-----BEGIN "))]
		}
		result, bundle = append(result, consumed...), rest
	}
}

// containsCertificate reports whether a PEM or DER file contains a certificate.
func containsCertificate(content, der []byte) bool {
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if bytes.Equal(block.Bytes, der) {
			return true
		}
	}
	return bytes.Equal(content, der)
}

func hasClusterCAName(der []byte) bool {
	// The substring search avoids parsing the other certificates of a bundle.
	if !slices.ContainsFunc(clusterCANames, func(name string) bool { return bytes.Contains(der, []byte(name)) }) {
		return false
	}
	certificate, err := x509.ParseCertificate(der)
	return err == nil && slices.Contains(clusterCANames, certificate.Subject.CommonName)
}

// hasOtherSource reports whether the administrator or a package has added a certificate under another file name.
func (s trustStore) hasOtherSource(der []byte) (found bool) {
	excludedPaths := append(s.listAnchorPaths(), s.bundlePath)
	for index, path := range excludedPaths {
		excludedPaths[index] = sys.Resolve(path)
	}
	for _, directory := range s.sourceDirectories {
		_ = filepath.WalkDir(directory, func(path string, _ fs.DirEntry, _ error) error {
			found = found || !slices.Contains(excludedPaths, sys.Resolve(path)) && containsCertificate([]byte(readText(path)), der)
			return nil
		})
	}
	return found
}

// findTrustedCAs finds kubespray's CAs in the system trust store. A certificate in a bundle is also identified by its common
// name, because kubespray's own reset deletes the anchor and leaves the bundle unchanged.
func (h *host) findTrustedCAs(context.Context) (finding, error) {
	var findings []finding
	for _, store := range trustStores {
		anchorPaths := filterExistingPaths(store.listAnchorPaths())
		var anchors []byte
		for _, path := range anchorPaths {
			anchors = append(anchors, readText(path)+"\n"...)
		}
		var bundle []byte
		// Other distributions provide Debian's path as a symlink to their own bundle.
		if !isSymlink(store.bundlePath) {
			bundle, _ = os.ReadFile(store.bundlePath)
		}
		edited := removeCertificates(bundle, func(der []byte) bool {
			return (hasClusterCAName(der) || containsCertificate(anchors, der)) && !store.hasOtherSource(der)
		})
		anchorFiles := finding{anchorPaths, func(ctx context.Context) error { return removeTrees(ctx, anchorPaths) }}
		var bundleEntry finding
		if len(edited) != len(bundle) {
			bundleEntry.descriptions = []string{"cluster CA in " + store.bundlePath}
		}
		if store.updateCommand != nil {
			bundleEntry.remove = func(ctx context.Context) error { return h.Tool(store.updateCommand...).Do(ctx) }
			findings = append(findings, anchorFiles, bundleEntry)
			continue
		}
		bundleEntry.remove = func(ctx context.Context) error {
			h.runCertificateHooks(ctx)
			return h.replaceFile(ctx, store.bundlePath, string(edited))
		}
		findings = append(findings, bundleEntry, findHashSymlinks(), anchorFiles)
	}
	return joinFindings(findings...), nil
}

// findHashSymlinks finds the symlinks that `openssl rehash` created for kubespray's CAs.
func findHashSymlinks() finding {
	paths := slices.DeleteFunc(listMatchingPaths(debianCertificateDirectory, "*.[0-9]"), func(path string) bool {
		target, _ := os.Readlink(path)
		return !slices.Contains(clusterCANames, strings.TrimSuffix(filepath.Base(target), ".pem"))
	})
	return finding{paths, func(ctx context.Context) error { return removeTrees(ctx, paths) }}
}

// runCertificateHooks reports the removal to the hooks of update-ca-certificates, which maintain stores such as Java's.
func (h *host) runCertificateHooks(ctx context.Context) {
	var input strings.Builder
	for _, name := range clusterCANames {
		input.WriteString("-" + debianCertificateDirectory + "/" + name + ".pem\n")
	}
	for _, hook := range listMatchingPaths("/etc/ca-certificates/update.d", "*") {
		// Like run-parts, skip backups and files that are not executable.
		if strings.ContainsAny(filepath.Base(hook), ".~") || !h.HasTool(hook) {
			continue
		}
		if err := h.runWithInput(ctx, input.String(), hook); err != nil {
			h.addWarning("the certificate hook %s failed, so its trust store may still contain the cluster's CA: %v", hook, err)
		}
	}
}
