name: mirrord
arch: ${ARCH}
version: ${VERSION}
section: net
maintainer: The mirrord project
license: Apache-2.0
description: Mirrors Kafka topics between clusters, once each, with exact offsets
contents:
  - {src: dist/stage/mirrord, dst: /usr/bin/mirrord}
  - {src: examples/mirrord.service, dst: /usr/lib/systemd/system/mirrord.service}
  - {src: examples/mirrord.yaml, dst: /etc/mirrord/mirrord.yaml, type: config|noreplace, file_info: {mode: 0640}}
  - {src: dist/stage/completions/mirrord.bash, dst: /usr/share/bash-completion/completions/mirrord}
  - {src: dist/stage/completions/mirrord.fish, dst: /usr/share/fish/vendor_completions.d/mirrord.fish}
  - {src: dist/stage/completions/mirrord.zsh, dst: /usr/share/zsh/vendor-completions/_mirrord, packager: deb}
  - {src: dist/stage/completions/mirrord.zsh, dst: /usr/share/zsh/site-functions/_mirrord, packager: rpm}
  - {src: examples/monitoring, dst: /usr/share/mirrord/monitoring, type: tree}
  - {src: docs, dst: /usr/share/doc/mirrord/docs, type: tree}
  - {src: README.md, dst: /usr/share/doc/mirrord/README.md}
  - {src: LICENSE, dst: /usr/share/doc/mirrord/copyright}
scripts:
  postinstall: packaging/postinstall.sh
  preremove: packaging/preremove.sh
