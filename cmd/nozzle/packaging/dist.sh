#!/bin/sh
# Packs the programs that `make dist` has built as bin/OS/ARCH/nozzle: a tarball each, a .deb and an .rpm for Linux, and
# their checksums. NOZZLE is one that runs on this machine, and prints the manual page and the completions.
#   dist.sh NOZZLE OUT_DIR VERSION OS/ARCH...
set -eu
umask 022
here=$(cd "$(dirname "$0")" && pwd)
nozzle=$1 out=$2 described=$3
shift 3

# `git describe` becomes a semantic version: v1.2.0-3-gabc is 1.2.0+3.gabc, and with no tag, abc is 0.0.0+abc.
case $described in
  v[0-9]*.* | [0-9]*.*) VERSION=$(echo "${described#v}" | sed -E 's/-([0-9]+)-(g[0-9a-f]+)/+\1.\2/; s/(\+.*)-dirty$/\1.dirty/; s/-dirty$/+dirty/') ;;
  *) VERSION=0.0.0+$(echo "${described:-unknown}" | tr - .) ;;
esac
# Debian wants the field; whoever publishes packages sets it to a name and an address.
MAINTAINER=${MAINTAINER:-Nozzle}
export VERSION MAINTAINER

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
mkdir "$work/out"
for platform; do
  os=${platform%/*} arch=${platform#*/}
  name=nozzle_${VERSION}_${os}_$arch
  tree=$work/$name
  "$here/install.sh" "$nozzle" "$tree"
  install -m 755 "bin/$platform/nozzle" "$tree/bin/nozzle"
  gzip -9n "$tree/share/man/man1/nozzle.1"
  mkdir -p "$tree/share/doc/nozzle"
  install -m 644 LICENSE "$tree/share/doc/nozzle/"
  GOOS=$os GOARCH=$arch "$here/notices.sh" >"$tree/share/doc/nozzle/THIRD_PARTY_NOTICES"

  COPYFILE_DISABLE=1 tar -C "$work" --owner=0 --group=0 --numeric-owner -czf "$work/out/$name.tar.gz" "$name"
  if [ "$os" = linux ]; then
    for format in deb rpm; do
      TREE=$tree ARCH=$arch $NFPM package --config "$here/nfpm.yaml" --packager $format --target "$work/out" >/dev/null
    done
  fi
done

sum="shasum -a 256"
if command -v sha256sum >/dev/null; then sum=sha256sum; fi
(cd "$work/out" && $sum nozzle* >SHA256SUMS)
mkdir -p "$out"
mv "$work"/out/* "$out"
cat "$out/SHA256SUMS"
