package logind_test

import (
	"context"
	"errors"
	"math"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/google/go-cmp/cmp"

	"github.com/lastout/lastout/shutdown/logind"
)

var (
	idle     = logind.State{Delay: 30 * time.Second}
	held     = logind.State{Delay: 30 * time.Second, Held: true}
	delaying = logind.State{Delay: 30 * time.Second, Held: true, Preparing: true}
)

func run(t *testing.T, opts logind.Options) (l *logind.Lock, stop func()) {
	l = logind.New(opts)
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { l.Run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(func() { stop(); l.Hold(false) })
	return l, stop
}

// await looks at the state only when Changed says so, as the daemon does. It
// gives up before the periodic refresh could hide a missed signal.
func await(t *testing.T, l *logind.Lock, ok func(logind.State) bool) {
	t.Helper()
	for giveUp := time.After(25 * time.Second); !ok(l.State()); {
		select {
		case <-l.Changed():
		case <-giveUp:
			t.Fatalf("the state stayed %+v", l.State())
		}
	}
}

func is(want logind.State) func(logind.State) bool {
	return func(s logind.State) bool { return s == want }
}

func failsWith(text string) func(logind.State) bool {
	return func(s logind.State) bool { return s.Err != nil && strings.Contains(s.Err.Error(), text) }
}

// holding returns a running Lock that has taken the lock.
func holding(t *testing.T) (*bus, *fake, *logind.Lock, *store) {
	b, s := newBus(t).start(), &store{}
	f := newFake(t).join(b)
	l, _ := run(t, logind.Options{Address: b.address, Store: s.put, Unstore: s.remove})
	l.Hold(true)
	await(t, l, is(held))
	f.closeSent()
	return b, f, l, s
}

func TestShutdownCancelledAndLockRetaken(t *testing.T) {
	_, f, l, s := holding(t)
	want := []entry{{What: "shutdown", Who: "lastout", Why: "Stopping pods in order", Mode: "delay", PID: 4242}}
	if diff := cmp.Diff(want, f.listed()); diff != "" || !s.full() {
		t.Fatalf("stored: %v; locks (-want +got):\n%s", s.full(), diff)
	}
	f.prepare(true)
	await(t, l, is(delaying))

	l.Hold(false)
	if len(f.listed()) != 0 || s.full() || l.State().Held {
		t.Fatal("a copy of the lock outlived Hold(false)")
	}
	l.Hold(true)
	if got := l.Refresh(t.Context()); got.Err != nil || got.Held {
		t.Fatalf("asked for a lock in mid-shutdown: %+v", got)
	}
	f.prepare(false)
	await(t, l, is(held))
}

func TestSignalNeedsNoAnswerAndBeatsAnOlderRead(t *testing.T) {
	_, f, l, _ := holding(t)
	reached, resume := f.stall("ListInhibitors")
	go l.Refresh(t.Context())
	<-reached
	f.prepare(true)
	await(t, l, is(delaying))
	f.stall("PreparingForShutdown") // so that no later read can repair the state
	f.with(func() { f.others = []entry{{What: "shutdown", Who: "kubelet", Mode: "delay"}} })
	resume()
	await(t, l, func(s logind.State) bool { return s.KubeletLock })
	if !l.State().Preparing {
		t.Error("the older read undid the signal")
	}
}

func TestSignalFromAnotherSenderIsIgnored(t *testing.T) {
	b, f, l, _ := holding(t)
	f.stall("PreparingForShutdown")
	f.prepare(true)
	await(t, l, is(delaying))

	other := b.connect()
	var names []string
	check(t, other.BusObject().Call("org.freedesktop.DBus.ListNames", 0).Store(&names))
	for _, name := range names {
		if !strings.HasPrefix(name, ":") {
			continue
		}
		other.Send(&dbus.Message{Type: dbus.TypeSignal, Body: []any{false}, Headers: map[dbus.HeaderField]dbus.Variant{
			dbus.FieldDestination: dbus.MakeVariant(name),
			dbus.FieldPath:        dbus.MakeVariant(dbus.ObjectPath(path)),
			dbus.FieldInterface:   dbus.MakeVariant(manager),
			dbus.FieldMember:      dbus.MakeVariant("PrepareForShutdown"),
			dbus.FieldSignature:   dbus.MakeVariant(dbus.SignatureOf(false)),
		}}, nil)
	}
	check(t, other.BusObject().Call("org.freedesktop.DBus.GetId", 0).Err) // the bus has passed them on
	for range 20 {
		time.Sleep(5 * time.Millisecond)
		if !l.State().Preparing {
			t.Fatal("a stranger cancelled the shutdown")
		}
	}
}

func TestBusAndLogindAbsentAtStart(t *testing.T) {
	b := newBus(t)
	l, _ := run(t, logind.Options{Address: b.address})
	l.Hold(true)
	await(t, l, failsWith("connect to D-Bus"))
	b.start()
	await(t, l, failsWith("read logind's"))
	f := newFake(t).join(b)
	await(t, l, is(held))
	f.prepare(true)
	await(t, l, is(delaying))
}

func TestBusRestartKeepsLockAndShutdown(t *testing.T) {
	b, f, l, _ := holding(t)
	f.prepare(true)
	await(t, l, is(delaying))
	b.stop()
	await(t, l, failsWith("connect to D-Bus"))
	if got := l.State(); !got.Held || !got.Preparing {
		t.Fatalf("forgot the state while the bus is down: %+v", got)
	}
	f.join(b.start())
	await(t, l, is(delaying))
	f.prepare(false)
	await(t, l, is(held))
	if f.count() != 1 {
		t.Errorf("took %d locks, want 1", f.count())
	}
}

func TestLogindRestart(t *testing.T) {
	for name, tc := range map[string]struct {
		forget bool
		others []entry
		taken  int
	}{
		"lock survives":             {taken: 1},
		"lock lost":                 {forget: true, taken: 2},
		"lock lost, namesake stays": {forget: true, others: []entry{{What: "shutdown", Who: "lastout", Mode: "delay"}}, taken: 2},
	} {
		t.Run(name, func(t *testing.T) {
			b, f, l, s := holding(t)
			check(t, f.conn.Close())
			await(t, l, failsWith("read logind's"))
			if tc.forget {
				f.forget()
			}
			f.with(func() { f.others = tc.others })
			f.join(b)
			await(t, l, is(held))
			if f.count() != tc.taken || !s.full() {
				t.Errorf("took %d locks, want %d; stored: %v", f.count(), tc.taken, s.full())
			}
			f.prepare(true)
			await(t, l, is(delaying))
		})
	}
}

func TestInheritedLockInMidShutdown(t *testing.T) {
	b, s := newBus(t).start(), &store{}
	f := newFake(t).join(b)
	var fd dbus.UnixFD
	check(t, b.connect().Object(busName, path).Call(manager+".Inhibit", 0, "shutdown", "lastout", "", "delay").Store(&fd))
	f.closeSent()
	inherited := os.NewFile(uintptr(fd), "inhibitor")
	check(t, s.put(inherited))
	f.prepare(true)

	l, stop := run(t, logind.Options{Address: b.address, Inherited: inherited, Store: s.put, Unstore: s.remove})
	await(t, l, is(delaying))
	stop()
	if len(f.listed()) != 1 || !s.full() {
		t.Fatal("the end of Run released the lock")
	}
	l.Hold(false)
	if len(f.listed()) != 0 || s.full() {
		t.Fatal("Hold(false) kept the lock")
	}
}

func TestRefusedLockIsRetried(t *testing.T) {
	b := newBus(t).start()
	f := newFake(t)
	f.refuse = true
	f.join(b)
	l, _ := run(t, logind.Options{Address: b.address, Store: func(*os.File) error { return errors.New("no store") }})
	l.Hold(true)
	await(t, l, failsWith("take logind's shutdown lock"))
	f.with(func() { f.refuse = false })
	await(t, l, is(held))
}

func TestLockThatArrivesUnwantedIsClosed(t *testing.T) {
	b := newBus(t).start()
	f := newFake(t).join(b)
	reached, resume := f.stall("Inhibit")
	l, _ := run(t, logind.Options{Address: b.address})
	l.Hold(true)
	<-reached
	l.Hold(false)
	resume()
	if got := l.Refresh(t.Context()); got != idle {
		t.Errorf("got %+v", got)
	}
	f.closeSent()
	eventually(t, "the lock is released", func() bool { return f.count() == 1 && len(f.listed()) == 0 })
}

func TestNoLockIsHeldWhileTheDelayIsInfinite(t *testing.T) {
	_, f, l, kept := holding(t)
	f.with(func() { f.usec = math.MaxUint64 })
	for range 2 {
		if got := l.Refresh(t.Context()); got != (logind.State{Delay: math.MaxInt64}) || kept.full() {
			t.Errorf("got %+v, and a stored lock: %t", got, kept.full())
		}
	}
	f.closeSent()
	eventually(t, "the lock is released", func() bool { return f.count() == 1 && len(f.listed()) == 0 })

	f.with(func() { f.usec = 30e6 })
	if got := l.Refresh(t.Context()); got != held {
		t.Errorf("with a finite delay again: got %+v", got)
	}
}

func TestRefreshWithoutRun(t *testing.T) {
	b := newBus(t).start()
	f := newFake(t).join(b)
	l := logind.New(logind.Options{Address: b.address})
	for _, tc := range []struct {
		usec  uint64
		other entry
		want  logind.State
	}{
		{30e6, entry{What: "sleep", Who: "kubelet", Mode: "delay"}, idle},
		{30e6, entry{What: "shutdown", Who: "kubelet", Mode: "block"}, idle},
		{5e6, entry{What: "sleep:shutdown", Who: "kubelet", Mode: "delay"}, logind.State{Delay: 5 * time.Second, KubeletLock: true}},
		{math.MaxUint64, entry{}, logind.State{Delay: math.MaxInt64}},
	} {
		f.with(func() { f.usec, f.others = tc.usec, []entry{tc.other} })
		if got := l.Refresh(t.Context()); got != tc.want {
			t.Errorf("with %+v: got %+v, want %+v", tc.other, got, tc.want)
		}
	}
	if f.count() != 0 {
		t.Error("took a lock that nobody asked for")
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reached, _ := f.stall("ListInhibitors")
	go func() { <-reached; cancel() }()
	if got := l.Refresh(ctx); !errors.Is(got.Err, context.Canceled) || l.State().Err != nil {
		t.Errorf("cancelled refresh gave %v and left %v", got.Err, l.State().Err)
	}
}
