# One container with systemd as its init. A host is a folder that holds its root, its process id and its control groups.

die() { echo "lab: $*" >&2; exit 1; }

await() {
  local what=$1 deadline=$((SECONDS + 120))
  shift
  until ("$@") >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "timed out waiting for $what"
    sleep 0.2
  done
}

make_root() {
  mkdir -p "$1"/{upper,work,root}
  mount -t overlay overlay -o "lowerdir=$IMAGE_ROOT,upperdir=$1/upper,workdir=$1/work" "$1/root"
}

# Each host gets a control group of its own below the caller's, for its systemd to manage.
cgroup_dirs() {
  if [[ -d /sys/fs/cgroup/unified ]]; then
    echo "/sys/fs/cgroup/systemd$(sed -n 's/^[0-9]*:name=systemd://p' /proc/self/cgroup)/kubelab-$1"
    echo "/sys/fs/cgroup/unified$(sed -n 's/^0:://p' /proc/self/cgroup)/kubelab-$1"
  else
    echo "/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/kubelab-$1"
  fi
}

boot_host() { # DIR NAME NSPAWN_OPTION...
  local dir=$1 name=$2 shared binds=()
  shift 2
  for shared in ${LAB_BIND:-}; do binds+=("--bind-ro=$shared"); done
  cgroup_dirs "$name" >"$dir/cgroups"
  (
    while read -r group; do mkdir -p "$group" && echo $BASHPID >"$group/cgroup.procs"; done <"$dir/cgroups"
    echo $BASHPID >"$dir/pid"
    exec setsid systemd-nspawn --quiet --boot --register=no --keep-unit --console=passive --machine "$name" \
      --directory "$dir/root" --resolv-conf=off --timezone=off --link-journal=no --capability=CAP_NET_ADMIN \
      --system-call-filter='@keyring bpf' "${binds[@]}" "$@"
  ) </dev/null >"$dir/boot.log" 2>&1 &
  disown
}

enter_host() { # DIR COMMAND...
  local pid
  [[ -f $1/pid ]] || die "no host named ${1##*/}"
  pid=$(pgrep -P "$(cat "$1/pid")" -x systemd) || die "host ${1##*/} is not running"
  shift
  nsenter --target "$pid" --all env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin "${@:-bash}"
}

destroy_host() {
  local dir=$1 pid group
  pid=$(cat "$dir/pid" 2>/dev/null || true)
  if [[ -n $pid && $(cat "/proc/$pid/comm" 2>/dev/null) == systemd-nspawn ]]; then
    pkill -KILL -P "$pid" || true
    await "${dir##*/} to stop" bash -c "! grep -qs '^State:.[^Z]' /proc/$pid/status"
  fi
  while read -r group; do find "$group" -depth -type d -delete 2>/dev/null || true; done <"$dir/cgroups"
  if mountpoint -q "$dir/root"; then umount -R "$dir/root"; fi
  rm -rf --one-file-system "$dir"
}
