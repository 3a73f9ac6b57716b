package facts

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"
)

func init() {
	register(collector{subset: "distribution", portable: true, gather: distributionFacts,
		names: "distribution distribution_version distribution_major_version distribution_minor_version distribution_release " +
			"distribution_file_path distribution_file_variety distribution_file_parsed os_family"})
	register(collector{subset: "lsb", names: "lsb", portable: true, gather: lsb})
}

type distribution struct {
	name, version, major, minor, release string
	// file is what identified it, and variety is Ansible's name for that kind of file.
	file, variety string
}

func distributionFacts(_ context.Context, h *host) facts {
	d := h.distribution()
	found := facts{
		"distribution": d.name, "distribution_version": cmp.Or(d.version, "NA"), "distribution_major_version": cmp.Or(d.major, "NA"),
		"distribution_release": d.release, "os_family": d.family(),
	}
	if d.minor != "" {
		found["distribution_minor_version"] = d.minor
	}
	if d.file != "" {
		found["distribution_file_path"], found["distribution_file_variety"], found["distribution_file_parsed"] = d.file, d.variety, true
	}
	return found
}

// families lists the members of each os_family. Any other distribution is a family of its own.
var families = [][2]string{
	{"RedHat", "RedHat,RHEL,Fedora,CentOS,Scientific,SLC,Ascendos,CloudLinux,PSBM,OracleLinux,OVS,OEL,Amazon,Amzn,Virtuozzo," +
		"XenServer,Alibaba,EulerOS,openEuler,AlmaLinux,Rocky,TencentOS,EuroLinux,Kylin Linux Advanced Server,MIRACLE"},
	{"Debian", "Debian,Ubuntu,Raspbian,Neon,KDE neon,Linux Mint,SteamOS,Devuan,Kali,Cumulus Linux,Pop!_OS,Parrot," +
		"Pardus GNU/Linux,Uos,Deepin,OSMC,Linux Mint Debian Edition,Univention Corporate Server"},
	{"Suse", "SuSE,SLES,SLED,openSUSE,openSUSE Tumbleweed,SLES_SAP,SUSE_LINUX,openSUSE Leap,ALP-Dolomite,SL-Micro,openSUSE MicroOS"},
	{"Archlinux", "Antergos,Manjaro"},
	{"Mandrake", "Mandriva"},
	{"Gentoo", "Funtoo"},
	{"Darwin", "MacOSX"},
	{"ClearLinux", "Clear Linux OS,Clear Linux Mix"},
}

func (d distribution) family() string {
	for _, family := range families {
		if slices.Contains(strings.Split(family[1], ","), d.name) {
			return family[0]
		}
	}
	return d.name
}

// identify takes version and release from the standard files, and then the name from the vendor's own.
func identify(h *host) distribution {
	if runtime.GOOS == "darwin" && h.root == "" {
		_, after, _ := strings.Cut(h.read("/System/Library/CoreServices/SystemVersion.plist"), "<key>ProductVersion</key>")
		version := between(after, "<string>", "</string>")
		return distribution{name: "MacOSX", version: version, major: versionPart(version, 0), release: uname().release}
	}
	release := pairs(cmp.Or(h.read("/etc/os-release"), h.read("/usr/lib/os-release")), "=")
	d := standardIdentity(h, release)
	d.applyVendor(h, release)
	return d
}

func standardIdentity(h *host, release map[string]string) distribution {
	lsb := pairs(h.read("/etc/lsb-release"), "=")
	// A banner reads like "CentOS Linux release 7.9.2009 (Core)".
	_, banner, _ := strings.Cut(cmp.Or(h.read("/etc/oracle-release"), h.read("/etc/redhat-release"), h.read("/etc/system-release")), " release ")
	id := strings.ToLower(cmp.Or(release["ID"], lsb["DISTRIB_ID"]))
	d := distribution{name: "OtherLinux", version: cmp.Or(release["VERSION_ID"], lsb["DISTRIB_RELEASE"], firstWord(banner))}
	if id != "" {
		d.name = strings.ToUpper(id[:1]) + id[1:]
	}
	// These two leave the point release out of os-release.
	if precise := h.read("/etc/debian_version"); id == "debian" && strings.Contains(precise, ".") {
		d.version = precise
	} else if minor := versionPart(firstWord(banner), 1); (id == "centos" || id == "virtuozzo") && minor != "" {
		d.version = versionPart(banner, 0) + "." + minor
	}
	d.major = versionPart(d.version, 0)
	var stated bool
	if d.release, stated = release["VERSION_CODENAME"]; !stated {
		d.release = cmp.Or(release["UBUNTU_CODENAME"], between(release["VERSION"], "(", ")"), lsb["DISTRIB_CODENAME"], between(banner, "(", ")"), "NA")
	}
	return d
}

func between(text, before, after string) string {
	_, rest, _ := strings.Cut(text, before)
	inside, _, _ := strings.Cut(rest, after)
	return inside
}

func versionPart(version string, index int) string {
	if parts := strings.Split(version, "."); index < len(parts) {
		return parts[index]
	}
	return ""
}

// lsb is what lsb_release says. Debian's present one only restates os-release, which saves running it.
func lsb(ctx context.Context, h *host) facts {
	file := pairs(h.read("/etc/lsb-release"), "=")
	id, release, description, codename := file["DISTRIB_ID"], file["DISTRIB_RELEASE"], file["DISTRIB_DESCRIPTION"], file["DISTRIB_CODENAME"]
	if id == "" && h.call.HasTool("lsb_release") {
		if os := pairs(h.read("/etc/os-release"), "="); os["ID"] == "debian" && number(os["VERSION_ID"]) >= 12 {
			id, release, description, codename = "Debian", os["VERSION_ID"], os["PRETTY_NAME"], os["VERSION_CODENAME"]
		} else {
			said := pairs(h.output(ctx, "lsb_release", "-a"), ":")
			id, release, description, codename = said["Distributor ID"], said["Release"], said["Description"], said["Codename"]
		}
	}
	found := facts{}
	for name, v := range map[string]string{"id": id, "release": release, "major_release": versionPart(release, 0), "description": description, "codename": codename} {
		if v != "" {
			found[name] = v
		}
	}
	return facts{"lsb": found}
}
