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

// outcome is what an interceptor returned, or why it lost the call.
type outcome struct {
	body  []byte
	err   error
	fault error
	// overtaken says that the call went on before the interceptor had forwarded it.
	overtaken bool
}

func (*outcome) Error() string { return errCallOver.Error() }

// Overtaken reports whether the gate stopped waiting for the interceptor that has this
// context, and sent its call to the runtime as it came. The interceptor gets no reply.
func Overtaken(ctx context.Context) bool {
	v, ok := errors.AsType[*outcome](context.Cause(ctx))
	return ok && v.overtaken
}

// guard supervises one intercepted call. The first of the interceptor's
// return, its failure and the caller's leaving settles the call.
type guard struct {
	gate    *Gate
	caller  context.Context
	method  string
	request []byte

	// open ends when the call is settled. Its cause is an *outcome, unless the caller left.
	open     context.Context
	settle   context.CancelCauseFunc
	answered chan struct{} // closed once upstream is set

	mu       sync.Mutex // guards the rest; once open has ended, only upstream and received change
	timer    *time.Timer
	deadline time.Time
	held     bool
	sent     bool    // Forward has been called
	upstream *answer // Forward's result, without its body
	received []byte  // that body
}

func newGuard(caller context.Context, g *Gate, method string, request []byte) *guard {
	gd := &guard{gate: g, caller: caller, method: method, request: request, answered: make(chan struct{})}
	gd.open, gd.settle = context.WithCancelCause(caller)
	return gd
}

// run starts the interceptor, which ends by calling finish or fail, and returns
// the caller's answer.
func (gd *guard) run(interceptor func(context.Context)) answer {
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
		interceptor(gd.open)
	})

	<-gd.open.Done()
	v, ok := errors.AsType[*outcome](context.Cause(gd.open))
	if !ok {
		v = &outcome{err: status.FromContextError(gd.caller.Err()).Err()}
	}
	gd.mu.Lock()
	gd.timer.Stop()
	if v.fault != nil {
		gd.mu.Unlock()
		return gd.letThrough(v.fault)
	}
	defer gd.mu.Unlock()
	var a answer
	if gd.upstream != nil {
		a = *gd.upstream
	}
	// A call that ends while the runtime still has it has no added time to report.
	a.held = gd.held || gd.forwarding()
	a.body, a.err = frameOf(v.body), v.err
	return a
}

// letThrough answers a lost call as the runtime does.
func (gd *guard) letThrough(fault error) answer {
	g, name := gd.gate, path.Base(gd.method)
	// Reported on the side: a blocked log may be the very reason for the fault.
	g.interceptors.Go(func() {
		if g.opts.OnFault != nil {
			g.callback("OnFault", func() { g.opts.OnFault(name) })
		}
		g.opts.Log.Error("letting a call through unchecked", "method", name, "error", fault)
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
	if gd.open.Err() == nil {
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
	case gd.open.Err() != nil:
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
	if gd.open.Err() == nil {
		gd.held = true
		gd.allow(limit)
	}
}

func (gd *guard) expire() {
	gd.mu.Lock()
	defer gd.mu.Unlock()
	// The timer may have fired just as Hold or Forward took the lock.
	if !gd.forwarding() && !time.Now().Before(gd.deadline) {
		gd.settle(&outcome{fault: errStuck, overtaken: !gd.sent})
	}
}

func (gd *guard) finish(body []byte, err error) { gd.settle(&outcome{body: body, err: err}) }

func (gd *guard) fail(reason error) { gd.settle(&outcome{fault: reason}) }

// The methods below need mu.

func (gd *guard) forwarding() bool { return gd.sent && gd.upstream == nil }

func (gd *guard) allow(limit time.Duration) {
	gd.deadline = time.Now().Add(limit)
	gd.timer.Reset(limit)
}
