#!/bin/sh
# Lays out a nozzle, with the manual page and the completions that it prints, under a prefix such as /usr/local.
#   install.sh NOZZLE PREFIX
#   install.sh --remove PREFIX
set -eu
umask 022
nozzle=$1 prefix=$2
case $nozzle in /* | --remove) ;; *) nozzle=./$nozzle ;; esac

generate() {
  file=$prefix/share/$1
  shift
  if [ "$nozzle" = --remove ]; then
    rm -f "$file"
  else
    mkdir -p "${file%/*}"
    "$nozzle" "$@" >"$file"
  fi
}

if [ "$nozzle" = --remove ]; then
  rm -f "$prefix/bin/nozzle"
elif ! { mkdir -p "$prefix/bin" && install -m 755 "$nozzle" "$prefix/bin/nozzle"; }; then
  echo "Run \`sudo make install\`, or install for yourself alone with \`make install PREFIX=\$HOME/.local\`." >&2
  exit 1
fi
generate man/man1/nozzle.1 man
generate bash-completion/completions/nozzle completion bash
generate zsh/site-functions/_nozzle completion zsh
generate fish/vendor_completions.d/nozzle.fish completion fish
