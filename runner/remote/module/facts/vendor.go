package facts

import (
	"cmp"
	"strings"

	"nozzle/runner/compat"
)

const osRelease = "/etc/os-release"

// applyVendor gives a distribution the name that playbooks know it by, and each vendor's idea of a version or release.
func (d *distribution) applyVendor(h *host, release map[string]string) {
	id, title := strings.ToLower(release["ID"]), release["NAME"]
	if d.applyBanner(h) {
		return
	}
	is := func(name, variety, file string) { d.name, d.variety, d.file = name, variety, file }
	switch {
	case id == "amzn":
		is("Amazon", "Amazon", osRelease)
		d.minor, d.release = cmp.Or(versionPart(d.version, 1), "NA"), "NA"
	case strings.HasPrefix(h.read("/etc/system-release"), "Amazon"):
		is("Amazon", "Amazon", "/etc/system-release")
		d.release = "NA"
	case h.exists("/etc/alpine-release"):
		is("Alpine", "Alpine", "/etc/alpine-release")
		d.version = h.read(d.file)
	case h.exists("/etc/arch-release"):
		is("Archlinux", "Archlinux", "/etc/arch-release")
	case strings.HasPrefix(title, "Arch Linux"):
		is("Archlinux", "Archlinux", osRelease)
	case strings.Contains(strings.ToLower(title+id+release["PRETTY_NAME"]+release["ID_LIKE"]), "suse") || strings.HasPrefix(id, "sle"):
		is(title, "SUSE", osRelease)
		d.applySUSE(h, id, release["VARIANT_ID"])
	case h.exists("/etc/SuSE-release"):
		is("SLES", "SUSE", "/etc/SuSE-release")
		old := pairs(h.read(d.file), "=")
		d.major, d.release, d.version = old["VERSION"], old["PATCHLEVEL"], old["VERSION"]+"."+old["PATCHLEVEL"]
	case id == "flatcar":
		is("Flatcar", "Flatcar", osRelease)
		d.release = "NA"
	case id == "clear-linux-os":
		is(title, "ClearLinux", "/usr/lib/os-release")
		d.release = id
	case d.applyDebian(h, release):
	case h.exists(osRelease) && title != "":
		is(title, "NA", osRelease)
	}
}

// applyBanner reads the one-line files of Red Hat's relatives and others. One that lacks the vendor's name has been
// kept by a derived distribution, which is then named by its first word.
func (d *distribution) applyBanner(h *host) bool {
	if strings.HasPrefix(h.read("/etc/centos-release"), "CentOS Stream") {
		d.name, d.variety, d.file, d.release = "CentOS", "CentOS", "/etc/centos-release", "Stream"
		return true
	}
	if strings.Contains(h.read("/etc/centos-release"), "TencentOS") {
		d.name, d.variety, d.file = "TencentOS", "CentOS", "/etc/centos-release"
		return true
	}
	for _, kind := range []struct{ file, vendor, name string }{
		{"/etc/altlinux-release", "ALT", "Altlinux"},
		{"/etc/oracle-release", "Oracle Linux", "OracleLinux"},
		{"/etc/slackware-version", "Slackware", "Slackware"},
		{"/etc/redhat-release", "Red Hat", "RedHat"},
		{"/etc/openwrt_release", "OpenWrt", "OpenWrt"},
		{"/etc/gentoo-release", "Gentoo", "Gentoo"},
		{"/etc/sourcemage-release", "Source Mage", "SMGL"},
	} {
		if banner := h.read(kind.file); banner != "" {
			d.name, d.variety, d.file = kind.name, kind.name, kind.file
			if !strings.Contains(banner, kind.vendor) {
				d.name = firstWord(banner)
			}
			return true
		}
	}
	return false
}

// applySUSE makes the service pack the release.
func (d *distribution) applySUSE(h *host, id, variant string) {
	switch pack := versionPart(d.version, 1); {
	case strings.HasPrefix(id, "opensuse"):
		d.release = pack
	case strings.HasPrefix(id, "sle"):
		d.release = cmp.Or(pack, "0")
	}
	isSAPVariant := strings.HasSuffix(variant, "-sap") && h.call.Behaviour.Has(compat.DistributionNames)
	if isSAPVariant || h.linkName("/etc/products.d/baseproduct") == "SLES_SAP.prod" {
		d.name = "SLES_SAP"
	}
}

func (d *distribution) applyDebian(h *host, release map[string]string) bool {
	name := map[string]string{
		"Debian": "Debian", "Raspbian": "Debian", "Ubuntu": "Ubuntu", "Steamos": "SteamOS", "Kali": "Kali", "Parrot": "Parrot",
		"Devuan": "Devuan", "Cumulus-linux": "Cumulus Linux", "Linuxmint": "Linux Mint", "Uos": "Uos", "Deepin": "Deepin", "Osmc": "OSMC",
	}[d.name]
	if name == "" {
		return false
	}
	d.name, d.variety, d.file = name, "Debian", osRelease
	switch name {
	case "Debian":
		d.minor = versionPart(h.read("/etc/debian_version"), 1)
	case "Linux Mint":
		if release["NAME"] == "LMDE" && h.call.Behaviour.Has(compat.DistributionNames) {
			d.name = "Linux Mint Debian Edition"
		}
	case "Devuan":
		if words := strings.Fields(release["PRETTY_NAME"]); d.release == "NA" && len(words) > 2 {
			d.release = words[2]
		}
	case "Cumulus Linux":
		d.release = release["VERSION"]
	case "OSMC":
		d.version, d.major = release["VERSION"], ""
	}
	return true
}
