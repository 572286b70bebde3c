# Used by "make packages", which sets ARCH, VERSION and SOURCE_DATE_EPOCH.
# Modes are explicit so that the builder's umask does not show in the packages.
name: lastout
arch: ${ARCH}
platform: linux
version: ${VERSION}
version_schema: none
section: admin
priority: optional
maintainer: lastout maintainers <maintainers@lastout.invalid>
description: |-
  Ordered stop of Kubernetes pods: apps first, sidecars last
  When a pod or its node goes down, lastout stops the app containers first and
  the sidecars after them, each with its own share of the grace period. It also
  keeps the OOM killer from picking a small sidecar before its app.

overrides:
  deb:
    depends: [systemd (>= 239)]
    recommends: [default-dbus-system-bus | dbus]
    scripts:
      postinstall: packaging/nfpm/deb/postinst
      preremove: packaging/nfpm/deb/prerm
      postremove: packaging/nfpm/deb/postrm
  rpm:
    depends: [systemd >= 239]
    scripts:
      postinstall: packaging/nfpm/rpm/post
      preremove: packaging/nfpm/rpm/preun
      postremove: packaging/nfpm/rpm/postun

rpm:
  buildhost: lastout.invalid
  group: System Environment/Daemons

# Last, because share.sh continues this list for the rpm.
contents:
  - src: bin/linux-${ARCH}/lastout
    dst: /usr/bin/lastout
    expand: true
    file_info: {mode: 0755}
  - {dst: /etc/lastout, type: dir, file_info: &dir {mode: 0755}}
  - {dst: /etc/lastout/config.d, type: dir, file_info: *dir}
  - {dst: /usr/share/lastout, type: dir, file_info: *dir}
  - {src: daemon/config/config.yaml, dst: /usr/share/lastout/config.yaml, file_info: &file {mode: 0644}}
  # rpm keeps an admin's file without asking. dpkg would stop at a prompt, so the deb has no
  # conffile, and its postinst copies the file above.
  - {src: daemon/config/config.yaml, dst: /etc/lastout/config.yaml, type: config|noreplace, file_info: *file, packager: rpm}

  - {src: packaging/systemd/lastout*, dst: /usr/lib/systemd/system/, file_info: *file}
  - {dst: /usr/lib/systemd/system/cri-containerd-.scope.d, type: dir, file_info: *dir}
  - src: packaging/systemd/cri-containerd-.scope.d/lastout.conf
    dst: /usr/lib/systemd/system/cri-containerd-.scope.d/lastout.conf
    file_info: *file
  - {dst: /usr/lib/systemd/system/crio-.scope.d, type: dir, file_info: *dir}
  - src: packaging/systemd/crio-.scope.d/lastout.conf
    dst: /usr/lib/systemd/system/crio-.scope.d/lastout.conf
    file_info: *file
  - {src: packaging/nfpm/lastout.preset, dst: /usr/lib/systemd/system-preset/80-lastout.preset, file_info: *file}

  - {src: bin/share/man/*.1.gz, dst: /usr/share/man/man1/, file_info: *file, packager: deb}
  - {src: bin/share/completion.bash, dst: /usr/share/bash-completion/completions/lastout, file_info: *file}
  - {src: bin/share/completion.fish, dst: /usr/share/fish/vendor_completions.d/lastout.fish, file_info: *file}
  - {src: bin/share/completion.zsh, dst: /usr/share/zsh/vendor-completions/_lastout, file_info: *file, packager: deb}
  - {src: bin/share/completion.zsh, dst: /usr/share/zsh/site-functions/_lastout, file_info: *file, packager: rpm}

  - {src: bin/share/changelog.gz, dst: /usr/share/doc/lastout/changelog.gz, file_info: *file, packager: deb}
  - {src: packaging/nfpm/deb/copyright, dst: /usr/share/doc/lastout/copyright, file_info: *file, packager: deb}
  - {src: packaging/nfpm/deb/lintian-overrides, dst: /usr/share/lintian/overrides/lastout, file_info: *file, packager: deb}
