package host

import (
	"context"

	"golang.org/x/sys/unix"
)

// Sync writes all filesystems' data to disk. It returns when ctx ends even if
// the sync hangs, as it does on a network filesystem whose server is gone.
func (h *Host) Sync(ctx context.Context) {
	if !finishes(ctx, unix.Sync) {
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
