package facts

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"nozzle/runner/compat"
)

func init() {
	register(collector{subset: "hardware", names: "devices device_links", gather: blockDevices})
	register(collector{subset: "hardware", names: "lvm", gather: logicalVolumes})
	register(collector{subset: "iscsi", names: "iscsi_iqn", portable: true, gather: func(_ context.Context, h *host) facts {
		return facts{"iscsi_iqn": pairs(h.read("/etc/iscsi/initiatorname.iscsi"), "=")["InitiatorName"]}
	}})
	register(collector{subset: "nvme", names: "hostnqn", portable: true, gather: func(_ context.Context, h *host) facts {
		return facts{"hostnqn": h.read("/etc/nvme/hostnqn")}
	}})
	register(collector{subset: "fibre_channel_wwn", names: "fibre_channel_wwn", portable: true, gather: func(_ context.Context, h *host) facts {
		var ports []string
		for _, adapter := range h.list("/sys/class/fc_host") {
			ports = append(ports, strings.TrimPrefix(h.read("/sys/class/fc_host/"+adapter+"/port_name"), "0x"))
		}
		return facts{"fibre_channel_wwn": ports}
	}})
}

// deviceLinks holds, for each kind of link, the other names of each device.
type deviceLinks map[string]map[string][]string

func (links deviceLinks) of(device string) facts {
	found := facts{}
	for kind, names := range links {
		found[kind] = names[device]
	}
	return found
}

// linksIn maps each device to the links in one of udev's directories that point to it.
func (h *host) linksIn(dir string) map[string][]string {
	names := map[string][]string{}
	for _, name := range h.list(dir) {
		device := h.linkName(dir + "/" + name)
		names[device] = append(names[device], name)
	}
	return names
}

func blockDevices(ctx context.Context, h *host) facts {
	disks := h.list("/sys/block")
	links := deviceLinks{"ids": h.linksIn("/dev/disk/by-id"), "uuids": h.linksIn("/dev/disk/by-uuid"), "labels": h.linksIn("/dev/disk/by-label"), "masters": {}}
	for _, disk := range disks {
		for _, part := range h.list("/sys/block/" + disk + "/slaves") {
			links["masters"][part] = append(links["masters"][part], disk)
		}
	}
	controllers := pairs(h.output(ctx, "lspci", "-D"), " ")
	devices := facts{}
	for _, disk := range disks {
		device := h.disk(disk, links)
		for step := range strings.SplitSeq(h.link("/sys/block/"+disk), "/") {
			if controller, known := controllers[step]; known {
				device["host"] = controller
			}
		}
		devices[disk] = device
	}
	return facts{"devices": devices, "device_links": links}
}

func (h *host) disk(name string, links deviceLinks) facts {
	dir := "/sys/block/" + name + "/"
	sectorSize := h.readOr(dir+"queue/logical_block_size", "512")
	disk := h.extent(dir, links.of(name))
	disk["virtual"], disk["host"], disk["sectorsize"] = 1, "", sectorSize
	for _, attribute := range []string{"vendor", "model", "sas_address", "sas_device_handle"} {
		disk[attribute] = h.readOr(dir+"device/"+attribute, nil)
	}
	disk["removable"], disk["rotational"] = h.readOr(dir+"removable", nil), h.readOr(dir+"queue/rotational", nil)
	disk["support_discard"] = h.readOr(dir+"queue/discard_granularity", nil)
	disk["scheduler_mode"] = between(h.read(dir+"queue/scheduler"), "[", "]")
	if serial := h.read(dir + "device/serial"); serial != "" {
		disk["serial"] = serial
	}
	for _, id := range links["ids"][name] {
		if wwn, is := strings.CutPrefix(id, "wwn-"); is {
			disk["wwn"] = wwn
		}
	}
	partitions := facts{}
	for _, entry := range h.list(dir) {
		if strings.HasPrefix(entry, name) {
			partition := h.extent(dir+entry+"/", links.of(entry))
			partition["start"], partition["sectorsize"], partition["uuid"] = h.read(dir+entry+"/start"), 512, nil
			if uuids := links["uuids"][entry]; uuids != nil {
				partition["uuid"] = uuids[0]
			}
			partitions[entry] = partition
		}
	}
	disk["partitions"] = partitions
	return disk
}

// extent is what disks and partitions have in common. The kernel counts both in units of 512 bytes.
func (h *host) extent(dir string, links facts) facts {
	holders := h.list(dir + "holders")
	for i, holder := range holders {
		holders[i] = cmp.Or(h.read(dir+"holders/"+holder+"/dm/name"), holder)
	}
	sectors := h.read(dir + "size")
	size, units := float64(number(sectors))*512, []string{"Bytes", "KB", "MB", "GB", "TB", "PB", "EB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	found := facts{"sectors": sectors, "size": fmt.Sprintf("%.2f %s", size, units[0]), "holders": holders, "links": links}
	if h.call.Behaviour.Has(compat.ExtendedFacts) {
		found["sectors"] = number(sectors)
	}
	return found
}

func logicalVolumes(ctx context.Context, h *host) facts {
	if os.Getuid() != 0 || !h.call.HasTool("vgs") {
		return facts{"lvm": "N/A"}
	}
	report := func(program, columns string, names ...string) (rows []lvmRow) {
		for line := range strings.Lines(h.output(ctx, program, "--noheadings", "--nosuffix", "--units", "g", "--separator", ",", "-o", columns)) {
			if cells := strings.Split(strings.TrimSpace(line), ","); len(cells) == len(names)+1 {
				row := facts{}
				for i, name := range names {
					row[name] = cells[i+1]
				}
				rows = append(rows, lvmRow{cells[0], row})
			}
		}
		return rows
	}
	groups := report("vgs", "vg_name,vg_size,vg_free,lv_count,pv_count", "size_g", "free_g", "num_lvs", "num_pvs")
	volumes := report("lvs", "lv_name,lv_size,vg_name", "size_g", "vg")
	if h.call.Behaviour.Has(compat.VolumeGroupVolumes) {
		addVolumesToGroups(groups, volumes)
	}
	physicalVolumes := report("pvs", "pv_name,pv_size,pv_free,vg_name", "size_g", "free_g", "vg")
	return facts{"lvm": facts{"vgs": indexByName(groups), "lvs": indexByName(volumes), "pvs": indexByName(physicalVolumes)}}
}

// lvmRow is a row of vgs, lvs or pvs. The name of a logical volume is unique only within its group.
type lvmRow struct {
	name    string
	columns facts
}

func addVolumesToGroups(groups, volumes []lvmRow) {
	for _, group := range groups {
		members := facts{}
		for _, volume := range volumes {
			if volume.columns["vg"] == group.name {
				members[volume.name] = facts{"size_g": volume.columns["size_g"]}
			}
		}
		group.columns["lvs"] = members
	}
}

func indexByName(rows []lvmRow) facts {
	index := facts{}
	for _, row := range rows {
		index[row.name] = row.columns
	}
	return index
}
