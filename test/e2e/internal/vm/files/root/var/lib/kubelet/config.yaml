apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/kubernetes/manifests
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# Pods share about 750 MiB, which a test can exhaust quickly, and only the kernel acts when they do.
systemReserved: {memory: 2200Mi}
# A test causes an eviction by lowering the kernel's limit on threads. Disk pressure would cost the node its images.
evictionHard: {nodefs.available: 1%, pid.available: "3000"}
evictionSoft: {pid.available: "8000"}
evictionSoftGracePeriod: {pid.available: 1s}
evictionMaxPodGracePeriod: 60
evictionPressureTransitionPeriod: 1s
