package shutdown

import (
	"slices"
	"time"
)

const (
	// killWait is how long later tiers wait for a SIGKILL to take effect.
	killWait = 2 * time.Second
	// patience is how long a termination outlasts its last deadline before it
	// gives up on a container that does not die.
	patience = 5 * time.Second
	// resendLimit is how much longer it tries while the runtime refuses its calls.
	resendLimit = 20 * time.Second
	// callWait is how long after it is due the kubelet's call for a container may
	// still come. After that, the kubelet is not stopping this container yet.
	callWait    = 3 * time.Second
	maxRestarts = 3
)

// Next returns what to do at now, and when to ask again if no event comes
// first. It changes nothing: record each action with [Termination.Did].
func (t *Termination) Next(now time.Time) (do []Action, wake time.Time) {
	s := t.at(now)
	switch {
	case t.Driver == Observer:
	case t.Guess:
		s.guess()
	default:
		s.sequence()
	}
	s.reached(s.end())
	return s.do, s.wake
}

// Done reports whether the termination is over: everything has exited, or
// waiting longer is of no use. Carry out what Next returns before asking.
func (t *Termination) Done(now time.Time) bool { return !now.Before(t.at(now).end()) }

// step is one evaluation of a termination.
type step struct {
	*Termination
	now       time.Time
	all       []*progress
	callsLost bool

	do   []Action
	wake time.Time
}

func (t *Termination) at(now time.Time) *step {
	return &step{Termination: t, now: now, all: t.fold(), callsLost: t.interrupted()}
}

// reached reports whether the time has come, and otherwise asks to be woken for it.
func (s *step) reached(at time.Time) bool {
	if !s.now.Before(at) {
		return true
	}
	if s.wake.IsZero() || at.Before(s.wake) {
		s.wake = at
	}
	return false
}

func (s *step) act(verb Verb, c *progress, why string) {
	a := Action{Verb: verb, Container: c.Name, ID: c.id, Why: why}
	if verb == RunHook {
		hook := *c.PreStop
		if hook.Kind == HookSleep && !c.hookStart.IsZero() {
			hook.Sleep = max(0, c.hookStart.Add(hook.Sleep).Sub(s.now))
		}
		a.Hook = &hook
	}
	s.do = append(s.do, a)
}

// end is when the termination is over, as things stand.
func (s *step) end() time.Time {
	last, waiting := s.Deadline, false
	for _, c := range s.all {
		if !c.gone() && (!s.Guess || c.touched()) {
			resent := earlier(s.Resent[c.id], s.Deadline.Add(resendLimit))
			last, waiting = later(last, later(c.signalled, resent)), true
		}
	}
	switch {
	case waiting:
		return last.Add(Floor + patience)
	case s.Guess:
		// Evidence may still come, which makes this a termination worth reporting.
		return s.Start.Add(evidenceWait)
	}
	return s.Start
}

func (s *step) sequence() {
	tiers := s.tiers()
	reserve := s.reserve()
	appsDeadline := s.Deadline.Add(-keptAfter(0, len(tiers)-1, reserve))
	appsDraining := slices.ContainsFunc(tiers[0], (*progress).awaited) && s.now.Before(appsDeadline)
	timeUp := s.reached(s.Deadline)

	cleared, skipped := true, false
	for i, tier := range tiers {
		deadline := s.Deadline.Add(-keptAfter(i, len(tiers)-1, reserve))
		if !slices.ContainsFunc(s.all, func(c *progress) bool { return c.Role == Sidecar && !c.gone() }) {
			deadline = s.Deadline // no sidecar is left to use the reserve
		}
		turn := turn{open: cleared || timeUp, deadline: deadline, sure: !skipped}
		switch {
		case i == 0:
			turn.why = "apps stop first"
		case !cleared:
			turn.why = "the pod's time has run out"
		case skipped:
			turn.why = "the kubelet is not stopping the containers before it"
		default:
			turn.why = "the containers before it have stopped"
		}
		for _, c := range tier {
			if c.running() {
				s.advance(c, turn)
			} else if appsDraining && s.revivable(c) {
				s.act(Restart, c, "it stopped while its app was draining")
			}
			switch {
			case !c.awaited():
			case !c.killed.IsZero() && s.reached(c.killed.Add(killWait)):
			case (i == 0 || skipped) && s.unasked(c):
				skipped = true
			default:
				cleared = false
			}
		}
	}
}

// turn is what a tier's members need to know.
type turn struct {
	// open is set once the tier may be signalled; sure, if that rests on exits alone.
	open, sure bool
	deadline   time.Time
	why        string
}

// tiers groups the members. The apps come first, even if there are none; tiers
// that never ran get no share of the reserve.
func (s *step) tiers() [][]*progress {
	tiers := [][]*progress{nil}
	last := 0
	for _, c := range s.all {
		if c.id == "" {
			continue
		}
		if c.Tier != last {
			tiers, last = append(tiers, nil), c.Tier
		}
		tiers[len(tiers)-1] = append(tiers[len(tiers)-1], c)
	}
	return tiers
}

// fullReserve is the reserve before any hook has shrunk it.
func (t *Termination) fullReserve() time.Duration {
	return t.Plan.Reserve.Of(min(t.Plan.Grace, t.Deadline.Sub(t.Start)))
}

