package facts

import (
	"cmp"
	"context"
	"strconv"
	"strings"
)

func init() {
	register(collector{subset: "selinux", names: "selinux selinux_python_present", portable: true, gather: selinux})
	register(collector{subset: "apparmor", names: "apparmor", portable: true, gather: func(_ context.Context, h *host) facts {
		if h.exists("/sys/kernel/security/apparmor") {
			return facts{"apparmor": facts{"status": "enabled"}}
		}
		return facts{"apparmor": facts{"status": "disabled"}}
	}})
	register(collector{subset: "fips", names: "fips", portable: true, gather: func(_ context.Context, h *host) facts {
		return facts{"fips": h.read("/proc/sys/crypto/fips_enabled") == "1"}
	}})
	register(collector{subset: "caps", names: "system_capabilities system_capabilities_enforced", gather: capabilities})
	register(collector{subset: "ssh_pub_keys", portable: true, gather: hostKeys,
		names: "ssh_host_key_dsa_public ssh_host_key_dsa_public_keytype ssh_host_key_rsa_public ssh_host_key_rsa_public_keytype " +
			"ssh_host_key_ecdsa_public ssh_host_key_ecdsa_public_keytype ssh_host_key_ed25519_public ssh_host_key_ed25519_public_keytype"})
}

func selinux(_ context.Context, h *host) facts {
	state := facts{"status": "disabled"}
	if enforce := h.read("/sys/fs/selinux/enforce"); enforce != "" && h.exists("/etc/selinux/config") {
		config := pairs(h.read("/etc/selinux/config"), "=")
		state = facts{
			"status": "enabled", "mode": "permissive", "policyvers": number(h.read("/sys/fs/selinux/policyvers")),
			"config_mode": cmp.Or(strings.ToLower(config["SELINUX"]), "unknown"), "type": cmp.Or(config["SELINUXTYPE"], "targeted"),
		}
		if enforce == "1" {
			state["mode"] = "enforcing"
		}
	}
	// Playbooks test selinux_python_present to learn whether the status can be trusted.
	return facts{"selinux": state, "selinux_python_present": true}
}

// capabilityNames are in the order of their bits, from capabilities(7).
const capabilityNames = `chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap linux_immutable
	net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio sys_chroot sys_ptrace sys_pacct
	sys_admin sys_boot sys_nice sys_resource sys_time sys_tty_config mknod lease audit_write audit_control setfcap
	mac_override mac_admin syslog wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore`

// capabilities lists those that the process holds, unless it holds all.
func capabilities(_ context.Context, h *host) facts {
	effective, err := strconv.ParseUint(pairs(h.read("/proc/self/status"), ":")["CapEff"], 16, 64)
	if err != nil {
		return facts{"system_capabilities": "N/A", "system_capabilities_enforced": "N/A"}
	}
	if effective == 1<<(number(h.read("/proc/sys/kernel/cap_last_cap"))+1)-1 {
		return facts{"system_capabilities": []string{}, "system_capabilities_enforced": "False"}
	}
	var held []string
	for bit, name := range strings.Fields(capabilityNames) {
		if effective&(1<<bit) != 0 {
			held = append(held, "cap_"+name)
		}
	}
	return facts{"system_capabilities": held, "system_capabilities_enforced": "True"}
}

func hostKeys(_ context.Context, h *host) facts {
	found := facts{}
	for _, algorithm := range []string{"dsa", "rsa", "ecdsa", "ed25519"} {
		for _, dir := range []string{"/etc/ssh", "/etc/openssh", "/etc"} {
			if words := strings.Fields(h.read(dir + "/ssh_host_" + algorithm + "_key.pub")); len(words) >= 2 {
				name := "ssh_host_key_" + algorithm + "_public"
				found[name], found[name+"_keytype"] = words[1], words[0]
				break
			}
		}
	}
	return found
}
