package runner

import (
	"context"
	"slices"
	"time"

	"github.com/lastout/lastout/cri"
	"github.com/lastout/lastout/shutdown"
)

// holdSlack is how far past its planned wake a termination may be before the
// gate concludes that it is stuck and lets the held call through.
const holdSlack = 10 * time.Second

// Ticket is a call of the kubelet's that a termination has taken charge of.
type Ticket struct {
	s       *stop
	id      string
	call    shutdown.Call
	verdict chan bool          // true to forward the call, false to answer it
	held    chan time.Duration // each value renews the hold

	// The rest is guarded by the Runner's mu.
	passes    bool
	released  bool
	forwarded time.Time
}

// Ask hands a call for instance id to its pod's termination, after edit has had
// its say as in [Runner.Edit]. It returns nil if the call concerns no termination
// and may go through. then runs once the call is recorded, under the same lock.
func (r *Runner) Ask(uid, id string, call shutdown.Call,
	edit func(*shutdown.Termination, time.Time) *shutdown.Termination, then func(*shutdown.Termination, time.Time),
) *Ticket {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &Ticket{id: id, call: call, verdict: make(chan bool, 1), held: make(chan time.Duration, 1)}
	if r.life.Err() != nil {
		return c // never released: the call is cut when the gate stops
	}
	if c.s = r.edit(uid, edit); c.s == nil {
		return nil
	}
	t, now := c.s.t, r.Now()
	if _, member := t.Container(id); !member {
		return nil
	}
	var inFlight []shutdown.Call
	for _, other := range c.s.calls {
		inFlight = append(inFlight, other.call)
	}
	c.passes = t.Ask(now, call, inFlight)
	then(t, now)
	c.s.calls = append(c.s.calls, c)
	return c
}

// Wait blocks until the call's turn, and reports whether to forward it. If not,
// it is a hook that has been run already. hold is told how long the wait may last.
func (c *Ticket) Wait(ctx context.Context, hold func(time.Duration)) (forward bool, err error) {
	for {
		select {
		case forward := <-c.verdict:
			return forward, nil
		case limit := <-c.held:
			hold(limit)
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// Done reports how the call ended: with the runtime's answer, or with Wait's error.
func (c *Ticket) Done(err error) {
	s := c.s
	if s == nil {
		return
	}
	if err == nil && !c.call.Hook {
		s.exited(c.id)
	}
	var forwarded bool
	s.change(func(t *shutdown.Termination, now time.Time) {
		s.calls = slices.DeleteFunc(s.calls, func(other *Ticket) bool { return other == c })
		forwarded = !c.forwarded.IsZero()
		if err == nil || c.call.Hook && !cri.Lost(err) {
			return
		}
		t.Interrupt(now, "a call of the kubelet's was cut off", false)
		if forwarded && !c.call.Hook && now.Sub(c.forwarded) <= deliveredAfter && t.Driver != shutdown.Observer {
			s.again = append(s.again, shutdown.Live{ID: c.id})
		}
	})
	if forwarded && c.call.Hook {
		s.hookEnded(c.call.Container, err)
	}
}

// release needs the Runner's mu. The function that it returns lets the call go.
func (c *Ticket) release(forward bool, now time.Time) func() {
	if c.released = true; forward {
		c.forwarded = now
	}
	return func() { c.verdict <- forward }
}

// waitingFor returns the held call that would carry out an action.
func (s *stop) waitingFor(a shutdown.Action) *Ticket {
	for _, c := range s.calls {
		matches := a.Verb == shutdown.RunHook && c.call.Hook || a.Verb == shutdown.Signal && !c.call.Hook
		if matches && c.id == a.ID && !c.released {
			return c
		}
	}
	return nil
}

// review releases the calls that have nothing left to wait for, and renews the
// hold of the others.
func (s *stop) review(now, wake time.Time, over bool) (tell []func()) {
	t := s.t
	for _, c := range s.calls {
		switch {
		case c.released:
		case c.passes || over && !c.call.Hook:
			tell = append(tell, c.release(true, now))
		case t.Driver == shutdown.Observer:
			t.Pass(now, c.call)
			tell = append(tell, c.release(true, now))
		case c.call.Hook && (over || t.HookOver(c.call.Container)):
			tell = append(tell, c.release(false, now))
		case !c.call.Hook && t.MayStop(c.id):
			tell = append(tell, c.release(true, now))
		default:
			select {
			case <-c.held:
			default:
			}
			c.held <- wake.Sub(now) + holdSlack
		}
	}
	return tell
}
