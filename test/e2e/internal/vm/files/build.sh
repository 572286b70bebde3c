#!/usr/bin/env bash
# build.sh TOOLS: turns the files in the current directory into a node's disk and kernel, without the network.
set -euo pipefail
tools=$1

cp -a "$tools/debian" disk
cp -r root/. disk/
install -D -m 600 key.pub disk/root/.ssh/authorized_keys
install -D -t disk/opt/containerd2 "$tools"/containerd/*
install "$tools/k8s/bin/kubelet" disk/usr/bin/
mkdir -p disk/etc/kubernetes/manifests disk/var/log/journal
: >disk/etc/resolv.conf
echo 6c6173746f75742d6532652d6e6f6465 >disk/etc/machine-id
chroot disk systemctl -q enable e2e-net e2e-record e2e-stopping
chroot disk systemctl -q disable containerd
chroot disk systemctl -q mask {apt-daily,apt-daily-upgrade,fstrim,e2scrub_all,dpkg-db-backup}.timer \
  {e2scrub_reap,getty-static,getty@tty1,serial-getty@ttyS0}.service
cp disk/boot/vmlinuz-* kernel

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=e2e \
  -addext subjectAltName=IP:127.0.0.1,IP:10.0.2.2,IP:10.96.0.1 -keyout api.key -out api.crt
printf '%s\n' admin-token,admin,1,system:masters node-token,system:node:node1,2,system:nodes >tokens
kubeconfig() { # SERVER TOKEN
  cat <<YAML
apiVersion: v1
kind: Config
current-context: e2e
clusters: [{name: e2e, cluster: {server: "https://$1:6443", certificate-authority-data: $(base64 -w0 api.crt)}}]
users: [{name: e2e, user: {token: $2}}]
contexts: [{name: e2e, context: {cluster: e2e, user: e2e}}]
YAML
}
kubeconfig 127.0.0.1 admin-token >admin.conf
kubeconfig 10.0.2.2 node-token >disk/etc/kubernetes/kubelet.conf

mkdir -p image/layer/bin
gcc -O2 -Wall -static -pthread -o image/layer/probe probe.c
cp disk/bin/busybox image/layer/bin/
for applet in $(disk/bin/busybox --list); do [[ -e image/layer/bin/$applet ]] || ln -s busybox "image/layer/bin/$applet"; done
# critest looks for a process by name with pgrep, which Debian's busybox lacks.
printf '#!/bin/sh\nexec pidof "$@"\n' | install /dev/stdin image/layer/bin/pgrep
tar -C image/layer -cf image/layer.tar .
add_image() { # NAME:TAG ENTRYPOINT [STOPSIGNAL]
  printf '{"architecture":"amd64","os":"linux","config":{"Entrypoint":%s,"StopSignal":"%s","Env":["PATH=/bin","IMAGE=%s"]},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$2" "${3:-}" "$1" "$(sha256sum image/layer.tar | cut -d' ' -f1)" >"image/${1/:/-}.json"
  printf '{"Config":"%s.json","RepoTags":["e2e.test/%s"],"Layers":["layer.tar"]}' "${1/:/-}" "$1"
}
echo "[$(add_image probe:1 '["/probe"]'),$(add_image probe:2 '["/probe"]'),$(add_image probe:sigint '["/probe"]' SIGINT),$(add_image busybox:1 null)]" \
  >image/manifest.json
(cd image && tar -cf ../disk/opt/probe.tar -- *.json layer.tar)

if [[ -d disk/etc/selinux/default ]]; then
  sed -i 's/^SELINUX=.*/SELINUX=enforcing/' disk/etc/selinux/config
  setfiles -m -r "$PWD/disk" disk/etc/selinux/default/contexts/files/file_contexts "$PWD/disk"
  chcon --reference=disk/usr/bin/containerd disk/opt/containerd2/*
fi
mke2fs -q -t ext4 -E lazy_itable_init=0 -d disk base.img 8G
rm -rf disk image root
