package host

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestNotifyMessages(t *testing.T) {
	socket := fmt.Sprintf("@lastout-test-notify-%d", os.Getpid())
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: socket})
	noError(t, err)
	defer func() { _ = conn.Close() }()
	t.Setenv("NOTIFY_SOCKET", socket)
	lock, err := os.Open(os.DevNull)
	noError(t, err)
	defer func() { _ = lock.Close() }()

	var n Notifier
	n.Ready()
	n.Alive()
	n.ExtendStop(time.Minute)
	noError(t, StoreLock(lock))
	for _, want := range []string{
		"READY=1", "WATCHDOG=1", "EXTEND_TIMEOUT_USEC=60000000",
		"FDSTOREREMOVE=1\nFDNAME=inhibitor", "FDSTORE=1\nFDPOLL=0\nFDNAME=inhibitor",
	} {
		text, rights := make([]byte, 256), make([]byte, 256)
		n, rightsLen, _, _, err := conn.ReadMsgUnix(text, rights)
		noError(t, err)
		if string(text[:n]) != want || (rightsLen > 0) != strings.HasPrefix(want, "FDSTORE=") {
			t.Errorf("got %q with %d bytes of descriptors, want %q", text[:n], rightsLen, want)
		}
	}

	noError(t, conn.Close())
	if UnstoreLock() == nil {
		t.Error("no error although systemd is gone")
	}
	t.Setenv("NOTIFY_SOCKET", "")
	noError(t, StoreLock(lock))
}

func TestWatchdogInterval(t *testing.T) {
	t.Setenv("WATCHDOG_PID", "")
	for usec, want := range map[string]time.Duration{"": 0, "junk": 0, "10000000": 2500 * time.Millisecond} {
		t.Setenv("WATCHDOG_USEC", usec)
		if got := (Notifier{}).WatchdogInterval(); got != want {
			t.Errorf("%q: got %v, want %v", usec, got, want)
		}
	}
}

func TestInheritedGateOutlivesItsListener(t *testing.T) {
	t.Chdir(t.TempDir())
	owned, err := net.ListenUnix("unix", &net.UnixAddr{Name: "gate.sock"})
	noError(t, err)
	defer func() { _ = owned.Close() }()
	original, err := owned.File()
	noError(t, err)
	defer func() { _ = original.Close() }()
	var files []*os.File
	for _, name := range []string{"unknown", "inhibitor", "gate"} {
		fd, err := unix.FcntlInt(original.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		noError(t, err)
		files = append(files, os.NewFile(uintptr(fd), name))
	}

	gate, lock := pickInherited(files)
	if gate == nil || lock != files[1] {
		t.Fatalf("got gate %v and lock %v", gate, lock)
	}
	noError(t, lock.Close())
	noError(t, gate.Close())
	conn, err := net.Dial("unix", "gate.sock")
	noError(t, err)
	noError(t, conn.Close())
}

func TestTheMirrorIsStoredOnceAndThenInherited(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", "")
	if f, err := mirrorAmong(nil); f != nil || err != nil {
		t.Errorf("outside systemd: got %v, %v", f, err)
	}
	socket := fmt.Sprintf("@lastout-test-mirror-%d", os.Getpid())
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: socket})
	noError(t, err)
	t.Setenv("NOTIFY_SOCKET", socket)

	made, err := mirrorAmong(nil)
	noError(t, err)
	text, rights := make([]byte, 256), make([]byte, 256)
	n, rightsLen, _, _, err := conn.ReadMsgUnix(text, rights)
	noError(t, err)
	if string(text[:n]) != "FDSTORE=1\nFDNAME=mirror" || rightsLen == 0 {
		t.Errorf("got %q with %d bytes of descriptors", text[:n], rightsLen)
	}

	noError(t, conn.Close()) // so that storing it again would fail
	files := []*os.File{made}
	pickInherited(files)
	found, err := mirrorAmong(files)
	noError(t, err)
	noError(t, found.Close()) // an error if it was closed as unknown
}
