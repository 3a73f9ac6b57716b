# Runs inside a sandbox, with ansible-playbook or Nozzle as $1. For each line of input, which is a playbook, it restores
# the initial state, runs the playbook, and prints one line: a base64-encoded, compressed tar archive of /srv/records.
#
# With STEPWISE set, each record is printed at once instead, as "RESULT STATE" in base64, and the playbook waits for a
# line of input. That line is empty, or a state whose files replace the host's.
set -euo pipefail
program=$1
units=(alpha beta broken static worker@1 extra)
# A task can change these paths, and each record holds them.
recorded=(srv/pool srv/units.log home opt/packages var/spool/cron var/mail etc/cron.d etc/systemd/system etc/packages
  etc/{passwd,group,shadow,gshadow,subuid,subgid})
restored=(/srv/pool /srv/units.log /home /opt/packages /var/spool/cron /var/mail /etc /var/lib/{dpkg,apt,dnf} /root /srv/venv)

create_files() {
  mkdir -p /srv/{pool/{dir/sub,shared,parts},play/files/tree/nested,play/templates} /opt/packages /etc/packages /var/lib/dnf
  cd /srv/pool
  printf 'one\ntwo\nthree\n' >a.txt
  printf '# settings\nport=22\nhost = old\n#debug=no\nport=23\n' >b.conf
  printf 'top = 1\n\n[main]\nkey = one\n; note\n#other = 2\n\n[extra]\nkey=two\nkey=three\n' >c.ini
  printf 'caf\xc3\xa9\n  indented\n\ntwo\n' >'with space.txt'
  printf 'inner\n' >dir/inner.txt
  printf 'hidden\n' >dir/.hidden
  printf 'first\n' >parts/10-first
  printf 'second' >parts/20-second
  printf 'private\n' >shared/private
  : >empty
  ln -s a.txt link
  ln -s dir dirlink
  ln -s nowhere dangling
  chmod 1777 shared
  chmod 2775 dir/sub
  chmod 600 shared/private
  chown alice: shared/private
  cd /srv/play
  printf 'one\ntwo\nthree\n' >files/same.txt
  printf '#!/bin/sh\necho script\n' >files/run.sh
  printf 'leaf\n' >files/tree/nested/leaf
  printf 'replaced\n' >files/tree/inner.txt
  printf '{%% for word in words %%}\nkey={{ word }}\n{%% endfor %%}\n' >templates/list.j2
  chmod 750 files/run.sh
  tar -czf files/tree.tar.gz --mtime=2020-01-01 --sort=name -C files/tree inner.txt nested
}

create_units() {
  local name
  for name in alpha beta static worker@; do
    printf '[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=oneshot\nRemainAfterExit=yes\n' >/lib/systemd/system/$name.service
    printf 'Exec%s=/bin/sh -c "echo %%n %s >>/srv/units.log"\n' Start start Stop stop Reload reload >>/lib/systemd/system/$name.service
  done
  printf '[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=oneshot\nExecStart=/bin/false\n' >/lib/systemd/system/broken.service
  for name in alpha beta broken worker@; do printf '[Install]\nWantedBy=multi-user.target\n' >>/lib/systemd/system/$name.service; done
  mv /lib/systemd/system/beta.service /etc/systemd/system
  : >/srv/units.log
}

build_deb() { # NAME VERSION [FIELD]
  local root=/tmp/deb/$1-$2 file=/srv/apt/$1_$2.deb
  mkdir -p "$root"/{DEBIAN,etc/packages,opt/packages}
  printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: test\n%bDescription: test\n' "$1" "$2" "${3:+$3\n}" >"$root/DEBIAN/control"
  echo "/etc/packages/$1" >"$root/DEBIAN/conffiles"
  echo "$2" | tee "$root/etc/packages/$1" >"$root/opt/packages/$1"
  SOURCE_DATE_EPOCH=1577836800 dpkg-deb -Znone -b "$root" "$file" >/dev/null
  cat "$root/DEBIAN/control" >>/srv/apt/Packages
  printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' "${file##*/}" "$(stat -c %s "$file")" "$(sha256sum "$file")" >>/srv/apt/Packages
}

build_rpm() { # NAME VERSION [TAG]
  printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: t\nLicense: MIT\nBuildArch: noarch\n%b\n%%description\nt\n%%files\n' "$1" "$2" "${3:-}" >/tmp/spec
  rpmbuild --quiet -bb --define '_rpmdir /srv/rpm' /tmp/spec
}

build_wheel() { # NAME VERSION
  local metadata=$1-$2.dist-info
  mkdir -p "/tmp/$metadata" /srv/wheels
  printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\n' "$1" "$2" >"/tmp/$metadata/METADATA"
  printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >"/tmp/$metadata/WHEEL"
  : >"/tmp/$metadata/RECORD"
  python3 -m zipfile -c "/srv/wheels/$1-$2-py3-none-any.whl" "/tmp/$metadata"
}

