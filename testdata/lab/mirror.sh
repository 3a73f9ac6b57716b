# Builds and serves the files and container images that kubespray downloads, from Debian's and conda-forge's packages.

KUBERNETES_VERSIONS=(1.33.4 1.34.3)
MIRROR=$LAB/real/www
DEBIAN_ROOTS=$LAB/real/debs
# The root filesystem of the container image that is being built.
ROOTFS=$LAB/real/rootfs

# Does nothing if the mirror was built by the current version of this file.
build_mirror() {
  local version
  if cmp -s "$here/mirror.sh" "$MIRROR/built-by"; then return; fi
  [[ -f $LAB/ready ]] || "$here/lab" setup
  build_crictl
  extract_debian_packages bookworm nginx libnginx-mod-stream
  extract_debian_packages trixie etcd-server etcd-client containerd
  install_conda_packages real/tools coredns

  umask 022
  rm -rf "$MIRROR" "$ROOTFS"
  mkdir -p "$MIRROR"/{files,blobs}
  publish_runtime_files
  publish_addon_images
  for version in "${KUBERNETES_VERSIONS[@]}"; do publish_kubernetes "$version"; done
  list_checksums >"$MIRROR/checksums.yml"
  cp "$here/mirror.sh" "$MIRROR/built-by"
}

