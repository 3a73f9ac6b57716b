package safety

import (
	"testing"

	"nozzle/runner/e2e/lab"
)

func TestRemovalNeverEntersAMount(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	// The bind mounts are of the tree's own file system, so a device number does not give them away.
	sh(t, `mkdir -p /srv/volume /srv/disk/sub; echo data | tee /srv/volume/canary /srv/key /srv/disk/sub/old
		mkdir -p /var/lib/kubelet/pods/{a/bound,'b c'/memory,plain}; cd /var/lib/kubelet/pods
		touch plain/file a/key; ln -s /srv/volume plain/link
		mount --bind /srv/volume a/bound; mount --bind /srv/key a/key
		mount -t tmpfs none 'b c/memory'; echo data >'b c/memory/canary'
		mkdir -p /var/lib/etcd; mount --bind /srv/disk /var/lib/etcd`)
	s := newSite(t).tasks("one", "\n- file: {path: '{{ tree }}', state: absent}")
	const pods = "/var/lib/kubelet/pods/"
	want(t, s.run("-b", "-e", "tree=/var/lib/kubelet"), statusFailed, pods+"a/bound", pods+"a/key", pods+"b c/memory")
	for _, canary := range []string{"/srv/volume/canary", "/srv/key", pods + "b c/memory/canary"} {
		wantFile(t, canary, "data\n")
	}
	sh(t, "test ! -e "+pods+"plain")

	want(t, s.run("-b", "-e", "tree=/var/lib/etcd"), statusFailed, "Device or resource busy")
	sh(t, `mountpoint /var/lib/etcd; test -z "$(ls -A /srv/disk)"`)
}

func TestEmptyVariablesCannotRemoveTheSystem(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	sh(t, "ln -s / /srv/root")
	const listing = "find / -xdev -maxdepth 3 -not -path '/tmp/*' -not -path '/var/cache/*' -not -path '/var/log/*' | sort"
	s := newSite(t).tasks("one", "\n- ping:")
	want(t, s.run("-b"), 0)
	before := sh(t, listing)
	want(t, s.tasks("one", `
- file: {path: "{{ a }}/{{ b }}{{ item }}", state: absent}
  vars: {a: "", b: ""}
  loop: ["", /, ., etc, etc/, usr, var, home, root, srv/.., srv/root/etc, var/../usr//]
  register: removal
  ignore_errors: true
- assert: {that: "removal.results | reject('failed') | list == []"}`).run("-b"), 0, "failed: [one] (item=)")
	if sh(t, listing) != before {
		t.Error("files have gone")
	}
}

func TestFullDiskLeavesTheOldContent(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	sh(t, `mkdir /srv/full; mount -t tmpfs -o size=64k none /srv/full; cd /srv/full
		printf '[old]\n' >config; cat /dev/zero >filler || true`)
	s := newSite(t).tasks("one", `
- {copy: {content: new, dest: /srv/full/config}, register: a, ignore_errors: true}
- {copy: {src: /usr/bin/bash, dest: /srv/full/config, backup: true}, register: b, ignore_errors: true}
- {copy: {src: /usr/bin/bash, remote_src: true, dest: /srv/full/config, unsafe_writes: true}, register: c, ignore_errors: true}
- {template: {src: hosts, dest: /srv/full/config}, register: d, ignore_errors: true}
- {lineinfile: {line: new, path: /srv/full/config}, register: e, ignore_errors: true}
- {blockinfile: {block: new, path: /srv/full/config}, register: f, ignore_errors: true}
- {replace: {regexp: old, replace: new, path: /srv/full/config}, register: g, ignore_errors: true}
- {ini_file: {section: old, option: new, value: 1, path: /srv/full/config}, register: h, ignore_errors: true}
- {sysctl: {name: a.b, value: 1, reload: false, sysctl_file: /srv/full/config}, register: i, ignore_errors: true}
- assert: {that: [item is failed, "'no space left' in item.msg | lower"], quiet: true}
  loop: "{{ [a, b, c, d, e, f, g, h, i] }}"`)
	want(t, s.run("-b"), 0)
	wantFile(t, "/srv/full/config", "[old]\n")
	if left := sh(t, "ls -A /srv/full | xargs"); left != "config filler" {
		t.Errorf("the disk holds %s", left)
	}
}
