# hack/release sets the variables.
name: srcp
arch: ${ARCH}
version: ${VERSION}
section: net
maintainer: The SRCP project
homepage: https://github.com/srcp/srcp
description: |-
  reliable, ordered messages for Ethernet clusters
  srcpcat pipes data between hosts, srcpd gives unprivileged programs the AF_XDP
  fast path, srcprun starts parallel programs, srcpfarm shares out a loop,
  and srcpstat lists the sessions of running programs.
depends: ["systemd | systemd-standalone-sysusers | systemd-sysusers"]
contents:
  - { src: "${TREE}/bin/", dst: /usr/bin/, expand: true }
  - { src: "${TREE}/man/", dst: /usr/share/man/man1/, expand: true }
  - { src: README.md, dst: /usr/share/doc/srcp/README.md }
  - { src: docs, dst: /usr/share/doc/srcp/docs, type: tree }
  - { src: hack/srcp.lua, dst: /usr/share/srcp/srcp.lua }
  - { src: hack/srcpd.service, dst: /lib/systemd/system/srcpd.service }
  - { src: hack/srcpd.sysusers, dst: /usr/lib/sysusers.d/srcpd.conf }
  - { src: hack/package/srcpd.default, dst: /etc/default/srcpd, type: config|noreplace }
scripts:
  postinstall: hack/package/postinst
  preremove: hack/package/prerm
  postremove: hack/package/postrm
