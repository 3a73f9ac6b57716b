# Finds or installs the agent, as the user who will run it, and runs it. The controller sets m (the marker), build and
# args, drops the comments and joins the lines, so each line must end where a space may follow.
#
# It has to pass through any login shell, and through `sudo -i`: so no single quote, backslash or exclamation mark,
# and braces around every variable.

if [ -t 0 ]; then stty raw -echo -iexten; fi;
origin=${PWD};
uid=$(id -u);
platform=$(uname -sm);
agent=nozzle-agent-${build}-${platform##* };
new=new.${$};

# The program comes in pieces, each after a line with its size, and none before the last one has been taken.
receive() {
  while read -r piece more && head -c "${piece}" && [ -n "${more}" ]; do echo "${m}more" >&3; done;
};

# A service account's home is its data directory, which is no place for a new cache.
own=;
case ${HOME} in /home/*) own=${HOME}/.cache;; esac;
[ -d "${HOME}/.cache" ] && own=${HOME}/.cache;
[ -O "${HOME}" ] || own=;

for base in "${NOZZLE_AGENT_DIR}" /var/cache "${own}" /var/tmp /tmp /run "${XDG_RUNTIME_DIR}" /dev/shm; do
  [ -n "${base}" ] || continue;
  dir=${base}/nozzle-${uid};

  # The directory is checked from within, and used only by relative names, so renaming it or its parents swaps nothing.
  {
    { [ -d "${dir}" ] || mkdir -p -m 700 "${dir}"; } &&
    cd -P "${dir}" && [ "${PWD##*/}" = "nozzle-${uid}" ] && [ -O . ] && chmod 700 .;
  } 2>/dev/null || continue;

  if [ -h "${agent}" ]; then
    rm -f "${agent}";
  elif [ -O "${agent}" ] && [ -s "${agent}" ] && [ -x "${agent}" ]; then
    exec "./${agent}" ${args} "${origin}";
  fi;

  # An empty program shows whether the file system allows execution.
  if { rm -f "${new}" && true >"${new}" && chmod 700 "${new}" && "./${new}"; } 2>/dev/null; then
    unpack=cat;
    command -v gzip >/dev/null && unpack=gzip;
    echo "${m}need ${platform} ${unpack} ${$}";
    read -r unpack size;
    [ "${unpack}" = gzip ] && unpack="gzip -dc";
    # Over SFTP the file has come already. Otherwise the second cat drains what a full disk left unread.
    if { [ "${unpack}" = sftp ] || receive | { ${unpack:-false} >"${new}" || { cat >/dev/null; false; }; }; } 3>&1 &&
      [ $(wc -c <"${new}") = "${size}" ] && mv -f "${new}" "${agent}"; then
      find . -type f -mtime +7 -exec rm -f {} + 2>/dev/null;
      exec "./${agent}" ${args} "${origin}";
    fi;
  fi;
  rm -f "${new}";
  rmdir "${dir}" 2>/dev/null;
done;
echo "found no directory that user ${uid} can write to and run programs from; set NOZZLE_AGENT_DIR in its environment" >&2;
if [ -e /run/fapolicyd.pid ]; then echo "fapolicyd is running, and by default lets only root run the agent: use become" >&2; fi;
exit 1
