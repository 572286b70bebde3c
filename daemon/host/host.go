package host

import (
	"log/slog"
	"path/filepath"
	"sync"
)

// Host is one node's files and its systemd. It is safe for concurrent use.
type Host struct {
	root    string
	log     *slog.Logger
	systemd systemd

	delayMu    sync.Mutex // guards logind's drop-in and logindTold
	logindTold bool       // logind was signalled after the drop-in last changed
}

// New returns the host whose files are under root: "/" on the host itself, or
// where they are mounted in a pod. It connects to nothing until it is used.
func New(root string, log *slog.Logger) *Host {
	if root == "" {
		root = "/"
	}
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	return &Host{root: root, log: log, systemd: busSystemd{root: root}}
}

// path turns a path as the host sees it into one that this process can open.
func (h *Host) path(p string) string {
	return filepath.Join(h.root, p)
}
