package facts

import (
	"cmp"
	"context"
	"runtime"
	"strings"

	"nozzle/runner/compat"
)

const dmiDir = "/sys/devices/virtual/dmi/id/"

// dmiNames are the facts that equal a file of the same name in dmiDir.
const dmiNames = "bios_date bios_vendor bios_version board_asset_tag board_name board_serial board_vendor board_version " +
	"chassis_asset_tag chassis_serial chassis_vendor chassis_version product_name product_serial product_uuid product_version"

// formFactors are SMBIOS's chassis types, from 0.
const formFactors = "Unknown,Other,Unknown,Desktop,Low Profile Desktop,Pizza Box,Mini Tower,Tower,Portable,Laptop,Notebook," +
	"Hand Held,Docking Station,All In One,Sub Notebook,Space-saving,Lunch Box,Main Server Chassis,Expansion Chassis,Sub Chassis," +
	"Bus Expansion Chassis,Peripheral Chassis,RAID Chassis,Rack Mount Chassis,Sealed-case PC,Multi-system,CompactPCI,AdvancedTCA," +
	"Blade,Blade Enclosure,Tablet,Convertible,Detachable,IoT Gateway,Embedded PC,Mini PC,Stick PC"

func init() {
	register(collector{subset: "hardware", gather: memory, names: "memtotal_mb memfree_mb swaptotal_mb swapfree_mb memory_mb"})
	register(collector{subset: "hardware", gather: firmware, names: dmiNames + " form_factor system_vendor"})
	register(collector{subset: "hardware", gather: processors,
		names: "processor processor_cores processor_count processor_nproc processor_threads_per_core processor_vcpus flags"})
}

func memory(_ context.Context, h *host) facts {
	info := pairs(h.read("/proc/meminfo"), ":")
	mb := func(name string) int { return number(info[name]) / 1024 }
	total, free, swap, swapFree := mb("MemTotal"), mb("MemFree"), mb("SwapTotal"), mb("SwapFree")
	reclaimable := free + mb("Cached") + mb("Buffers")
	return facts{
		"memtotal_mb": total, "memfree_mb": free, "swaptotal_mb": swap, "swapfree_mb": swapFree,
		"memory_mb": facts{
			"real":    facts{"total": total, "free": free, "used": total - free},
			"nocache": facts{"free": reclaimable, "used": total - reclaimable},
			"swap":    facts{"total": swap, "free": swapFree, "used": swap - swapFree, "cached": mb("SwapCached")},
		},
	}
}

func firmware(_ context.Context, h *host) facts {
	found := facts{"system_vendor": h.readOr(dmiDir+"sys_vendor", "NA"), "form_factor": "NA"}
	for name := range strings.FieldsSeq(dmiNames) {
		found[name] = h.readOr(dmiDir+name, "NA")
	}
	if kind, names := h.read(dmiDir+"chassis_type"), strings.Split(formFactors, ","); kind != "" {
		found["form_factor"] = "unknown (" + kind + ")"
		if n := number(kind); n >= 0 && n < len(names) {
			found["form_factor"] = names[n]
		}
	}
	return found
}

func processors(_ context.Context, h *host) facts {
	var described []string
	var flags string
	sockets := map[string]bool{}
	logical, cores, siblings := 0, 0, 0
	for line := range strings.Lines(h.read("/proc/cpuinfo")) {
		name, v, _ := strings.Cut(line, ":")
		switch v = strings.TrimSpace(v); strings.TrimSpace(name) {
		case "processor":
			logical++
			described = append(described, v)
		case "model name", "Processor", "vendor_id", "cpu", "Vendor":
			described = append(described, v)
		case "flags":
			flags = v
		case "physical id":
			sockets[v] = true
		case "cpu cores":
			cores = cmp.Or(cores, number(v))
		case "siblings":
			siblings = cmp.Or(siblings, number(v))
		}
	}
	// Where the kernel shows no topology, as on ARM, each processor counts as a socket with one core.
	count, cores := cmp.Or(len(sockets), logical), max(cores, 1)
	threads := max(siblings/cores, 1)
	found := facts{
		"processor": described, "processor_count": count, "processor_cores": cores, "processor_threads_per_core": threads,
		"processor_vcpus": logical, "processor_nproc": runtime.NumCPU(),
	}
	if flags != "" && h.call.Behaviour.Has(compat.ExtendedFacts) {
		found["flags"] = strings.Fields(flags)
	}
	return found
}