func (s *step) reserve() time.Duration {
	reserve := s.fullReserve()
	for _, c := range s.all {
		if c.Role != App || c.PreStop == nil || c.id == "" {
			continue
		}
		end := firstSet(c.hookEnd, c.signalled, c.exited)
		if end.IsZero() {
			if end = s.now; s.inHook(c) {
				end = s.Deadline
			}
		}
		reserve = s.Plan.Reserve.afterHook(reserve, s.Deadline.Sub(end))
	}
	return reserve
}

func firstSet(times ...time.Time) time.Time {
	for _, at := range times {
		if !at.IsZero() {
			return at
		}
	}
	return time.Time{}
}

// advance takes a running container through hook, signal and kill.
func (s *step) advance(c *progress, turn turn) {
	deadline := turn.deadline
	if c.Kind == Ephemeral {
		deadline = s.Deadline
	}
	if !c.signalled.IsZero() {
		// Where the plan equals a stock node's, the runtime's own timer does the killing.
		mayKill := !s.Gentle && (s.Driver == Lastout || s.Plan.NeedsOrder() || !s.Limit.IsZero())
		if mayKill && c.killed.IsZero() && s.reached(later(deadline, later(c.signalled, s.Resent[c.id]).Add(Floor))) {
			s.act(Kill, c, s.budgetOf(c, deadline)+" has run out")
		}
		return
	}

	why, cut := turn.why, false
	if s.inHook(c) {
		if s.mayStartHook(c) && (turn.open || !c.Deferred) && s.now.Before(s.Deadline) {
			s.act(RunHook, c, "")
		}
		// A hook may use the whole grace, as under the kubelet, unless the time
		// after this tier's deadline is promised to others.
		limit := s.Deadline
		if deadline.Before(limit) && (c.Role == Sidecar || s.Plan.Reserve.Source == ReserveAnnotated) {
			limit, cut = deadline.Add(-Floor), true
		}
		if !s.reached(limit) {
			return
		}
		why = "its preStop hook has used up its time"
	}
	if turn.open && s.maySignal(c, turn, cut) {
		s.act(Signal, c, why)
	}
}

// budgetOf names the budget that ends at a container's deadline.
func (s *step) budgetOf(c *progress, deadline time.Time) string {
	whose := "the pod's grace"
	if s.Limit.Equal(s.Deadline) && s.Deadline.Sub(s.Start) < s.Plan.Grace {
		whose = "the time that the node's shutdown gave the pod"
	}
	switch {
	case !deadline.Before(s.Deadline):
		return whose
	case c.Role == App:
		return "the apps' time (" + whose + " less a reserve of " + s.Deadline.Sub(deadline).Round(100*time.Millisecond).String() + ")"
	}
	return "its share of the sidecars' reserve"
}

// inHook reports whether the container's hook is running or still to run.
func (s *step) inHook(c *progress) bool {
	switch {
	case c.PreStop == nil || !c.hookEnd.IsZero():
		return false
	case s.Driver == Lastout || c.hookLost || !c.hookStart.IsZero() || !c.hookAsked.IsZero():
		return true
	case !c.stopAsked.IsZero():
		return false
	case c.hasHook(HookSleep):
		return !s.reached(s.Start.Add(c.PreStop.Sleep))
	}
	// The kubelet's httpGet does not cross the gate, and its exec is yet to come.
	return true
}

func (s *step) mayStartHook(c *progress) bool {
	if c.hookLost {
		return true
	}
	return c.hookStart.IsZero() && (s.Driver == Lastout || !c.hookAsked.IsZero() || s.callsLost && c.hasHook(HookExec))
}

// maySignal says whether the signal is ours to send, or has to wait for the kubelet's call.
func (s *step) maySignal(c *progress, turn turn, hookCut bool) bool {
	switch {
	case s.Driver == Lastout || !c.stopAsked.IsZero():
		return true
	case !s.Limit.IsZero() && !s.now.Before(s.Deadline):
		return true // the node cannot wait for the kubelet
	case c.Role == Sidecar:
		// The kubelet asks for a native sidecar only when the runtime has reported
		// the other exits, which is late, and never once a call has failed.
		return turn.sure && (s.Plan.NeedsOrder() || s.callsLost)
	case s.Plan.Blind && c.hookStart.IsZero():
		return false
	}
	return s.callsLost || hookCut
}

// unasked reports whether the kubelet has shown that it is not stopping this
// container yet. Either it is a native sidecar that we took for an app, or the
// kubelet is busy with the very call that we hold. Waiting would stall both.
func (s *step) unasked(c *progress) bool {
	if s.Driver != Kubelet || s.callsLost || !c.stopAsked.IsZero() || !c.signalled.IsZero() {
		return false
	}
	due := s.Start
	switch {
	case !c.hookEnd.IsZero():
		due = c.hookEnd
	case !c.hookAsked.IsZero():
		return false
	case c.hasHook(HookSleep):
		due = due.Add(c.PreStop.Sleep)
	case c.hasHook(HookHTTP):
		return s.Plan.Blind && s.reached(s.Deadline.Add(-s.fullReserve()))
	}
	return s.reached(due.Add(callWait))
}

func (s *step) revivable(c *progress) bool {
	return c.Role == Sidecar && c.gone() && c.signalled.IsZero() && !c.abandoned &&
		c.restarts < maxRestarts && slices.Contains(s.Revivable, c.Name)
}
