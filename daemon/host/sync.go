package host

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Sync writes all filesystems' data to disk. It returns when ctx ends even if
// the sync hangs, as it does on a network filesystem whose server is gone.
//
// systemd runs it where it can. No signal ends a thread that hangs in a sync, so this
// process could not exit, and the power-off would sit out each of its unit's timeouts.
func (h *Host) Sync(ctx context.Context) {
	unit := fmt.Sprintf("lastout-sync-%d.service", time.Now().UnixNano()) // an earlier one may still hang
	err := h.systemd.RunAside(ctx, unit, "Sync of the filesystems between lastout's waves", []string{"/usr/bin/env", "sync"})
	if err != nil && (ctx.Err() != nil || !finishes(ctx, unix.Sync)) {
		h.log.Warn("filesystems are still syncing; not waiting for them")
	}
}

// finishes reports whether work returned before ctx ended.
func finishes(ctx context.Context, work func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
