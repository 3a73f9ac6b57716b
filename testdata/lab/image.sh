# The host images. LAB_IMAGE selects one; IMAGE_DIRECTORY holds its root file system (image), its extras and its `ready` marker.

LAB_IMAGE=${LAB_IMAGE:-debian12}
case $LAB_IMAGE in
  debian12) DEBIAN_RELEASE=bookworm IMAGE_DIRECTORY=$LAB ;;
  debian13 | debian13-rust) DEBIAN_RELEASE=trixie IMAGE_DIRECTORY=$LAB/images/$LAB_IMAGE ;;
  *) die "unknown LAB_IMAGE $LAB_IMAGE: expected debian12, debian13 or debian13-rust" ;;
esac
IMAGE_ROOT=$IMAGE_DIRECTORY/image

IMAGE_PACKAGES=systemd,systemd-sysv,dbus,openssh-server,sudo,python3,python3-apt,python3-dbus,iproute2,iptables,nftables
IMAGE_PACKAGES+=,ipset,ipvsadm,conntrack,ebtables,socat,rsync,unzip,xfsprogs,e2fsprogs,curl,gnupg,apparmor,apt-transport-https
IMAGE_PACKAGES+=,bash-completion,iputils-ping,openssl,ca-certificates,containerd,runc
IMAGE_PACKAGES+=,containernetworking-plugins,etcd-server,etcd-client,procps,kmod,busybox-static
IMAGE_PACKAGES+=,less,lsb-release,cron,git,acl,locales,ifupdown

# Creates the selected image's root file system in a new directory.
bootstrap_image() { # NEW_ROOT
  case $LAB_IMAGE in
    debian12) bootstrap_debian "$1" "$IMAGE_PACKAGES,mergerfs,software-properties-common" ;;
    debian13) bootstrap_debian "$1" "$IMAGE_PACKAGES,libpam-systemd,login,tzdata" ;;
    debian13-rust)
      LAB_IMAGE=debian13 "$here/lab" setup
      cp -a "$LAB/images/debian13/image" "$1"
      install_rust_programs "$1"
      ;;
  esac
}

bootstrap_debian() { # NEW_ROOT PACKAGE[,PACKAGE...]
  mmdebstrap --quiet --variant=minbase --include="$2" "$DEBIAN_RELEASE" "$1" "$(debian_mirror)"
}

# Makes sudo-rs and uutils' coreutils the default, as on Ubuntu 26.04, which keeps GNU's cp, mv and rm and util-linux's su.
# They come from Debian 14, with the C library that they require: Debian 13's versions are a year older than Ubuntu's.
install_rust_programs() { # ROOT
  local root=$1 program name
  download_packages "$root/srv/rust" "$root" forky sudo-rs rust-coreutils libc-bin locales
  chroot "$root" sh -c 'DEBIAN_FRONTEND=noninteractive dpkg --force-unsafe-io --auto-deconfigure -i /srv/rust/*.deb' >/dev/null
  rm -r "$root/srv/rust"
  for program in "$root"/usr/lib/cargo/bin/{sudo,visudo,coreutils/*}; do
    name=${program##*/}
    case $name in
      cp | mv | rm | hostname | kill | more | uptime) ;; # the last four are not GNU coreutils' on Debian
      chroot | visudo) ln -sf "${program#"$root"}" "$root/usr/sbin/$name" ;;
      *) ln -sf "${program#"$root"}" "$root/usr/bin/$name" ;;
    esac
  done
}

# Downloads other package managers, shells and proxies, and what the image lacks of their dependencies, for a sandbox to install.
# They stay out of the image, where they would change what playbooks detect.
download_extras() {
  local extras=$IMAGE_DIRECTORY/extras
  [[ -d $extras ]] || cmd_packages "$extras" dnf zypper rpm createrepo-c python3-pip python3-venv
  [[ -d $extras/logins ]] || cmd_packages "$extras/logins" tcsh zsh fish opendoas
  [[ -d $extras/proxies ]] || cmd_packages "$extras/proxies" nginx libnginx-mod-stream haproxy
}
