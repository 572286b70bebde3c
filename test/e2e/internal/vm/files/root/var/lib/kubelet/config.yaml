apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/kubernetes/manifests
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# Pods share about 750 MiB, which a test can exhaust quickly, and only the kernel acts when they do.
systemReserved: {memory: 2200Mi}
evictionHard: {nodefs.available: 1%}
