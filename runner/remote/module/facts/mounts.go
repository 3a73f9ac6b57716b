package facts

import (
	"cmp"
	"context"
	"maps"
	"strings"

	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"
)

func init() {
	register(collector{subset: "hardware", names: "mounts", gather: func(ctx context.Context, h *host) facts {
		return facts{"mounts": h.mounts(ctx, measureUsage)}
	}})
}

// A statfs call to a dead server blocks a thread until the server is back, so later tasks wait on the same call.
var statfsCalls singleflight.Group

// measureUsage starts measuring the file system at path.
func measureUsage(path string) <-chan singleflight.Result {
	return statfsCalls.DoChan(path, func() (any, error) { return usage(path), nil })
}

// awaitUsage waits for a measurement until ctx ends. One that has already completed is returned even then.
func awaitUsage(ctx context.Context, measurement <-chan singleflight.Result) (sizes facts, completed bool) {
	select {
	case result := <-measurement:
		return result.Val.(facts), true
	case <-ctx.Done():
		if len(measurement) == 0 {
			return nil, false
		}
		return (<-measurement).Val.(facts), true
	}
}

// mounts lists the file systems that have a device or a server behind them. All are measured at once, and one that has
// not answered within gather_timeout has a note in place of its sizes.
func (h *host) mounts(ctx context.Context, measure func(path string) <-chan singleflight.Result) []facts {
	bound := map[string]bool{}
	for line := range strings.Lines(h.read("/proc/self/mountinfo")) {
		if fields := strings.Fields(line); len(fields) > 4 && fields[3] != "/" {
			bound[fields[4]] = true
		}
	}
	uuids := h.linksIn("/dev/disk/by-uuid")
	var mounts []facts
	places := map[string]int{}
	var measures []<-chan singleflight.Result
	for line := range strings.Lines(h.read("/proc/self/mounts")) {
		fields := strings.Fields(line)
		if len(fields) < 6 || fields[2] == "none" {
			continue
		}
		device, path, options := unescapeMountField(fields[0]), unescapeMountField(fields[1]), unescapeMountField(fields[3])
		if device[0] != '/' && device[0] != '\\' && !strings.Contains(device, ":/") {
			continue
		}
		if bound[fields[1]] {
			options += ",bind"
		}
		mount := facts{
			"mount": path, "device": device, "fstype": fields[2], "options": options,
			"dump": number(fields[4]), "passno": number(fields[5]), "uuid": cmp.Or(h.findUUID(device, uuids), "N/A"),
		}
		if place, covers := places[path]; covers { // only the last mount on a path can be seen
			mounts[place] = mount
			continue
		}
		places[path] = len(mounts)
		mounts, measures = append(mounts, mount), append(measures, measure(h.root+path))
	}
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	for i, mount := range mounts {
		sizes, completed := awaitUsage(ctx, measures[i])
		if !completed {
			mount["note"] = "the file system did not answer in time"
			h.warnf("mount %s did not answer in time, so its sizes are missing", mount["mount"])
		}
		maps.Copy(mount, sizes)
	}
	return mounts
}

func usage(path string) facts {
	var s unix.Statfs_t
	if unix.Statfs(path, &s) != nil {
		return nil
	}
	size := uint64(s.Bsize)
	return facts{
		"size_total": s.Blocks * size, "size_available": s.Bavail * size,
		"block_size": size, "block_total": s.Blocks, "block_available": s.Bavail, "block_used": s.Blocks - s.Bavail,
		"inode_total": s.Files, "inode_available": s.Ffree, "inode_used": s.Files - s.Ffree,
	}
}
