package gate

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime/debug"
	"sync"
	"time"

	"google.golang.org/grpc/status"
)

// stuckAfter is how long an interceptor may think without a Hold.
const stuckAfter = 1500 * time.Millisecond

var (
	errStuck     = errors.New("interceptor ran out of time")
	errCallOver  = errors.New("gate: the interceptor no longer has the call")
	errForwarded = errors.New("gate: the call has already been forwarded")
)

// guard supervises one intercepted call. The first of the interceptor's
// return, its failure and the caller's leaving settles the call.
type guard struct {
	gate    *Gate
	caller  context.Context
	method  string
	request []byte

	settled  chan struct{} // closed when over is set
	answered chan struct{} // closed once upstream is set

	mu       sync.Mutex // guards the rest
	timer    *time.Timer
	deadline time.Time
	held     bool
	sent     bool    // Forward has been called
	upstream *answer // Forward's result, without its body
	received []byte  // that body
	over     bool    // once set, only upstream and received still change
	fault    error   // why the interceptor lost the call
	body     []byte
	err      error
}

func newGuard(caller context.Context, g *Gate, method string, request []byte) *guard {
	return &guard{
		gate: g, caller: caller, method: method, request: request,
		settled: make(chan struct{}), answered: make(chan struct{}),
	}
}

// run starts the interceptor, which ends by calling finish or fail, and returns
// the caller's answer.
func (gd *guard) run(interceptor func(context.Context)) answer {
	ctx, cancel := context.WithCancel(gd.caller)
	gd.mu.Lock()
	gd.deadline = time.Now().Add(stuckAfter)
	gd.timer = time.AfterFunc(stuckAfter, gd.expire)
	gd.mu.Unlock()
	gd.gate.interceptors.Go(func() {
		defer func() {
			if p := recover(); p != nil {
				gd.fail(fmt.Errorf("interceptor panicked: %v\n%s", p, debug.Stack()))
			}
		}()
		interceptor(ctx)
	})

	select {
	case <-gd.settled:
	case <-gd.caller.Done():
		gd.finish(nil, status.FromContextError(gd.caller.Err()).Err())
	}
	cancel()

	gd.mu.Lock()
	if gd.fault != nil {
		gd.mu.Unlock()
		return gd.letThrough()
	}
	defer gd.mu.Unlock()
	var a answer
	if gd.upstream != nil {
		a = *gd.upstream
	}
	// A call that ends while the runtime still has it has no added time to report.
	a.held = gd.held || gd.forwarding()
	a.body, a.err = frameOf(gd.body), gd.err
	return a
}

// letThrough answers a lost call as the runtime does.
func (gd *guard) letThrough() answer {
	g, name := gd.gate, path.Base(gd.method)
	// Reported on the side: a blocked log may be the very reason for the fault.
	g.interceptors.Go(func() {
		if g.opts.OnFault != nil {
			g.callback("OnFault", func() { g.opts.OnFault(name) })
		}
		g.opts.Log.Error("letting a call through unchecked", "method", name, "error", gd.fault)
	})
	var a answer
	if gd.sent {
		<-gd.answered
		a = *gd.upstream
		a.body = frameOf(gd.received)
	} else {
		a = g.forwardUnary(gd.caller, gd.method, new(frameOf(gd.request)))
	}
	a.held = gd.held
	return a
}

func (gd *guard) forward(request []byte) ([]byte, error) {
	if err := gd.claim(); err != nil {
		return nil, err
	}
	a := gd.gate.forwardUnary(gd.caller, gd.method, new(frameOf(request)))
	received := a.body.data.Materialize()
	a.body.free()

	gd.mu.Lock()
	defer gd.mu.Unlock()
	gd.upstream, gd.received = &a, received
	close(gd.answered)
	if !gd.over {
		gd.allow(stuckAfter)
	}
	return received, a.err
}

// claim takes the call's one right to be forwarded.
func (gd *guard) claim() error {
	gd.mu.Lock()
	defer gd.mu.Unlock()
	switch {
	case gd.caller.Err() != nil:
		return status.FromContextError(gd.caller.Err()).Err()
	case gd.over:
		return errCallOver
	case gd.sent:
		return errForwarded
	}
	gd.sent = true
	gd.timer.Stop()
	return nil
}

// reply returns the runtime's response, if there is one yet.
func (gd *guard) reply() []byte {
	gd.mu.Lock()
	defer gd.mu.Unlock()
	return gd.received
}

func (gd *guard) hold(limit time.Duration) {
	gd.mu.Lock()
	defer gd.mu.Unlock()
	if !gd.over {
		gd.held = true
		gd.allow(limit)
	}
}

func (gd *guard) expire() {
	gd.mu.Lock()
	defer gd.mu.Unlock()
	// The timer may have fired just as Hold or Forward took the lock.
	if !gd.forwarding() && !time.Now().Before(gd.deadline) && gd.settle() {
		gd.fault = errStuck
	}
}

func (gd *guard) finish(body []byte, err error) {
	gd.mu.Lock()
	defer gd.mu.Unlock()
	if gd.settle() {
		gd.body, gd.err = body, err
	}
}

func (gd *guard) fail(reason error) {
	gd.mu.Lock()
	defer gd.mu.Unlock()
	if gd.settle() {
		gd.fault = reason
	}
}

// The methods below need mu.

func (gd *guard) forwarding() bool { return gd.sent && gd.upstream == nil }

func (gd *guard) allow(limit time.Duration) {
	gd.deadline = time.Now().Add(limit)
	gd.timer.Reset(limit)
}

// settle ends the interceptor's say, and reports whether it still had one.
func (gd *guard) settle() bool {
	if gd.over {
		return false
	}
	gd.over = true
	gd.timer.Stop()
	close(gd.settled)
	return true
}
