package facts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type mountFactsArgs struct {
	Devices          []string `arg:"devices"`
	FileSystemTypes  []string `arg:"fstypes"`
	Sources          []string `arg:"sources"`
	MountBinary      any      `arg:"mount_binary,nullable" default:"mount"`
	Timeout          *float64 `arg:"timeout"`
	OnTimeout        string   `arg:"on_timeout" choices:"error,warn,ignore" default:"error"`
	IncludeAggregate *bool    `arg:"include_aggregate_mounts"`
}

// mountBinarySource is the entry of sources that stands for the output of mount_binary.
const mountBinarySource = "mount"

var (
	dynamicMountSources = []string{"/etc/mtab", "/proc/mounts"}
	staticMountSources  = []string{"/etc/fstab"}
)

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.mount_facts", Summary: "List the mounted and the configured file systems", ReadOnly: true, ReturnsFacts: true,
	}, func(ctx context.Context, c *module.Call, args *mountFactsArgs) (module.Result, error) {
		return mountQuery{args, newHost(c, ""), measureUsage}.gatherFacts(ctx)
	})
}

// mountQuery is one call of mount_facts.
type mountQuery struct {
	*mountFactsArgs
	host    *host
	measure func(path string) <-chan singleflight.Result
}

func (q mountQuery) gatherFacts(ctx context.Context) (module.Result, error) {
	if err := q.validateArguments(); err != nil {
		return nil, err
	}
	entries, err := q.readSources(ctx)
	if err != nil {
		return nil, err
	}
	if entries, err = q.filterEntries(entries); err != nil {
		return nil, err
	}
	mounts, err := q.describeEntries(ctx, entries)
	if err != nil {
		return nil, err
	}
	mountPoints := &value.Dict{}
	for i, entry := range entries {
		if !mountPoints.Has(entry.mountPoint) {
			mountPoints.Set(entry.mountPoint, value.Of(mounts[i]))
		}
	}
	if q.IncludeAggregate == nil {
		q.warnOfDuplicates(entries)
	}
	if q.IncludeAggregate == nil || !*q.IncludeAggregate {
		mounts = nil
	}
	return module.Result{"ansible_facts": facts{"mount_points": mountPoints, "aggregate_mounts": mounts}}, nil
}

func (q mountQuery) validateArguments() error {
	switch _, isString := q.MountBinary.(string); {
	case q.Timeout != nil && *q.Timeout <= 0:
		return fmt.Errorf("argument 'timeout' must be a positive number or null, not %s", value.Str(*q.Timeout))
	case q.MountBinary != nil && !isString:
		return fmt.Errorf("argument 'mount_binary' must be a string or null, not %s", value.Str(q.MountBinary))
	case slices.Contains(q.Sources, ""):
		return errors.New("sources contains an empty string")
	case q.MountBinary == nil && slices.Contains(q.Sources, mountBinarySource):
		return errors.New("sources contains 'mount', but mount_binary is null")
	}
	return nil
}

// expandSources replaces the aliases in sources by paths.
func (q mountQuery) expandSources() []string {
	all := slices.Concat(dynamicMountSources, staticMountSources)
	if len(q.Sources) == 0 {
		return all
	}
	aliases := map[string][]string{"all": all, "dynamic": dynamicMountSources, "static": staticMountSources}
	var sources []string
	for _, source := range q.Sources {
		if paths, isAlias := aliases[source]; isAlias {
			sources = append(sources, paths...)
		} else {
			sources = append(sources, source)
		}
	}
	return sources
}

// readSources reads each distinct source once. It falls back to mount_binary if no dynamic source has an entry.
func (q mountQuery) readSources(ctx context.Context) ([]mountEntry, error) {
	var entries []mountEntry
	visited := map[string]bool{}
	dynamicRequested, dynamicFound := false, false
	for _, source := range q.expandSources() {
		identity := source
		if source != mountBinarySource {
			identity = sys.Resolve(q.host.root + q.host.call.ExpandPath(source))
		}
		if visited[identity] {
			continue
		}
		visited[identity] = true
		sourceEntries, err := q.readSource(ctx, source, identity)
		if err != nil {
			return nil, err
		}
		entries = append(entries, sourceEntries...)
		if slices.Contains(dynamicMountSources, source) {
			dynamicRequested, dynamicFound = true, dynamicFound || len(sourceEntries) > 0
		}
	}
	if !dynamicRequested || dynamicFound || q.MountBinary == nil || visited[mountBinarySource] {
		return entries, nil
	}
	mounted, err := q.runMountBinary(ctx)
	return append(mounted, entries...), err
}

func (q mountQuery) readSource(ctx context.Context, source, path string) ([]mountEntry, error) {
	if source == mountBinarySource {
		return q.runMountBinary(ctx)
	}
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		q.host.call.Warnf("mount_facts: ignoring the source %s: %v", source, err)
	}
	return q.parseSource(source, string(data), parseFstabLine), nil
}

func (q mountQuery) parseSource(source, text string, parseLine func(string) (mountEntry, bool)) []mountEntry {
	entries, err := parseMountTable(source, text, parseLine)
	if err != nil {
		q.host.call.Warnf("mount_facts: ignoring the source %v", err)
	}
	return entries
}

