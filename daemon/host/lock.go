package host

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrClaimed means that another daemon acts on this node.
var ErrClaimed = errors.New("another lastout daemon acts on this node")

// Claim makes this process the one daemon that acts on the node, until it calls
// release or exits. owner describes it to a daemon that comes later, whose error
// wraps ErrClaimed. Keep release: if it is garbage collected, the claim ends.
func Claim(runDir, owner string) (release func(), err error) {
	if err := os.MkdirAll(runDir, 0o700); err != nil {
		return nil, fmt.Errorf("claim the node: %w", err)
	}
	// The file is never removed: two daemons could then lock different files.
	f, err := os.OpenFile(filepath.Join(runDir, "daemon.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("claim the node: %w", err)
	}
	release = func() { _ = f.Close() }
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		defer release()
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("claim the node: lock %s: %w", f.Name(), err)
		}
		other, _ := io.ReadAll(io.LimitReader(f, 256)) // the error stands without the name
		return nil, fmt.Errorf("%w: %q holds %s; remove one of the two", ErrClaimed, other, f.Name())
	}
	// A full /run must not keep the daemon from acting.
	if f.Truncate(0) == nil {
		_, _ = f.WriteString(owner)
	}
	return release, nil
}
