package node

import (
	"context"
	"fmt"

	"github.com/moby/sys/mountinfo"

	"github.com/lastout/lastout/daemon/host"
	"github.com/lastout/lastout/internal/decide"
)

// mounter is a host that can list its mounts and take them down.
type mounter interface {
	Mounts() ([]*mountinfo.Info, error)
	Unmount(ctx context.Context, path, kubeletUnit string) error
}

var _ mounter = (*host.Host)(nil)

// mounts returns the host's mount table, or nothing if that cannot be read.
func (e *Executor) mounts() []decide.Mount {
	h, ok := e.Host.(mounter)
	if !ok {
		return nil
	}
	table, err := h.Mounts()
	if err != nil {
		e.Log.Warn("node shutdown: cannot read the host's mounts, so volumes stay mounted", "error", err)
	}
	mounts := make([]decide.Mount, len(table))
	for i, m := range table {
		mounts[i] = decide.Mount{
			Path: m.Mountpoint, Type: m.FSType, Device: fmt.Sprint(m.Major, ":", m.Minor), Root: m.Root,
			// btrfs has no device number of its own.
			Block: m.Major != 0 || m.FSType == "btrfs",
		}
	}
	return mounts
}
