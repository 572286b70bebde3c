package cri

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Find returns the socket of the node's runtime, as a path on the host whose
// root directory is at root.
func Find(root string) (socket string, err error) {
	// The system's containerd comes last: beside any of the others it is Docker's.
	sockets := []string{
		"/run/k3s/containerd/containerd.sock", // also RKE2's
		"/run/k0s/containerd.sock",
		"/var/snap/microk8s/common/run/containerd.sock",
		"/run/crio/crio.sock",
		"/run/containerd/containerd.sock",
	}
	for _, s := range sockets {
		if info, err := os.Stat(filepath.Join(root, s)); err == nil && info.Mode().Type() == fs.ModeSocket {
			return s, nil
		}
	}
	return "", fmt.Errorf("no container runtime socket at %s: start containerd or CRI-O, or set runtime.endpoint", strings.Join(sockets, ", "))
}
