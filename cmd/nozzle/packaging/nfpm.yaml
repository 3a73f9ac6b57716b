# The .deb and the .rpm. dist.sh sets the variables.
name: nozzle
version: ${VERSION}
arch: ${ARCH}
maintainer: ${MAINTAINER}
license: Apache-2.0
section: admin
description: |-
  Runs Ansible playbooks, with no Python on either side
  Nozzle is one static program that takes ansible-playbook's arguments. It has
  built-in playbooks that reset and remove Kubernetes nodes.
rpm:
  buildhost: localhost
contents:
  - {expand: true, src: "${TREE}/bin/nozzle", dst: /usr/bin/nozzle}
  - {expand: true, src: "${TREE}/share/man/man1/nozzle.1.gz", dst: /usr/share/man/man1/nozzle.1.gz}
  - {expand: true, src: "${TREE}/share/bash-completion/completions/nozzle", dst: /usr/share/bash-completion/completions/nozzle}
  - {expand: true, src: "${TREE}/share/fish/vendor_completions.d/nozzle.fish", dst: /usr/share/fish/vendor_completions.d/nozzle.fish}

  - {packager: deb, expand: true, src: "${TREE}/share/zsh/site-functions/_nozzle", dst: /usr/share/zsh/vendor-completions/_nozzle}
  - {packager: deb, expand: true, src: "${TREE}/share/doc/nozzle/LICENSE", dst: /usr/share/doc/nozzle/copyright}
  - {packager: deb, expand: true, src: "${TREE}/share/doc/nozzle/THIRD_PARTY_NOTICES", dst: /usr/share/doc/nozzle/THIRD_PARTY_NOTICES}

  - {packager: rpm, expand: true, src: "${TREE}/share/zsh/site-functions/_nozzle", dst: /usr/share/zsh/site-functions/_nozzle}
  - {packager: rpm, type: dir, dst: /usr/share/licenses/nozzle}
  - {packager: rpm, type: license, expand: true, src: "${TREE}/share/doc/nozzle/LICENSE", dst: /usr/share/licenses/nozzle/LICENSE}
  - {packager: rpm, type: license, expand: true, src: "${TREE}/share/doc/nozzle/THIRD_PARTY_NOTICES", dst: /usr/share/licenses/nozzle/THIRD_PARTY_NOTICES}
