// Package host reads and changes the node outside Kubernetes: systemd's units,
// logind's settings, mounts, and the endpoint that the kubelet dials.
//
// Every path is taken relative to a root directory, so the same code runs on a
// host, in a pod that has the host's files mounted, and in a test's temporary
// directory.
package host
