package host

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"
)

// The names of the descriptors that systemd passes to the daemon.
const (
	gateDescriptor   = "gate"
	lockDescriptor   = "inhibitor"
	mirrorDescriptor = "mirror"
)

// inherited are the descriptors that systemd passed, which can be taken only once.
var inherited = sync.OnceValue(func() []*os.File { return activation.Files(true) })

// Inherit returns the gate's socket and the stored logind lock, each nil if
// systemd passed none. Call it once. Closing the listener
// leaves the socket in place, where systemd goes on queueing connections.
func Inherit() (gate net.Listener, lock *os.File) {
	return pickInherited(inherited())
}

func pickInherited(files []*os.File) (gate net.Listener, lock *os.File) {
	for _, f := range files {
		if f.Name() == lockDescriptor && lock == nil {
			lock = f
			continue
		}
		if f.Name() == mirrorDescriptor {
			continue
		}
		if f.Name() == gateDescriptor && gate == nil {
			// The listener has its own copy, and never unlinks a path it did not bind.
			if listener, err := net.FileListener(f); err == nil {
				gate = listener
			}
		}
		_ = f.Close()
	}
	return gate, lock
}

// StoreLock puts a copy of the logind lock in systemd's descriptor store, in
// place of any earlier one. Outside systemd it does nothing.
func StoreLock(lock *os.File) error {
	if err := UnstoreLock(); err != nil {
		return err
	}
	raw, err := lock.SyscallConn()
	if err != nil {
		return fmt.Errorf("store the lock: %w", err)
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		// Without FDPOLL=0 (systemd 246), systemd drops its copy when logind
		// restarts and so closes the pipe's other end for a moment.
		sendErr = sdNotify("FDSTORE=1\nFDPOLL=0\nFDNAME="+lockDescriptor, unix.UnixRights(int(fd)))
	})
	return errors.Join(err, sendErr)
}

// UnstoreLock closes systemd's copy of the logind lock.
func UnstoreLock() error {
	return sdNotify("FDSTOREREMOVE=1\nFDNAME="+lockDescriptor, nil)
}

// Mirror returns a file in memory that systemd keeps for the next daemon, and that
// can be written while /run is full. Outside systemd it returns nil.
func Mirror() (*os.File, error) { return mirrorAmong(inherited()) }

func mirrorAmong(files []*os.File) (*os.File, error) {
	for _, f := range files {
		if f.Name() == mirrorDescriptor {
			return f, nil
		}
	}
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return nil, nil
	}
	fd, err := unix.MemfdCreate("lastout-mirror", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create a file in memory: %w", err)
	}
	f := os.NewFile(uintptr(fd), mirrorDescriptor)
	if err := sdNotify("FDSTORE=1\nFDNAME="+mirrorDescriptor, unix.UnixRights(fd)); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Notifier tells systemd how the daemon is doing. Outside systemd it does
// nothing. It reports no errors: systemd's timeouts deal with a lost message.
type Notifier struct{}

// Ready says that the daemon has started.
func (Notifier) Ready() { _ = sdNotify(daemon.SdNotifyReady, nil) }

// Alive feeds the watchdog. Keep calling it while stopping: each call arms the
// watchdog again.
func (Notifier) Alive() { _ = sdNotify(daemon.SdNotifyWatchdog, nil) }

// ExtendStop asks systemd, while it is stopping the daemon, to wait for d from now.
func (Notifier) ExtendStop(d time.Duration) {
	_ = sdNotify(fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d", max(d, 0).Microseconds()), nil)
}

// WatchdogInterval returns how often to call Alive, a quarter of the watchdog's
// timeout, or 0 if there is no watchdog.
func (Notifier) WatchdogInterval() time.Duration {
	timeout, _ := daemon.SdWatchdogEnabled(false) // 0 on an error
	return timeout / 4
}

// sdNotify sends one message. go-systemd's version can neither pass a descriptor
// nor give up on a systemd that does not read.
func sdNotify(message string, rights []byte) error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return nil
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("notify systemd: %w", err)
	}
	defer func() { _ = unix.Close(fd) }()
	err = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: 2})
	for again := err == nil; again; again = errors.Is(err, unix.EINTR) {
		err = unix.Sendmsg(fd, []byte(message), rights, &unix.SockaddrUnix{Name: socket}, unix.MSG_NOSIGNAL)
	}
	if err != nil {
		return fmt.Errorf("notify systemd: %w", err)
	}
	return nil
}