create_packages() {
  local file
  for file in /srv/extras/*.deb; do dpkg-deb --fsys-tarfile "$file" | tar -x --keep-directory-symlink -C /; done
  ldconfig
  build_deb nz-one 1.0 && build_deb nz-one 1.5 && build_deb nz-one 2.0
  build_deb nz-leaf 1.0 && build_deb nz-hint 1.0 && build_deb nz-rival 1.0 'Conflicts: nz-one'
  build_deb nz-two 1.0 'Depends: nz-leaf\nRecommends: nz-hint\nProvides: nz-virtual'
  apt-get -qq update
  build_rpm one 1.0 && build_rpm one 1.5 && build_rpm one 2.0 && build_rpm one-doc 1.0 && build_rpm leaf 1.0
  build_rpm two 1.0 'Requires: leaf\nProvides: virtual'
  createrepo_c --quiet /srv/rpm
  mkdir -p /etc/yum.repos.d
  printf '[test]\nname=test\nbaseurl=file:///srv/rpm\ngpgcheck=0\n' >/etc/yum.repos.d/test.repo
  rpm --initdb
  build_wheel one 1.0 && build_wheel one 2.0 && build_wheel two 1.0
  python3 -m venv --without-pip --system-site-packages /srv/venv
  printf '#!/srv/venv/bin/python3\nimport sys\nfrom pip._internal.cli.main import main\nsys.exit(main())\n' >/srv/venv/bin/pip
  chmod +x /srv/venv/bin/pip
  printf '[global]\nno-index = true\nfind-links = /srv/wheels\n' >/etc/pip.conf
}

# The playbook calls `record INDEX MODULE RESULT` after each task. Package databases are listed again only when they may have changed.
# Nozzle caches its agent in .cache of a become_user.
create_recorder() {
  cat >/usr/local/bin/record <<END
#!/bin/sh -e
cd /srv/records
echo "\$3" | base64 -d >\$1.json
case \$2 in
  apt | package | dpkg_selections)
    dpkg-query -Wf '\${Package} \${Version} \${Status}\n' | sed -n /^nz-/p >/opt/packages/dpkg.list
    grep -s -A2 '^Package: nz-' /var/lib/apt/extended_states | grep -B2 'Installed: 1' | grep ^Package | sort >/opt/packages/automatic.list ;;
  dnf) rpm -qa | sort >/opt/packages/rpm.list ;;
  pip) ls /srv/venv/lib/*/site-packages >/opt/packages/pip.list ;;
esac
tar -cf \$1.tar --sort=name --numeric-owner --xattrs --xattrs-include='*' --exclude=.cache -C / ${recorded[*]}
[ -n "${STEPWISE:-}" ] || exit 0
echo "\$3 \$(base64 -w0 \$1.tar)" >/proc/$$/fd/1
rm \$1.*
state=\$(head -n1 /proc/$$/fd/0)
[ -n "\$state" ] || exit 0
mkdir expected
echo "\$state" | base64 -d | tar -x --numeric-owner --xattrs --xattrs-include='*' -C expected
cd expected
rsync -aHAXc --numeric-ids --delete --relative --no-implied-dirs --exclude=.cache --exclude=/etc/systemd ${recorded[*]} /
rm -r ../expected
END
  chmod +x /usr/local/bin/record
}

restore_state() {
  systemctl stop "${units[@]}" 2>/dev/null || true # not every unit exists
  rsync -aHAXc --delete --relative "${restored[@]/#//srv/initial/.}" /
  rm -rf /srv/records
  mkdir /srv/records
  systemctl daemon-reload
  systemctl reset-failed
}

{
  groupadd -g 2000 staffers
  useradd -m -u 2001 -s /bin/bash -G staffers alice
  useradd -m -u 2002 bob
  echo "127.0.0.1 $(hostname)" >>/etc/hosts # sudo resolves the host name
  create_files
  create_units
  create_packages
  create_recorder
  (cd / && find srv/play "${recorded[@]}" -exec touch -h -d 2020-01-01 {} +)
  mkdir /srv/initial
  rsync -aHAX --relative "${restored[@]}" /srv/initial
} >&2 </dev/null

cd /srv/play
export LC_ALL=C.UTF-8 ANSIBLE_PIPELINING=1 ANSIBLE_REMOTE_TMP=/var/tmp ANSIBLE_MODULE_COMPRESSION=ZIP_STORED
while IFS= read -r playbook; do
  restore_state >&2 </dev/null
  echo "$playbook" >play.yml
  # A run that fails lacks records, and the comparison then shows its output.
  "$program" -i localhost, -c local -e ansible_python_interpreter=/usr/bin/python3 play.yml </dev/null &>/srv/records/output || true
  tar -cz -C /srv/records . | base64 -w0
  echo
done
