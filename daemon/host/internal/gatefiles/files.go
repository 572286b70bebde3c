// Package gatefiles defines the files that put the gate under the kubelet. All
// are lastout's own, so removing them is a complete undo.
package gatefiles

import (
	"bytes"
	_ "embed" // for the generator
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/lastout/lastout/daemon/host/internal/rootfs"
	"github.com/lastout/lastout/daemon/host/internal/unitfile"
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
var generator string

// There is no Wants=: in the bypass, each start of the kubelet would then swap
// the socket from under that very kubelet.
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

// File is the wanted state of one path: a text, a symbolic link, or, with
// neither, nothing.
type File struct {
	Path       string
	text, link string
}

// Enabled returns the state with the gate on, in an order that is safe to
// interrupt. socketUnit is the path of lastout-gate.socket.
func Enabled(runtimeSocket, socketUnit string) []File {
	var listen string
	if Socket(runtimeSocket) == crioSocket {
		listen = header + "\n[Socket]\nListenStream=\nListenStream=" + crioSocket + "\n"
	}
	return []File{
		{Path: Env, text: header + EnvKey + "=" + runtimeSocket + "\n"},
		{Path: gateDropIn, text: listen},
		{Path: bypassDropIn, text: listen},
		{Path: socketLink, link: socketUnit},
		{Path: KubeletDropIn, text: fmt.Sprintf(kubeletDropIn, kubeletEnv, Socket(runtimeSocket))},
		{Path: Generator, text: generator},
	}
}

// KubeletReleased returns the state in which the kubelet starts without the gate.
func KubeletReleased() []File {
	return []File{{Path: Generator}, {Path: KubeletDropIn}, {Path: kubeletEnv}}
}

// Disabled returns the rest of the state with the gate off.
func Disabled() []File {
	return []File{{Path: socketLink}, {Path: gateDropIn}, {Path: bypassDropIn}, {Path: SocketPull().Path}, {Path: Env}}
}

// SocketPull is a drop-in, needed for one restart only, that makes the daemon's
// start bring up the gate's socket.
func SocketPull() File {
	return File{Path: "/run/systemd/system/lastout.service.d/zz-gate.conf", text: "[Unit]\nWants=lastout-gate.socket\n"}
}

// Pending returns the files that are not yet as wanted.
func Pending(root rootfs.Root, files []File) []File {
	var pending []File
	for _, f := range files {
		if !f.current(root) {
			pending = append(pending, f)
		}
	}
	return pending
}

func (f File) current(root rootfs.Root) bool {
	p := f.location(root)
	info, err := os.Lstat(p)
	switch {
	case f.link != "":
		target, _ := os.Readlink(p)
		return root.Resolve(target) == root.Resolve(f.link)
	case f.text == "":
		return errors.Is(err, fs.ErrNotExist)
	}
	text, _ := os.ReadFile(p)
	return err == nil && info.Mode() == f.mode() && bytes.Equal(text, []byte(f.text))
}

// String says what Apply does.
func (f File) String() string {
	switch {
	case f.link != "":
		return "link " + f.Path
	case f.text == "":
		return "remove " + f.Path
	}
	return "write " + f.Path
}

// Apply brings the path to the wanted state, atomically.
func (f File) Apply(root rootfs.Root) error {
	p := f.location(root)
	dir := filepath.Dir(p)
	if f.link == "" && f.text == "" {
		if err := os.Remove(p); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if strings.HasSuffix(dir, ".d") {
			_ = os.Remove(dir) // fails, as it should, if others have drop-ins there
		}
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if f.link != "" {
		return renameio.Symlink(f.link, p)
	}
	return renameio.WriteFile(p, []byte(f.text), f.mode(), renameio.WithTempDir(dir), renameio.WithStaticPermissions(f.mode()))
}

// location resolves all of the path but its last element, which may be our link.
func (f File) location(root rootfs.Root) string {
	return filepath.Join(root.Path(path.Dir(f.Path)), path.Base(f.Path))
}

func (f File) mode() fs.FileMode {
	if f.Path == Generator {
		return 0o755
	}
	return 0o644
}
