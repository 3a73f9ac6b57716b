package nodeapi

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
)

// AdminKubeconfig is the file name of the administrator's kubeconfig. No cluster component reads it.
const AdminKubeconfig = "admin.conf"

// Inspection is the result of ModuleInspect.
type Inspection struct {
	Hostname   string   `json:"hostname"`
	Addresses  []string `json:"addresses"`
	SystemUUID string   `json:"system_uuid"`
	// CAHashes identify the CAs that the host trusts, in the format of HashCertificates.
	CAHashes []string `json:"authorities"`
	// APIServersByKubeconfig maps a kubeconfig's file name to the addresses of its API servers, after any local proxy.
	APIServersByKubeconfig map[string][]string `json:"servers"`
	// ProxyUpstreams are the API server addresses in the local nginx or HAProxy configuration.
	ProxyUpstreams []string `json:"proxy_upstreams"`
	RunsKubelet    bool     `json:"kubelet"`
	// Installed is true if the host has Kubernetes configuration or pod directories.
	Installed bool `json:"installed"`
	// APIServerEndpoint is the advertised host:port of the local API server, or "" if none runs.
	APIServerEndpoint string `json:"api_server"`
	// EtcdServers are the addresses of the local API server's etcd endpoints.
	EtcdServers []string `json:"etcd_servers"`
	RunsEtcd    bool     `json:"etcd"`
	// EtcdClusterIDs and EtcdMemberIDs are hexadecimal, with one entry for each local member that responds, with or without a quorum.
	EtcdClusterIDs []string `json:"etcd_cluster_ids"`
	EtcdMemberIDs  []string `json:"etcd_member_ids"`
	// EtcdBackups are the paths of kubespray's etcd backups and of ModuleEtcdRemove's snapshots. A reset keeps them.
	EtcdBackups []string `json:"etcd_backups"`
	// LayoutErrors describe each Layout field that differs from the directory that a running process uses.
	LayoutErrors []string `json:"misfits"`
}

// DescribeComponents returns a phrase that lists the running components.
func (i *Inspection) DescribeComponents() string {
	var components []string
	if i.APIServerEndpoint != "" {
		components = append(components, "API server")
	}
	if i.RunsEtcd {
		components = append(components, "etcd")
	}
	if i.RunsKubelet {
		components = append(components, "kubelet")
	}
	switch {
	case components != nil:
		return "runs " + strings.Join(components, ", ")
	case i.Installed:
		return "Kubernetes is installed but not running"
	}
	return "Kubernetes is not installed"
}

// AdminAccess is the result of ModuleAdminAccess: the parameters of a connection to the host's own API server.
type AdminAccess struct {
	Kubeconfig string `json:"kubeconfig"`
	// Address is the host:port to dial from the host.
	Address string `json:"address"`
	// ServerName is an address that the server's certificate covers, or "".
	ServerName string `json:"server_name"`
}

// ChangeResult is the result of the modules that remove objects from a host.
type ChangeResult struct {
	Changed bool `json:"changed"`
	// Removed describes each object that was removed, or in check mode would be.
	Removed        []string `json:"removed"`
	RebootRequired bool     `json:"reboot_required"`
	Warnings       []string `json:"warnings,omitempty"`
}

// EtcdRemoveResult is the result of ModuleEtcdRemove.
type EtcdRemoveResult struct {
	Changed bool `json:"changed"`
	// Removed are member IDs, and Snapshots are paths on the host that ran the module.
	Removed   []string `json:"removed"`
	Snapshots []string `json:"snapshots"`
}

// HashCertificates hashes each public key in a PEM bundle as kubeadm's --discovery-token-ca-cert-hash does. Renewing a
// certificate does not change its hash.
func HashCertificates(bundle []byte) (hashes []string) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			hashes = append(hashes, fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.RawSubjectPublicKeyInfo)))
		}
	}
	return hashes
}
