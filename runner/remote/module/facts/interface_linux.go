package facts

import (
	"strconv"
	"strings"
)

// describeLink returns the facts of an interface, and of each label such as eth0:1 that its addresses carry.
func (h *host) describeLink(l *link) map[string]facts {
	own := facts{"device": l.name, "mtu": l.mtu, "active": l.active, "promisc": l.promiscuous, "type": l.kind}
	if l.mac != "" && l.mac != "00:00:00:00:00:00" {
		own["macaddress"] = l.mac
	}
	described := map[string]facts{l.name: own}
	add := func(to facts, list string, a address) {
		earlier, _ := to[list].([]facts)
		to[list] = append(earlier, a.facts())
	}
	for _, a := range l.addresses {
		if a.prefix.Addr().Is6() {
			add(own, "ipv6", a)
			continue
		}
		if described[a.label] == nil {
			described[a.label] = facts{}
		}
		if labelled := described[a.label]; a.secondary || labelled["ipv4"] != nil {
			add(labelled, "ipv4_secondaries", a)
		} else {
			labelled["ipv4"] = a.facts()
		}
		if a.secondary && a.label != l.name {
			add(own, "ipv4_secondaries", a)
		}
	}
	if h.wants(l.name) {
		h.addDriverFacts(l, own)
	}
	return described
}

func (h *host) addDriverFacts(l *link, own facts) {
	dir := "/sys/class/net/" + l.name + "/"
	if speed, err := strconv.Atoi(h.read(dir + "speed")); err == nil {
		own["speed"] = speed
	}
	if device := h.linkName(dir + "device"); device != "" {
		own["pciid"] = device
		if driver := h.linkName(dir + "device/driver/module"); driver != "" {
			own["module"] = driver
		}
	}
	if permanent := h.read(dir + "bonding_slave/perm_hwaddr"); permanent != "" {
		own["perm_macaddress"] = permanent
	}
	switch l.kind {
	case "bridge":
		own["interfaces"], own["id"], own["stp"] = h.list(dir+"brif"), h.read(dir+"bridge/bridge_id"), h.read(dir+"bridge/stp_state") == "1"
	case "bonding":
		own["slaves"] = strings.Fields(h.read(dir + "bonding/slaves"))
		for _, name := range []string{"mode", "miimon", "lacp_rate"} {
			own[name] = firstWord(h.read(dir + "bonding/" + name))
		}
		if primary := h.read(dir + "bonding/primary"); primary != "" {
			own["primary"], own["all_slaves_active"] = primary, h.read(dir+"bonding/all_slaves_active") == "1"
		}
	}
}
