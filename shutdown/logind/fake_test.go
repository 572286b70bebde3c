package logind_test

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

const (
	busName = "org.freedesktop.login1"
	path    = "/org/freedesktop/login1"
	manager = "org.freedesktop.login1.Manager"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls; its deadline only keeps a broken test from hanging.
func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(25 * time.Second); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// bus is a private dbus-daemon that can be restarted at the same address.
type bus struct {
	t               *testing.T
	config, address string
	cmd             *exec.Cmd
}

func newBus(t *testing.T) *bus {
	if _, err := exec.LookPath("dbus-daemon"); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatal("CI needs dbus-daemon")
		}
		t.Skip("dbus-daemon is not installed")
	}
	dir, err := os.MkdirTemp("", "bus") // t.TempDir can be too long for a socket
	check(t, err)
	b := &bus{t: t, config: filepath.Join(dir, "bus.conf"), address: "unix:path=" + filepath.Join(dir, "bus")}
	t.Cleanup(func() {
		b.stop()
		check(t, os.RemoveAll(dir))
	})
	check(t, os.WriteFile(b.config, []byte(`<busconfig><listen>`+b.address+`</listen><auth>EXTERNAL</auth>
<policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>`), 0o600))
	return b
}

func (b *bus) start() *bus {
	b.cmd = exec.Command("dbus-daemon", "--nofork", "--print-address", "--config-file", b.config)
	out, err := b.cmd.StdoutPipe()
	check(b.t, err)
	check(b.t, b.cmd.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	check(b.t, err)
	return b
}

func (b *bus) stop() {
	if b.cmd != nil {
		_ = b.cmd.Process.Kill()
		_ = b.cmd.Wait()
		b.cmd = nil
	}
}

func (b *bus) connect() *dbus.Conn {
	conn, err := dbus.Connect(b.address)
	check(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

type entry struct {
	What, Who, Why, Mode string
	UID, PID             uint32
}

// fake is a logind. As in the real one, a lock is the writing end of a pipe.
type fake struct {
	t    *testing.T
	conn *dbus.Conn

	mu        sync.Mutex // guards the rest
	preparing bool
	usec      uint64
	locks     map[int]entry // by reading end
	sent      []int         // our copies of writing ends
	others    []entry
	taken     int
	refuse    bool
	before    func(method string) // runs without mu, before a method answers
}

func newFake(t *testing.T) *fake {
	f := &fake{t: t, usec: 30e6, locks: map[int]entry{}}
	t.Cleanup(func() {
		f.closeSent()
		f.forget()
	})
	return f
}

func (f *fake) join(b *bus) *fake {
	f.conn = b.connect()
	check(f.t, f.conn.ExportMethodTable(map[string]any{"Get": f.get}, path, "org.freedesktop.DBus.Properties"))
	check(f.t, f.conn.ExportMethodTable(map[string]any{"Inhibit": f.inhibit, "ListInhibitors": f.list}, path, manager))
	eventually(f.t, "logind gets its name", func() bool {
		reply, err := f.conn.RequestName(busName, dbus.NameFlagDoNotQueue)
		return err == nil && reply == dbus.RequestNameReplyPrimaryOwner
	})
	return f
}

func (f *fake) with(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
}

func (f *fake) enter(method string) {
	var before func(string)
	f.with(func() { before = f.before })
	if before != nil {
		before(method)
	}
}

// stall holds the next call of method: reached closes when it arrives.
func (f *fake) stall(method string) (reached <-chan struct{}, resume func()) {
	arrived, proceed := make(chan struct{}), make(chan struct{})
	resume = sync.OnceFunc(func() { close(proceed) })
	f.t.Cleanup(resume)
	arrive := sync.OnceFunc(func() { close(arrived) })
	f.with(func() {
		f.before = func(m string) {
			if m == method {
				arrive()
				<-proceed
			}
		}
	})
	return arrived, resume
}

func (f *fake) get(_, name string) (v dbus.Variant, _ *dbus.Error) {
	f.enter(name)
	f.with(func() {
		v = map[string]dbus.Variant{
			"PreparingForShutdown": dbus.MakeVariant(f.preparing),
			"InhibitDelayMaxUSec":  dbus.MakeVariant(f.usec),
		}[name]
	})
	return v, nil
}

func (f *fake) inhibit(what, who, why, mode string) (dbus.UnixFD, *dbus.Error) {
	f.enter("Inhibit")
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.preparing || f.refuse {
		return 0, dbus.MakeFailedError(errors.New("refused"))
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return 0, dbus.MakeFailedError(err)
	}
	f.taken++
	f.locks[pipe[0]] = entry{What: what, Who: who, Why: why, Mode: mode, PID: 4242}
	f.sent = append(f.sent, pipe[1])
	return dbus.UnixFD(pipe[1]), nil
}

func (f *fake) list() ([]entry, *dbus.Error) {
	f.enter("ListInhibitors")
	return f.listed(), nil
}

func (f *fake) listed() []entry {
	f.mu.Lock()
	defer f.mu.Unlock()
	list := slices.Clone(f.others)
	for fd, e := range f.locks {
		fds := []unix.PollFd{{Fd: int32(fd)}}
		if _, err := unix.Poll(fds, 0); err != nil || fds[0].Revents&unix.POLLHUP == 0 {
			list = append(list, e)
		}
	}
	return list
}

// closeSent closes the fake's copies of locks that their taker has received.
func (f *fake) closeSent() {
	f.with(func() {
		for _, fd := range f.sent {
			_ = unix.Close(fd)
		}
		f.sent = nil
	})
}

func (f *fake) forget() {
	f.with(func() {
		for fd := range f.locks {
			_ = unix.Close(fd)
		}
		clear(f.locks)
	})
}

func (f *fake) count() (n int) {
	f.with(func() { n = f.taken })
	return n
}

func (f *fake) prepare(on bool) {
	f.with(func() { f.preparing = on })
	check(f.t, f.conn.Emit(path, manager+".PrepareForShutdown", on))
}

// store stands in for systemd's descriptor store.
type store struct {
	mu   sync.Mutex
	copy *os.File
}

func (s *store) put(f *os.File) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	s.copy = os.NewFile(uintptr(fd), "stored")
	return err
}

func (s *store) remove() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() { s.copy = nil }()
	return s.copy.Close()
}

func (s *store) full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.copy != nil
}
