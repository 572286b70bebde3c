// Package logind holds a delay lock on shutdown and reports when one begins.
//
// The lock is a file descriptor, so it outlives the bus connection, a restart
// of logind and, in systemd's descriptor store, this process.
package logind

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"
)

// State is what is known of logind.
type State struct {
	// Err says why logind could not be read or the lock not taken. While it is
	// set, the other fields keep their last known values.
	Err error
	// Held reports whether this process has the lock.
	Held bool
	// Delay is how long logind waits for the lock's release. With
	// InhibitDelayMaxSec=infinity it is the longest Duration: adding to it overflows.
	// logind cannot time that either, so no lock is held then.
	Delay time.Duration
	// Preparing reports whether a shutdown has begun.
	Preparing bool
	// KubeletLock reports whether the kubelet holds a delay lock of its own.
	KubeletLock bool
}

// Options configures a Lock. The zero value uses the system bus.
type Options struct {
	// Address is a D-Bus address; empty means the system bus.
	Address string
	// Inherited is a lock taken by an earlier process. It is kept until the
	// first Hold(false), or until logind no longer knows it.
	Inherited *os.File
	// Store and Unstore keep a copy of the lock outside this process. Either may
	// be nil. They must return promptly.
	Store   func(*os.File) error
	Unstore func() error
	Log     *slog.Logger
}

// Lock is a delay lock that follows a wanted state. It is safe for concurrent use.
type Lock struct {
	opts    Options
	changed chan struct{}
	wake    chan struct{} // asks Run for a refresh
	turn    chan struct{} // full during a refresh, so that only one takes a lock

	// fileMu guards want and file, and orders the calls to Store and Unstore. It
	// is taken before mu, and never held across a call on the bus.
	fileMu sync.Mutex
	want   bool
	file   *os.File

	mu      sync.Mutex // guards the rest
	state   State
	signals uint64     // counts PrepareForShutdown, so that a refresh does not undo a newer signal
	conn    *dbus.Conn // Run's connection, if any
}

// New returns a Lock that has not yet connected.
func New(opts Options) *Lock {
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	return &Lock{
		opts:    opts,
		changed: make(chan struct{}, 1),
		wake:    make(chan struct{}, 1),
		turn:    make(chan struct{}, 1),
		file:    opts.Inherited,
		state:   State{Err: errors.New("logind has not answered yet"), Held: opts.Inherited != nil},
	}
}

// Hold sets whether the lock is wanted. Run or Refresh takes a wanted lock. An
// unwanted one is released, also from the store, before Hold returns.
func (l *Lock) Hold(want bool) {
	l.fileMu.Lock()
	defer l.fileMu.Unlock()
	if !want {
		l.release()
	} else if !l.want {
		poke(l.wake)
	}
	l.want = want
}

// State returns the last known state without asking logind.
func (l *Lock) State() State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

// Changed receives after State has changed. Changes coalesce, so it serves one
// consumer.
func (l *Lock) Changed() <-chan struct{} { return l.changed }

// update edits the state, under mu, and announces any difference.
func (l *Lock) update(edit func(*State)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.state
	edit(&l.state)
	after := l.state
	sameErr := fmt.Sprint(before.Err) == fmt.Sprint(after.Err)
	before.Err, after.Err = nil, nil
	if !sameErr || before != after {
		poke(l.changed)
	}
}

// keep makes f the lock, unless Hold(false) was called while it was being taken.
func (l *Lock) keep(f *os.File) {
	l.fileMu.Lock()
	defer l.fileMu.Unlock()
	if !l.want {
		_ = f.Close() // nothing was written
		return
	}
	l.file = f
	if l.opts.Store != nil {
		if err := l.opts.Store(f); err != nil {
			l.opts.Log.Warn("the shutdown lock will not survive a restart of the daemon", "error", err)
		}
	}
	l.opts.Log.Info("took the shutdown lock")
	l.update(func(s *State) { s.Held = true })
}

// release closes every copy of the lock. The caller holds fileMu.
func (l *Lock) release() {
	if l.file == nil {
		return
	}
	if l.opts.Unstore != nil {
		if err := l.opts.Unstore(); err != nil {
			l.opts.Log.Error("the stored shutdown lock may delay a shutdown until the daemon stops", "error", err)
		}
	}
	_ = l.file.Close() // nothing was written
	l.file = nil
	l.opts.Log.Info("released the shutdown lock")
	l.update(func(s *State) { s.Held = false })
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
