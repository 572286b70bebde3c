package logind

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

const (
	busName    = "org.freedesktop.login1"
	objectPath = "/org/freedesktop/login1"
	manager    = "org.freedesktop.login1.Manager"

	who = "lastout"
	why = "Stopping pods in order"

	// answerTimeout bounds connecting, and each refresh.
	answerTimeout = 10 * time.Second
)

// inhibitor is one entry of ListInhibitors.
type inhibitor struct {
	What, Who, Why, Mode string
	UID, PID             uint32
}

// Refresh reads logind's state now, and takes the lock if it is wanted and
// missing. It works without Run. If ctx ends first, the result is the last known
// state with ctx's error.
func (l *Lock) Refresh(ctx context.Context) State {
	select {
	case l.turn <- struct{}{}:
		err := l.refresh(ctx)
		// An error that comes from the end of ctx is not logind's, so it is not recorded.
		if err == nil || ctx.Err() == nil {
			l.update(func(s *State) { s.Err = err })
			<-l.turn
			return l.State()
		}
		<-l.turn
	case <-ctx.Done():
	}
	s := l.State()
	s.Err = fmt.Errorf("read logind: %w", ctx.Err())
	return s
}

func (l *Lock) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	l.mu.Lock()
	conn, signals := l.conn, l.signals
	l.mu.Unlock()
	if conn == nil {
		var err error
		if conn, err = l.dial(ctx); err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
	}
	logind := conn.Object(busName, objectPath)

	var (
		preparing bool
		usec      uint64
		locks     []inhibitor
	)
	if err := property(ctx, logind, "PreparingForShutdown", &preparing); err != nil {
		return err
	}
	if err := property(ctx, logind, "InhibitDelayMaxUSec", &usec); err != nil {
		return err
	}
	if err := logind.CallWithContext(ctx, manager+".ListInhibitors", 0).Store(&locks); err != nil {
		return fmt.Errorf("list logind's locks: %w", err)
	}
	missing := l.dropStale(delaysShutdown(locks, who))
	l.update(func(s *State) {
		if l.signals == signals {
			s.Preparing = preparing
		}
		preparing = s.Preparing
		s.Delay = duration(usec)
		s.KubeletLock = delaysShutdown(locks, "kubelet")
	})
	if duration(usec) == math.MaxInt64 {
		// Its timer would overflow, and it would then refuse every shutdown for as long as a delay lock is held.
		l.fileMu.Lock()
		defer l.fileMu.Unlock()
		l.release()
		return nil
	}
	// logind refuses new locks once a shutdown has begun.
	if !missing || preparing {
		return nil
	}
	f, err := inhibit(ctx, logind)
	if err != nil {
		return fmt.Errorf("take logind's shutdown lock: %w", err)
	}
	l.keep(f)
	return nil
}

// duration converts logind's microseconds, in which "infinity" is the largest uint64.
func duration(usec uint64) time.Duration {
	if usec > math.MaxInt64/1000 {
		return math.MaxInt64
	}
	return time.Duration(usec) * time.Microsecond
}

// dropStale releases a lock that logind has forgotten, and reports whether one
// has to be taken. The pid in logind's list is no help: an inherited lock keeps
// the old one.
func (l *Lock) dropStale(listed bool) (missing bool) {
	l.fileMu.Lock()
	defer l.fileMu.Unlock()
	if l.file != nil && (!listed || orphaned(l.file)) {
		l.opts.Log.Warn("logind no longer knows the shutdown lock")
		l.release()
	}
	return l.want && l.file == nil
}

// orphaned reports whether nobody reads the other end of the lock's pipe, in
// which case a listed lock of our name is someone else's.
func orphaned(f *os.File) bool {
	raw, err := f.SyscallConn()
	if err != nil {
		return true
	}
	fds := make([]unix.PollFd, 1)
	err = raw.Control(func(fd uintptr) {
		fds[0].Fd = int32(fd)
		_, _ = unix.Poll(fds, 0) // a failed poll leaves no event, and the lock alone
	})
	return err != nil || fds[0].Revents&unix.POLLERR != 0
}

func delaysShutdown(locks []inhibitor, holder string) bool {
	return slices.ContainsFunc(locks, func(i inhibitor) bool {
		return i.Who == holder && i.Mode == "delay" && slices.Contains(strings.Split(i.What, ":"), "shutdown")
	})
}

func property[T any](ctx context.Context, logind dbus.BusObject, name string, value *T) error {
	err := logind.CallWithContext(ctx, "org.freedesktop.DBus.Properties.Get", 0, manager, name).Store(value)
	if err != nil {
		return fmt.Errorf("read logind's %s: %w", name, err)
	}
	return nil
}

// inhibit takes a lock. The call itself is never cancelled: the descriptor in a
// late answer would stay open unseen, and hold every shutdown for the full delay.
func inhibit(ctx context.Context, logind dbus.BusObject) (*os.File, error) {
	call := logind.Go(manager+".Inhibit", 0, make(chan *dbus.Call, 1), "shutdown", who, why, "delay")
	var fd dbus.UnixFD
	select {
	case answer := <-call.Done:
		if err := answer.Store(&fd); err != nil {
			return nil, err
		}
		return os.NewFile(uintptr(fd), "inhibitor"), nil
	case <-ctx.Done():
		go func() {
			if (<-call.Done).Store(&fd) == nil {
				_ = unix.Close(int(fd))
			}
		}()
		return nil, ctx.Err()
	}
}

// dial returns a connection that lasts until it is closed or ctx ends.
func (l *Lock) dial(ctx context.Context) (conn *dbus.Conn, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(answerTimeout, cancel).Stop()
	opts := []dbus.ConnOption{dbus.WithContext(ctx), dbus.WithSignalHandler(dbus.NewSequentialSignalHandler())}
	if l.opts.Address == "" {
		conn, err = dbus.ConnectSystemBus(opts...)
	} else {
		conn, err = dbus.Connect(l.opts.Address, opts...)
	}
	if err != nil {
		cancel()
		return nil, fmt.Errorf("connect to D-Bus: %w", err)
	}
	context.AfterFunc(conn.Context(), cancel)
	return conn, nil
}
