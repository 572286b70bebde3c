#!/usr/bin/env bash
# Makes this node a cluster of its own. The control plane's images and certificate authority must be in place.
set -euo pipefail
cd /opt/kubeadm

# The kubelet gets its flags as under kubeadm's packages: through variables, in a drop-in that replaces its command.
install -D -m 644 /dev/stdin /usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf <<'UNIT'
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
UNIT
systemctl daemon-reload

# This etcd is older than the endpoints that kubeadm's probes ask.
mkdir -p patches
cat >patches/etcd.yaml <<'YAML'
spec:
  containers:
    - name: etcd
      livenessProbe: {httpGet: {path: /health}}
      readinessProbe: {httpGet: {path: /health}, periodSeconds: 10}
      startupProbe: {httpGet: {path: /health}}
YAML

cat - /var/lib/kubelet/config.yaml >config.yaml <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 10.0.2.15}
nodeRegistration:
  name: node1
  taints: []
  kubeletExtraArgs: [{name: housekeeping-interval, value: 30s}]
patches: {directory: /opt/kubeadm/patches}
skipPhases: [preflight, addon, show-join-command]
timeouts: {controlPlaneComponentHealthCheck: 8m}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short)
imageRepository: e2e.test
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: 10.96.0.0/16}
etcd: {local: {imageTag: 3.4.16}}
apiServer:
  certSANs: [127.0.0.1]
  extraArgs: [{name: token-auth-file, value: /etc/kubernetes/pki/tokens}]
controllerManager: {extraArgs: [{name: leader-elect, value: "false"}]}
scheduler: {extraArgs: [{name: leader-elect, value: "false"}]}
---
YAML

rm /etc/kubernetes/kubelet.conf /var/lib/kubelet/config.yaml
kubeadm init --config config.yaml
