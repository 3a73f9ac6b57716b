#!/bin/sh
# Prints the licences and notices of all that nozzle and its agent link, for the GOOS and GOARCH in the environment.
set -eu
export LC_ALL=C CGO_ENABLED=0

section() { printf '\n\n======== %s ========\n\n' "$1" && cat "$2"; }

packages=$(go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}}|{{.Dir}}|{{$.Dir}}{{end}}{{end}}' ./cmd/nozzle ./cmd/nozzle-agent)
# A package may hold code under a licence of its own, so each directory up to its module's root is looked at.
files=$(echo "$packages" | while IFS='|' read -r module root dir; do
  found=
  while [ ${#dir} -ge ${#root} ]; do
    for file in "$dir"/LICEN[CS]E* "$dir"/[Ll]icen[cs]e* "$dir"/COPYING* "$dir"/NOTICE* "$dir"/PATENTS; do
      case $file in *.go) continue ;; esac
      if [ -f "$file" ]; then found=yes && echo "$module${file#"$root"}|$file"; fi
    done
    dir=${dir%/*}
  done
  [ -n "$found" ] || { echo "notices.sh: $module has no licence file" >&2; exit 1; }
done)

echo "Nozzle includes the software below, under these licences."
goroot=$(go env GOROOT)
# Homebrew keeps Go's licence one level up, and Debian among its documents.
for licence in "$goroot/LICENSE" "$goroot/../LICENSE" /usr/share/doc/golang-*-src/copyright /usr/share/licenses/golang/LICENSE; do
  if [ -f "$licence" ]; then break; fi
done
section "The Go standard library, $(go env GOVERSION)" "$licence"
echo "$files" | sort -u | while IFS='|' read -r name file; do section "$name" "$file"; done