func (q mountQuery) runMountBinary(ctx context.Context) ([]mountEntry, error) {
	program := value.Str(q.MountBinary)
	limited, cancel := q.applyTimeout(ctx)
	defer cancel()
	output, err := q.host.call.Tool(program).Output(limited)
	switch {
	case err == nil:
		return q.parseSource(mountBinarySource, output, parseMountOutputLine), nil
	case limited.Err() != nil:
		return nil, q.handleTimeout(ctx, fmt.Sprintf("Command '%s'", program))
	}
	return nil, fmt.Errorf("Failed to execute %s: %w", program, err)
}

func (q mountQuery) applyTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if q.Timeout == nil {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Duration(*q.Timeout*float64(time.Second)))
}

// handleTimeout applies on_timeout to an operation that was interrupted, unless ctx itself was cancelled.
func (q mountQuery) handleTimeout(ctx context.Context, operation string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	err := fmt.Errorf("%s timed out after %s seconds", operation, value.Str(*q.Timeout))
	switch q.OnTimeout {
	case "error":
		return err
	case "warn":
		q.host.call.Warnf("%v", err)
	}
	return nil
}

func (q mountQuery) filterEntries(entries []mountEntry) ([]mountEntry, error) {
	matchDevice, err := compileGlobs("devices", q.Devices)
	if err != nil {
		return nil, err
	}
	matchType, err := compileGlobs("fstypes", q.FileSystemTypes)
	if err != nil {
		return nil, err
	}
	isExcluded := func(entry mountEntry) bool { return !matchDevice(entry.device) || !matchType(entry.fileSystemType) }
	return slices.DeleteFunc(entries, isExcluded), nil
}

// compileGlobs returns a predicate that accepts what any of patterns matches, or everything if there are none.
func compileGlobs(argument string, patterns []string) (func(string) bool, error) {
	var globs []*pyregex.Regexp
	for _, pattern := range patterns {
		glob, err := pyregex.Glob(pattern)
		if err != nil {
			return nil, fmt.Errorf("%s: invalid pattern %q: %w", argument, pattern, err)
		}
		globs = append(globs, glob)
	}
	return func(text string) bool {
		return len(globs) == 0 || slices.ContainsFunc(globs, func(glob *pyregex.Regexp) bool {
			match, _ := glob.FullMatch(text) // a glob has no backtracking limit to exceed
			return match != nil
		})
	}, nil
}

// describeEntries measures all mount points concurrently, so timeout bounds each of them and the total.
func (q mountQuery) describeEntries(ctx context.Context, entries []mountEntry) ([]facts, error) {
	measurements := make([]<-chan singleflight.Result, len(entries))
	for i, entry := range entries {
		measurements[i] = q.measure(q.host.root + entry.mountPoint)
	}
	limited, cancel := q.applyTimeout(ctx)
	defer cancel()
	uuids := q.host.linksIn("/dev/disk/by-uuid")
	mounts := make([]facts, len(entries))
	for i, entry := range entries {
		mounts[i] = facts{
			"device": entry.device, "mount": entry.mountPoint, "fstype": entry.fileSystemType, "options": entry.options, "uuid": nil,
			"ansible_context": facts{"source": entry.source, "source_data": entry.line},
		}
		for j, counter := range entry.counters {
			mounts[i][[]string{"dump", "passno"}[j]] = counter
		}
		if uuid := q.host.findUUID(entry.device, uuids); uuid != "" {
			mounts[i]["uuid"] = uuid
		}
		if sizes, completed := awaitUsage(limited, measurements[i]); completed {
			maps.Copy(mounts[i], sizes)
		} else if err := q.handleTimeout(ctx, "Getting the size of mount "+entry.mountPoint); err != nil {
			return nil, err
		}
	}
	return mounts, nil
}

// findUUID returns the file system UUID of a mount's device, or "". uuids maps kernel device names to UUIDs.
func (h *host) findUUID(device string, uuids map[string][]string) string {
	if uuid, found := strings.CutPrefix(device, "UUID="); found {
		return uuid
	}
	if !strings.HasPrefix(device, "/dev/") {
		return ""
	}
	if names := uuids[cmp.Or(h.linkName(device), filepath.Base(device))]; names != nil {
		return names[0]
	}
	return ""
}

// warnOfDuplicates names the mount points that one source lists more than once, since mount_points holds only the first.
func (q mountQuery) warnOfDuplicates(entries []mountEntry) {
	type location struct{ source, mountPoint string }
	counts := map[location]int{}
	var duplicates []string
	for _, entry := range entries {
		key := location{entry.source, entry.mountPoint}
		if counts[key]++; counts[key] == 2 {
			duplicates = append(duplicates, fmt.Sprintf("%s in %s", entry.mountPoint, entry.source))
		}
	}
	if duplicates != nil {
		q.host.call.Warnf("mount_facts: ignoring repeat mounts of %s. Set include_aggregate_mounts to disable this warning.",
			strings.Join(duplicates, ", "))
	}
}
