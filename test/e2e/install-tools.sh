#!/usr/bin/env bash
# Fetches everything the virtual-machine tests need from the network: host tools, Kubernetes, containerd and a
# Debian root file system. Run it as root on Debian 12 with Go and micromamba. What is already there is left alone.
# With LASTOUT_E2E_FULL=1 it also builds critest, which only the long tests use.
# The unit tests need promtool and helm: put the directory named in the last line of output on PATH.
set -euo pipefail

tools=${LASTOUT_E2E_CACHE:-/var/tmp/lastout-e2e}/tools
host_packages=(qemu-system-x86 qemu-utils mmdebstrap e2fsprogs iproute2 gcc libc6-dev openssl)
conda_packages=(kubernetes-node=1.34 kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm etcd)
containerd_version=v2.4.2
critest_version=v1.34.0
node_packages=systemd,systemd-sysv,dbus,udev,linux-image-cloud-amd64,openssh-server,containerd,runc
node_packages+=,containernetworking-plugins,iptables,iproute2,procps,curl,busybox-static,kmod,jq,ca-certificates,mount,rpm

# provide NAME VERSION COMMAND...: runs the command unless $tools/NAME was completed for this version.
provide() {
  local name=$1 version=$2
  [[ $(cat "$tools/$name.version" 2>/dev/null) != "$version" ]] || return 0
  echo "installing $name"
  rm -rf "${tools:?}/$name" "$tools/$name.version"
  "${@:3}"
  echo "$version" >"$tools/$name.version"
}

missing=()
for package in "${host_packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

mkdir -p "$tools"
provide k8s "${conda_packages[*]}" micromamba create -y -q -p "$tools/k8s" -c conda-forge "${conda_packages[@]}"
provide containerd "$containerd_version" env CGO_ENABLED=0 GOBIN="$tools/containerd" go install -tags no_btrfs \
  github.com/containerd/containerd/v2/cmd/{containerd,containerd-shim-runc-v2}@"$containerd_version"

# The node uses this machine's Debian mirror where there is one.
sources=()
[[ ! -f /etc/apt/sources.list.d/debian.sources ]] || sources=(/etc/apt/sources.list.d/debian.sources)
provide debian "bookworm $node_packages" mmdebstrap --quiet --variant=apt --include="$node_packages" \
  --aptopt='Acquire::Check-Valid-Until "false"' --aptopt='Acquire::Check-Date "false"' \
  bookworm "$tools/debian" "${sources[@]}"

# critest is a test binary, which go install cannot build.
build_critest() {
  local module=sigs.k8s.io/cri-tools@$critest_version
  go -C / mod download "$module"
  CGO_ENABLED=0 go -C "$(go env GOMODCACHE)/$module" test -c -vet=off -ldflags '-s -w' -o "$tools/critest" ./cmd/critest
}
[[ ${LASTOUT_E2E_FULL:-} != 1 ]] || provide critest "$critest_version" build_critest

# Unpacked, because installing the package would start a service.
unpack_prometheus() (
  mkdir "$tools/prometheus"
  cd "$tools/prometheus"
  apt-cache show prometheus &>/dev/null || apt-get update -qq
  apt-get download -qq prometheus
  dpkg-deb -x prometheus_*.deb .
  rm prometheus_*.deb
)
provide prometheus bookworm unpack_prometheus

mkdir -p "$tools/bin"
ln -sf ../prometheus/usr/bin/promtool ../k8s/bin/helm "$tools/bin/"
echo "promtool and helm are in $tools/bin"
