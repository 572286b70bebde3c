package gate

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	"google.golang.org/grpc/peer"
)

// listener ties each connection to the gate's life and labels its peer.
type listener struct {
	net.Listener
	gate *Gate
}

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err // unwrapped: gRPC asks it whether it is temporary
	}
	return &conn{
		Conn: c, closed: l.gate.traffic.connect(),
		peer: &peerAddr{isKubelet: sync.OnceValue(func() (is bool) {
			l.gate.callback("IsKubelet", func() { is = l.gate.opts.IsKubelet(c) })
			return is
		})},
		// gRPC's own Stop waits two minutes for a peer that connects and says nothing.
		release: context.AfterFunc(l.gate.open, func() { _ = c.Close() }),
	}, nil
}

type conn struct {
	net.Conn
	peer    *peerAddr
	release func() bool
	closed  func()
}

func (c *conn) RemoteAddr() net.Addr { return c.peer }

func (c *conn) Close() error {
	c.release()
	c.closed()
	return c.Conn.Close()
}

// peerAddr carries what is known of a connection to its calls.
type peerAddr struct{ isKubelet func() bool }

func (*peerAddr) Network() string { return "unix" }
func (*peerAddr) String() string  { return "@" }

func fromKubelet(ctx context.Context) bool {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return false
	}
	addr, ok := p.Addr.(*peerAddr)
	return ok && addr.isKubelet()
}

// peerName returns the name of the process that opened c, or "" if unknown.
func peerName(c net.Conn) string {
	sc, ok := c.(syscall.Conn)
	if !ok {
		return ""
	}
	raw, err := sc.SyscallConn()
	if err != nil {
		return ""
	}
	var cred *syscall.Ucred
	var credErr error
	err = raw.Control(func(fd uintptr) {
		cred, credErr = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	if err != nil || credErr != nil {
		return ""
	}
	comm, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", cred.Pid))
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(string(comm), "\n")
}