extract_debian_packages() { # RELEASE PACKAGE...
  local release=$1 directory=$LAB/real/apt-$1 package
  shift
  [[ ! -d $DEBIAN_ROOTS/$release ]] || return 0
  mkdir -p "$directory/lists/partial" "$DEBIAN_ROOTS"
  echo "deb $(debian_mirror) $release main" >"$directory/sources.list"
  local apt=(apt-get -qq -o APT::Sandbox::User=root -o "Dir::Etc::SourceList=$directory/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$directory/lists" -o "Dir::Cache=$directory" -o Dir::State::status=/dev/null)
  "${apt[@]}" update
  (cd "$directory" && "${apt[@]}" download "$@")
  for package in "$directory"/*.deb; do dpkg-deb -x "$package" "$directory/root"; done
  mv "$directory/root" "$DEBIAN_ROOTS/$release"
  rm -r "$directory"
}

publish_archive() { # NAME DIRECTORY TAR_ARGUMENT...
  tar -C "$2" -c "${@:3}" | gzip -1 >"$MIRROR/files/$1"
}

publish_runtime_files() {
  local programs=$DEBIAN_ROOTS/trixie/usr
  publish_archive etcd "$programs/bin" --transform 's,^,etcd-v3.5.16-linux-amd64/,' etcd etcdctl etcdutl
  publish_archive containerd "$programs" bin/{containerd,containerd-shim-runc-v2,ctr}
  # nerdctl is installed but never used: crictl pulls the images.
  publish_archive nerdctl "$LAB/image/usr/bin" --transform s,echo,nerdctl, echo
  publish_archive crictl "$LAB/bin" crictl
  publish_archive cni "$LAB/image/usr/lib/cni" ./bridge ./host-local ./loopback ./portmap
  # cgroups are read-only inside a host, so this wrapper runs runc rootless. It calls a copy, since kubespray removes Debian's runc.
  # `ps` and `kill --all` require cgroups, and a restarted containerd deletes every container for which `ps` fails.
  cat >"$MIRROR/files/runc" <<'SH'
#!/bin/bash
if [[ $* == *" ps --format json "* ]]; then
  state=$(/srv/runc "$1" "$2" state "${@: -1}") || exit
  [[ $state =~ \"pid\":\ ([1-9][0-9]*) ]]
  echo "[${BASH_REMATCH[1]}]"
  exit
fi
for argument; do shift; [[ $argument == --all ]] || set -- "$@" "$argument"; done
exec /srv/runc --rootless=true "$@"
SH
}

publish_addon_images() {
  local tag
  for tag in 3.10 3.10.1; do
    # `kubeadm upgrade` checks the cluster's health by running /pause -v, which must exit.
    printf '#!/bin/sh\n[ $# = 0 ] || exit 0\ntrap exit TERM INT; busybox sleep 999999 & wait\n' | install -D /dev/stdin "$ROOTFS/pause"
    publish_image pause $tag '{"Entrypoint": ["/pause"], "Env": ["PATH=/bin"]}'
  done
  for tag in v1.12.0 v1.12.1; do
    publish_program_image coredns/coredns $tag "$LAB/real/tools/bin/coredns" '{"Entrypoint": ["/usr/local/bin/coredns"]}'
  done
  install -D -t "$ROOTFS/usr/local/bin" "$DEBIAN_ROOTS"/trixie/usr/bin/etcd{ctl,utl}
  publish_program_image coreos/etcd v3.5.16 "$DEBIAN_ROOTS/trixie/usr/bin/etcd"
  install -D "$DEBIAN_ROOTS/bookworm/usr/lib/nginx/modules/ngx_stream_module.so" "$ROOTFS/stream.so"
  mkdir -p "$ROOTFS"/var/{lib,log}/nginx "$ROOTFS/run"
  publish_program_image library/nginx 1.28.0-alpine "$DEBIAN_ROOTS/bookworm/usr/sbin/nginx" \
    '{"Cmd": ["/usr/local/bin/nginx", "-g", "load_module /stream.so; daemon off;"], "StopSignal": "SIGQUIT"}'
}

publish_kubernetes() { # VERSION
  local version=$1 programs=$LAB/real/k8s-$1/bin program libraries=usr/lib/x86_64-linux-gnu
  install_conda_packages "real/k8s-$version" kubernetes-{server,node,client}="$version"
  for program in kube{adm,ctl,let}; do install -m 644 "$programs/$program" "$MIRROR/files/$program-$version"; done
  for program in kube-{apiserver,controller-manager,scheduler}; do publish_program_image "$program" "v$version" "$programs/$program"; done

  # kube-proxy runs iptables, nft and conntrack.
  mkdir -p "$ROOTFS"/{usr/sbin,$libraries}
  cp -a "$LAB/image/$libraries/xtables" "$ROOTFS/$libraries/"
  cp "$LAB"/image/usr/sbin/{xtables-nft-multi,nft,conntrack} "$ROOTFS/usr/sbin/"
  for program in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$ROOTFS/usr/sbin/$program"; done
  LD_LIBRARY_PATH=$LAB/image/$libraries ldd "$ROOTFS"/usr/sbin/{xtables-nft-multi,nft,conntrack} "$ROOTFS/$libraries"/xtables/*.so |
    grep -oE "$LAB/image/[^ ]+" | sort -u | xargs cp -L -t "$ROOTFS/$libraries/"
  publish_program_image kube-proxy "v$version" "$programs/kube-proxy"
}

# Adds PROGRAM and its shared libraries to $ROOTFS, and publishes it. A library comes from the hosts' image if that has it.
publish_program_image() { # NAME TAG PROGRAM [CONFIG_JSON]
  local library default_config='{"Env": ["PATH=/usr/local/bin:/usr/sbin:/bin"]}'
  install -D -t "$ROOTFS/usr/local/bin" "$3"
  for library in /lib64/ld-linux-x86-64.so.2 /lib/x86_64-linux-gnu/libc.so.6 $(ldd "$3" 2>/dev/null | grep -oP '\s\K/(usr/)?lib\S+'); do
    if [[ -e $LAB/image$library ]]; then install -D "$LAB/image$library" "$ROOTFS$library"; else install -D "$library" "$ROOTFS$library"; fi
  done
  publish_image "$1" "$2" "${4:-$default_config}"
}

# Publishes $ROOTFS, with busybox, as an image of one layer, and deletes it. A pull-only OCI registry is a tree of static files.
publish_image() { # NAME TAG CONFIG_JSON
  local repository=$MIRROR/v2/$1 manifest=$MIRROR/v2/$1/manifests/$2 layer=$MIRROR/layer config=$MIRROR/config
  mkdir -p "$repository/manifests" "$ROOTFS"/{bin,etc,tmp}
  ln -sfn "$MIRROR/blobs" "$repository/blobs"
  cp "$LAB/image/bin/busybox" "$ROOTFS/bin/"
  ln -s busybox "$ROOTFS/bin/sh"
  cp "$LAB"/image/etc/{passwd,group} "$ROOTFS/etc/"
  tar -C "$ROOTFS" --owner=0 --group=0 -cf "$layer" .
  printf '{"architecture": "amd64", "os": "linux", "config": %s, "rootfs": {"type": "layers", "diff_ids": ["%s"]}}' \
    "$3" "$(compute_digest "$layer")" >"$config"
  printf '{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "config": %s, "layers": [%s]}' \
    "$(store_blob "$config" config.v1+json)" "$(store_blob "$layer" layer.v1.tar)" >"$manifest"
  cp "$manifest" "$repository/manifests/$(compute_digest "$manifest")"
  rm -r "$ROOTFS"
}

compute_digest() { echo "sha256:$(sha256sum <"$1" | cut -c-64)"; }

# Moves FILE into the registry's blob store, and prints its OCI descriptor.
store_blob() { # FILE MEDIA_TYPE
  local digest
  digest=$(compute_digest "$1")
  printf '{"mediaType": "application/vnd.oci.image.%s", "digest": "%s", "size": %d}' "$2" "$digest" "$(stat -c %s "$1")"
  mv "$1" "$MIRROR/blobs/$digest"
}

list_checksums() {
  local file
  echo 'mirror_checksums:'
  for file in "$MIRROR"/files/*; do echo "  ${file##*/}: $(compute_digest "$file")"; done
}

# nginx runs in the lab's network namespace, so `lab down` stops it.
serve_mirror() {
  local prefix=$LAB/real/nginx
  cat >"$prefix.conf" <<CONF
user root; pid $prefix.pid; error_log $prefix.log; events {}
http {
  access_log off; sendfile on; default_type application/octet-stream;
  $(printf "%s_temp_path $prefix.tmp; " client_body proxy fastcgi uwsgi scgi)
  server {
    listen 10.77.0.1:5000; root $MIRROR;
    location = /v2/ { return 200; }
    location ~ /manifests/ { types {} default_type application/vnd.oci.image.manifest.v1+json; }
  }
}
CONF
  "$here/lab" run setsid "$DEBIAN_ROOTS/bookworm/usr/sbin/nginx" -e "$prefix.log" -c "$prefix.conf" </dev/null
}
