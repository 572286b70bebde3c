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

// moment is a termination as it stands at one time, and what is due then.
type moment struct {
	*Termination
	now       time.Time
	all       []*progress
	callsLost bool

	do   []Action
	wake time.Time
}

func (t *Termination) at(now time.Time) *moment {
	return &moment{Termination: t, now: now, all: t.fold(), callsLost: t.interrupted()}
}

// reached reports whether the time has come, and otherwise asks to be woken for it.
func (s *moment) reached(at time.Time) bool {
	if !s.now.Before(at) {
		return true
	}
	if s.wake.IsZero() || at.Before(s.wake) {
		s.wake = at
	}
	return false
}

func (s *moment) act(verb Verb, c *progress, why string) {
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
func (s *moment) end() time.Time {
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

func (s *moment) sequence() {
	tiers := s.tiers()
	killAt, yieldAt := s.shares(len(tiers), s.Deadline), s.shares(len(tiers), s.horizon())
	appsDraining := slices.ContainsFunc(tiers[0], (*progress).awaited) && s.now.Before(yieldAt[0])
	timeUp := s.reached(s.horizon())

	cleared, skipped, overtaken := true, false, false
	for i, tier := range tiers {
		turn := turn{maySignal: cleared || timeUp, earlierTiersExited: !skipped, killAt: killAt[i], yieldAt: yieldAt[i]}
		switch {
		case i == 0:
			turn.why = "apps stop first"
		case s.hurried() && (overtaken || !cleared):
			turn.why = "the node's shutdown has to move on"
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
			case s.hurried() && !c.signalled.IsZero() && s.reached(later(turn.yieldAt, c.signalled.Add(Floor))):
				overtaken = true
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
	maySignal, earlierTiersExited bool
	// yieldAt is when the next tier has to begin. It is before killAt only in a hurry.
	killAt, yieldAt time.Time
	why             string
}

// hurried reports whether the node's shutdown moves on before the pod's grace ends.
func (t *Termination) hurried() bool { return !t.MoveOn.IsZero() && t.MoveOn.Before(t.Deadline) }

// horizon is the time by which every container has had its signal.
func (t *Termination) horizon() time.Time {
	if t.hurried() {
		return t.MoveOn
	}
	return t.Deadline
}

// shares returns when each tier's share of the time until end runs out.
func (s *moment) shares(tiers int, end time.Time) []time.Time {
	var reserve time.Duration
	if slices.ContainsFunc(s.all, func(c *progress) bool { return c.Role == Sidecar && !c.gone() }) {
		reserve = s.reserve(end)
	}
	ends := make([]time.Time, tiers)
	for i := range ends {
		ends[i] = end.Add(-keptAfter(i, tiers-1, reserve))
	}
	return ends
}

// tiers groups the members. The apps come first, even if there are none; tiers
// that never ran get no share of the reserve.
func (s *moment) tiers() [][]*progress {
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

// fullReserve is the reserve out of the time until end, before any hook has shrunk it.
func (t *Termination) fullReserve(end time.Time) time.Duration {
	return t.Plan.Reserve.Of(min(t.Plan.Grace, end.Sub(t.Start)))
}

func (s *moment) reserve(end time.Time) time.Duration {
	reserve := s.fullReserve(end)
	for _, c := range s.all {
		if c.Role != App || c.PreStop == nil || c.id == "" {
			continue
		}
		hookEnd := firstSet(c.hookEnd, c.signalled, c.exited)
		switch {
		case !hookEnd.IsZero():
		case s.inHook(c):
			hookEnd = end
		default:
			hookEnd = s.now
		}
		reserve = s.Plan.Reserve.afterHook(reserve, end.Sub(hookEnd))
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
func (s *moment) advance(c *progress, turn turn) {
	if c.Kind == Ephemeral {
		turn.killAt, turn.yieldAt = s.Deadline, s.horizon()
	}
	if !c.signalled.IsZero() {
		// Where the plan equals a stock node's, the runtime's own timer does the killing.
		mayKill := !s.Gentle && (s.Driver == Lastout || s.Plan.NeedsOrder() || !s.Limit.IsZero())
		if mayKill && c.killed.IsZero() && s.reached(later(turn.killAt, later(c.signalled, s.Resent[c.id]).Add(Floor))) {
			s.act(Kill, c, s.budgetOf(c, turn.killAt)+" has run out")
		}
		return
	}

	why, cut := turn.why, false
	if s.inHook(c) {
		if s.mayStartHook(c) && (turn.maySignal || !c.Deferred) && s.now.Before(s.horizon()) {
			s.act(RunHook, c, "")
		}
		// A hook may use the whole grace, as under the kubelet, unless the time
		// after this tier's deadline is promised to others.
		limit := s.horizon()
		if turn.yieldAt.Before(limit) && (c.Role == Sidecar || s.Plan.Reserve.Source == ReserveAnnotated) {
			limit, cut = turn.yieldAt.Add(-Floor), true
		}
		if !s.reached(limit) {
			return
		}
		why = "its preStop hook has used up its time"
	}
	if turn.maySignal && s.oursToSignal(c, turn, cut) {
		s.act(Signal, c, why)
	}
}

// budgetOf names the budget that ends at a container's deadline.
func (s *moment) budgetOf(c *progress, deadline time.Time) string {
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
func (s *moment) inHook(c *progress) bool {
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

func (s *moment) mayStartHook(c *progress) bool {
	if c.hookLost {
		return true
	}
	return c.hookStart.IsZero() && (s.Driver == Lastout || !c.hookAsked.IsZero() || s.callsLost && c.hasHook(HookExec))
}

// oursToSignal says whether the signal is ours to send, or has to wait for the kubelet's call.
func (s *moment) oursToSignal(c *progress, turn turn, hookCut bool) bool {
	switch {
	case s.Driver == Lastout || !c.stopAsked.IsZero():
		return true
	case !s.Limit.IsZero() && !s.now.Before(s.horizon()):
		return true // the node cannot wait for the kubelet
	case c.Role == Sidecar:
		// The kubelet asks for a native sidecar only when the runtime has reported
		// the other exits, which is late, and never once a call has failed.
		return turn.earlierTiersExited && (s.Plan.NeedsOrder() || s.callsLost)
	case s.Plan.Blind && c.hookStart.IsZero():
		return false
	}
	return s.callsLost || hookCut
}

// unasked reports whether the kubelet has shown that it is not stopping this
// container yet. Either it is a native sidecar that we took for an app, or the
// kubelet is busy with the very call that we hold. Waiting would stall both.
func (s *moment) unasked(c *progress) bool {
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
		return s.Plan.Blind && s.reached(s.Deadline.Add(-s.fullReserve(s.Deadline)))
	}
	return s.reached(due.Add(callWait))
}

func (s *moment) revivable(c *progress) bool {
	return c.Role == Sidecar && c.gone() && c.signalled.IsZero() && !c.abandoned &&
		c.restarts < maxRestarts && slices.Contains(s.Revivable, c.Name)
}
