package logind

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	busDaemon = "org.freedesktop.DBus"

	// Neither the delay nor the list of locks has a signal of its own.
	refreshEvery = 30 * time.Second
	minRetry     = 100 * time.Millisecond
	maxRetry     = 3 * time.Second
)

// Run follows logind until ctx ends, across restarts of it and of the bus. It
// leaves the lock held and stored, for the next process to inherit.
func (l *Lock) Run(ctx context.Context) {
	for retry := minRetry; ; retry = min(2*retry, maxRetry) {
		began := time.Now()
		err := l.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		l.update(func(s *State) { s.Err = err })
		if time.Since(began) > maxRetry {
			retry = minRetry
		}
		select {
		case <-time.After(retry):
		case <-ctx.Done():
			return
		}
	}
}

// follow serves one connection and returns why it ended. Refreshes run beside
// it, so a slow answer never delays a signal.
func (l *Lock) follow(ctx context.Context) error {
	var refresher sync.WaitGroup
	defer refresher.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	conn, err := l.dial(ctx)
	if err != nil {
		return err
	}
	signals := make(chan *dbus.Signal, 16)
	conn.Signal(signals)
	owner, err := subscribe(ctx, conn)
	if err != nil {
		return fmt.Errorf("subscribe to logind: %w", err)
	}
	l.share(conn)
	defer l.share(nil)
	// Reading only after subscribing leaves no moment in which a shutdown is missed.
	refresher.Go(func() { l.keepFresh(ctx) })

	for signal := range signals {
		var name, oldOwner, newOwner string
		var preparing bool
		switch {
		case signal.Sender == busDaemon && signal.Name == busDaemon+".NameOwnerChanged":
			if dbus.Store(signal.Body, &name, &oldOwner, &newOwner) == nil && name == busName {
				owner = newOwner
				poke(l.wake)
			}
		// Match rules do not filter signals addressed to us, which any user can send.
		case signal.Sender == owner && signal.Name == manager+".PrepareForShutdown":
			if dbus.Store(signal.Body, &preparing) == nil {
				l.update(func(s *State) {
					l.signals++
					s.Preparing = preparing
				})
				// No lock can be taken during a shutdown, and a read now would delay the caller's own.
				if !preparing {
					poke(l.wake)
				}
			}
		}
	}
	return errors.New("lost the connection to D-Bus")
}

func (l *Lock) share(conn *dbus.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conn = conn
}

// subscribe returns logind's unique name on the bus, or "" if it is not there.
func subscribe(ctx context.Context, conn *dbus.Conn) (owner string, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for _, rule := range [][]dbus.MatchOption{
		{dbus.WithMatchSender(busDaemon), dbus.WithMatchMember("NameOwnerChanged"), dbus.WithMatchArg(0, busName)},
		{dbus.WithMatchSender(busName), dbus.WithMatchInterface(manager), dbus.WithMatchMember("PrepareForShutdown")},
	} {
		if err := conn.AddMatchSignalContext(ctx, rule...); err != nil {
			return "", err
		}
	}
	err = conn.BusObject().CallWithContext(ctx, busDaemon+".GetNameOwner", 0, busName).Store(&owner)
	if e, ok := errors.AsType[dbus.Error](err); ok && e.Name == busDaemon+".Error.NameHasNoOwner" {
		return "", nil
	}
	return owner, err
}

func (l *Lock) keepFresh(ctx context.Context) {
	retry := minRetry
	for {
		wait := retry
		if l.Refresh(ctx).Err == nil {
			wait, retry = refreshEvery, minRetry
		} else {
			retry = min(2*retry, maxRetry)
		}
		select {
		case <-time.After(wait):
		case <-l.wake:
		case <-ctx.Done():
			return
		}
	}
}
