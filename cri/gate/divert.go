package gate

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
)

// Divert sends new calls elsewhere and fails none. The gate stops accepting
// connections, and tells its callers to make further calls on a new one, which
// waits in the socket's queue for whoever accepts next. Calls in flight carry on.
//
// resume makes this gate accept again. That takes a listener with a SetDeadline
// method, as a Unix socket's has; Divert closes any other.
func (g *Gate) Divert() (resume func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.endShift()
	ended := g.shift
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.shift == ended && g.open.Err() == nil {
			g.shift = g.newShift()
			ended.next = g.shift
			close(ended.relieved)
		}
	}
}

// shift is one gRPC server's time on the listeners. A server that has sent its
// callers away cannot take new ones, so each return from a diversion has its own.
type shift struct {
	server   *grpc.Server
	over     atomic.Bool
	next     *shift
	relieved chan struct{} // closed once next is set
}

func (g *Gate) currentShift() *shift {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.shift
}

// newShift needs mu.
func (g *Gate) newShift() *shift {
	s := &shift{server: g.newServer(), relieved: make(chan struct{})}
	g.servers = append(g.servers, s.server)
	return s
}

// endShift reports whether there was a shift to end. It needs mu.
func (g *Gate) endShift() bool {
	if g.shift.over.Swap(true) {
		return false
	}
	g.draining.Go(g.shift.server.GracefulStop)
	return true
}

// loan is a listener that a server may close without closing the socket.
type loan struct {
	net.Listener
	accepting sync.Mutex // held for the whole of an Accept
	closed    atomic.Bool
	returned  chan struct{} // closed once the server accepts no more
	// lost is set, before returned is closed, if the socket had to be closed after all.
	lost bool
}

func lend(l net.Listener) *loan { return &loan{Listener: l, returned: make(chan struct{})} }

func (l *loan) Accept() (net.Conn, error) {
	l.accepting.Lock()
	defer l.accepting.Unlock()
	if l.closed.Load() {
		return nil, net.ErrClosed
	}
	return l.Listener.Accept()
}

func (l *loan) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	defer close(l.returned)
	socket, ok := l.Listener.(interface{ SetDeadline(time.Time) error })
	if !ok || socket.SetDeadline(time.Unix(1, 0)) != nil {
		l.lost = true
		return l.Listener.Close()
	}
	// The deadline in the past has to end the Accept in progress before it is lifted.
	l.accepting.Lock()
	defer l.accepting.Unlock()
	return socket.SetDeadline(time.Time{})
}
