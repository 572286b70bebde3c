// Package gatefiles defines the files that put the gate under the kubelet. All
// are lastout's own, so removing them is a complete undo.
package gatefiles

import (
	_ "embed" // for the generator
	"fmt"
	"strings"

	"github.com/lastout/lastout/daemon/host/internal/unitfile"
	"github.com/lastout/lastout/internal/rootfs"
)

const (
	// Env names the runtime's socket. The gate is enabled while it exists.
	Env = "/etc/lastout/gate.env"
	// EnvKey is the variable in Env.
	EnvKey = "LASTOUT_RUNTIME_SOCKET"
	// KubeletDropIn gives ArgsWord its value at each start of the kubelet.
	KubeletDropIn = "/etc/systemd/system/kubelet.service.d/zz-lastout.conf"
	// Generator adds ArgsWord to the kubelet's command.
	Generator = "/etc/systemd/system-generators/lastout-kubelet"
	// ArgsWord is the last word of the kubelet's command while the gate is enabled.
	ArgsWord = "$LASTOUT_KUBELET_ARGS"

	kubeletEnv   = "/run/lastout/kubelet.env"
	socketLink   = "/etc/systemd/system/sockets.target.wants/lastout-gate.socket"
	gateDropIn   = "/etc/systemd/system/lastout-gate.socket.d/10-crio.conf"
	bypassDropIn = "/etc/systemd/system/lastout-bypass.socket.d/10-crio.conf"

	socket = "/run/lastout/gate.sock"
	// The kubelet recognises CRI-O by this suffix, and needs to for its stats.
	crioSuffix = "run/crio/crio.sock"
	crioSocket = "/run/lastout/" + crioSuffix

	header = "# Written by \"lastout gate enable\", removed by \"lastout gate disable\".\n"
)

//go:embed generator.sh
var generator []byte

// kubeletDropIn has no Wants=lastout-gate.socket. With it, starting the kubelet
// while the bypass is active would replace the socket that it is about to dial.
const kubeletDropIn = header + `
[Unit]
After=lastout-gate.socket lastout-bypass.socket

[Service]
# Read again for each command, so the kubelet sees what ExecStartPre= wrote.
# If neither socket is up, the kubelet dials its runtime directly. The second
# try covers the moment in which the bypass takes over.
EnvironmentFile=-%[1]s
ExecStartPre=-+/bin/sh -c 'rm -f %[1]s; for try in 1 2; do \
  if systemctl --quiet is-active lastout-gate.socket lastout-bypass.socket; then \
    echo LASTOUT_KUBELET_ARGS=--container-runtime-endpoint=unix://%[2]s >%[1]s; break; \
  fi; sleep 1; done'
`

// Socket returns the path of the gate in front of the given runtime.
func Socket(runtimeSocket string) string {
	if strings.HasSuffix(runtimeSocket, crioSuffix) {
		return crioSocket
	}
	return socket
}

// IsSocket reports whether p is one of the gate's paths.
func IsSocket(p string) bool {
	p = strings.TrimPrefix(p, "/var")
	return p == socket || p == crioSocket
}

// RuntimeSocket returns the socket named in Env, or "".
func RuntimeSocket(root rootfs.Root) string {
	text, _ := root.ReadFile(Env) // absent while the gate is disabled
	if p := unitfile.ParseEnv(string(text))[EnvKey]; !IsSocket(p) {
		return p
	}
	return ""
}

// Enabled returns the state with the gate on, in an order that is safe to
// interrupt. socketUnit is the path of lastout-gate.socket.
func Enabled(runtimeSocket, socketUnit string) []rootfs.File {
	var listen []byte
	if Socket(runtimeSocket) == crioSocket {
		listen = []byte(header + "\n[Socket]\nListenStream=\nListenStream=" + crioSocket + "\n")
	}
	return []rootfs.File{
		{Path: Env, Data: []byte(header + EnvKey + "=" + runtimeSocket + "\n")},
		{Path: gateDropIn, Data: listen},
		{Path: bypassDropIn, Data: listen},
		{Path: socketLink, Link: socketUnit},
		{Path: KubeletDropIn, Data: fmt.Appendf(nil, kubeletDropIn, kubeletEnv, Socket(runtimeSocket))},
		{Path: Generator, Data: generator, Mode: 0o755},
	}
}

// KubeletReleased returns the state in which the kubelet starts without the gate.
func KubeletReleased() []rootfs.File {
	return []rootfs.File{{Path: Generator}, {Path: KubeletDropIn}, {Path: kubeletEnv}}
}

// Disabled returns the rest of the state with the gate off.
func Disabled() []rootfs.File {
	return []rootfs.File{{Path: socketLink}, {Path: gateDropIn}, {Path: bypassDropIn}, {Path: SocketPull().Path}, {Path: Env}}
}

// SocketPull is a drop-in, needed for one restart only, that makes the daemon's
// start bring up the gate's socket.
func SocketPull() rootfs.File {
	return rootfs.File{Path: "/run/systemd/system/lastout.service.d/zz-gate.conf", Data: []byte("[Unit]\nWants=lastout-gate.socket\n")}
}
