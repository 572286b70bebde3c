package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// This file is the fence of a kubelet that shares its unit with the runtime. Killing that kubelet
// would not do: RKE2 and k0s start another, and k3s takes containerd with it.
//
// A frozen kubelet never goes on, since it would not know that its pods' volumes were unmounted.
// It has a SIGTERM waiting, so that whatever thaws it also ends it.

const (
	freezePoll = 2 * time.Millisecond
	// pipeSize has room for containerd's lines about the exits of several hundred containers.
	pipeSize = 1 << 20
)

// Freeze is [Host.Fence] for a unit whose runtime has to stay up. It stops the kubelet's process alone, with SIGSTOP.
func (h *Host) Freeze(ctx context.Context, unit string, expiry time.Duration) error {
	kubelet, running := h.kubeletProcess(ctx)
	if !running {
		return h.Fence(ctx, unit, expiry) // the unit may be about to start one
	}
	if self, err := os.Readlink(h.path("/proc/self")); err == nil && self != strconv.Itoa(os.Getpid()) {
		return errors.New("the kubelet is in another pid namespace")
	}
	// A SIGCONT does no harm to a later owner of the pid. systemd would expand a shell variable, but leaves "$0" alone.
	const systemctl = `systemctl --no-block --job-mode=fail`
	script := fmt.Sprintf(`grep -qs '^State:.T' /proc/%[1]d/status && %[2]s restart -- "$0"; kill -CONT %[1]d; %[2]s start -- "$0"`, kubelet.pid, systemctl)
	defer h.setFenceTimer(ctx, unit, expiry, []string{"/bin/sh", "-c", script, unit})()

	if err := syscall.Kill(kubelet.pid, syscall.SIGSTOP); err != nil {
		return fmt.Errorf("freeze process %d: %w", kubelet.pid, err)
	}
	// Of two signals that wait together, SIGTERM would be taken first.
	for !h.frozen(kubelet.pid) {
		select {
		case <-time.After(freezePoll):
		case <-ctx.Done():
			return fmt.Errorf("process %d does not freeze: %w", kubelet.pid, ctx.Err())
		}
	}
	if err := h.freePeers(kubelet.pid); err != nil {
		h.log.Warn("the frozen kubelet's connections stay open, so its clients wait for their timeouts", "error", err)
	}
	return syscall.Kill(kubelet.pid, syscall.SIGTERM)
}

// EndFrozen has systemd stop the unit, and lets a frozen kubelet exit. It waits for neither, since
// in a shutdown that skips logind, that stop is queued behind lastout's own.
func (h *Host) EndFrozen(ctx context.Context, unit string) error {
	err := h.systemd.QueueStop(ctx, unit)
	if pid, frozen := h.frozenKubelet(ctx); frozen {
		// systemd thaws only the unit's main process, and may have done so by now.
		if thawErr := syscall.Kill(pid, syscall.SIGCONT); !errors.Is(thawErr, syscall.ESRCH) {
			err = errors.Join(err, thawErr)
		}
	}
	return err
}

// stopSharedUnit stops the unit if its kubelet is still frozen, so that a start brings a new one.
func (h *Host) stopSharedUnit(ctx context.Context, unit string) error {
	if _, frozen := h.frozenKubelet(ctx); !frozen {
		return nil
	}
	return errors.Join(h.EndFrozen(ctx, unit), h.stopUnit(ctx, unit))
}

func (h *Host) frozenKubelet(ctx context.Context) (pid int, frozen bool) {
	kubelet, running := h.kubeletProcess(ctx)
	return kubelet.pid, running && h.frozen(kubelet.pid)
}

func (h *Host) frozen(pid int) bool {
	p, err := h.process(pid)
	if err != nil {
		return false
	}
	stat, err := p.Stat()
	return err == nil && stat.State == "T"
}

func (h *Host) process(pid int) (procfs.Proc, error) {
	proc, err := procfs.NewFS(h.path("/proc"))
	if err != nil {
		return procfs.Proc{}, err
	}
	return proc.Proc(pid)
}

// freePeers keeps other processes from waiting for a frozen one. It needs Linux 5.6.
//
// Its sockets are shut, as if it had exited. So the clients of a k3s server turn to another server at once, and
// containerd drops the kubelet's calls. Its pipes are enlarged, since containerd logs into one that k3s reads.
func (h *Host) freePeers(pid int) error {
	p, err := h.process(pid)
	if err != nil {
		return err
	}
	descriptors, err := p.FileDescriptors()
	if err != nil {
		return err
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(pidfd) }()
	for _, theirs := range descriptors {
		if theirs <= 2 {
			continue // the unit's other processes share these sockets to the journal
		}
		fd, err := unix.PidfdGetfd(pidfd, int(theirs), 0)
		if errors.Is(err, unix.EBADF) {
			continue // closed since the list, by a thread that had yet to stop
		}
		if err != nil {
			return fmt.Errorf("reach descriptor %d of process %d: %w", theirs, pid, err)
		}
		// Each call does nothing to any other kind of file.
		_ = unix.Shutdown(fd, unix.SHUT_RDWR)
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, pipeSize)
		_ = unix.Close(fd)
	}
	return nil
}
