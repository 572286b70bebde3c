package stop

import (
	"slices"
	"time"

	"github.com/lastout/lastout/shutdown"
	"github.com/lastout/lastout/shutdown/machine"
)

// Ask takes charge of the kubelet's call for the hook or the stop of one of the stop's instances.
// The call must name its Container. hookMayBeMissed says that the kubelet may have asked for that
// container's hook where the stop could not see it, as while the daemon was away.
func (s *Stop) Ask(call machine.Call, hookMayBeMissed bool) {
	inFlight, c := s.calls.InFlight(machine.ForStop), s.newest(call.Container)
	s.followNewBeginning(call, len(inFlight))
	isHook := call.Kind == machine.CallExec
	kubeletRunsNoHook := s.evidence == loneCall && s.plan.Grace == 0 // in a restart with no grace
	if !isHook && hookMayBeMissed && !kubeletRunsNoHook && s.mode == following && c.HasHook(shutdown.HookExec) && !c.asked() && !c.hookBegan() {
		s.record(shutdown.HookLost, c.Name, "the gate was away when the kubelet ran it")
	}
	if !isHook && c.hookUnwatched {
		c.hookUnwatched = false
		s.record(shutdown.HookDone, c.Name, "run by the kubelet")
	}
	s.followLateBeginning(call)
	s.readGrace(call, inFlight)
	s.fitDelayToCall(call, s.step.Now)
	if isHook {
		s.record(shutdown.HookAsked, c.Name, "")
	} else {
		s.record(shutdown.StopAsked, c.Name, "")
	}
	if slices.ContainsFunc(inFlight, func(other *machine.Taken) bool { return s.isForAnother(other, c) }) {
		s.callsMet()
	}

	taken := s.calls.Take(call, machine.ForStop)
	taken.BeforeDeletion = !s.pod.Announced()
	// After a lone call, a repeated hook may be the start of a new stop.
	taken.NeedsNoTurn = s.mode == observing || s.evidence == loneCall && isHook && c.hookBegan()
	if taken.NeedsNoTurn {
		s.recordPassed(taken)
	}
	if s.pod.Announced() || s.pod.Rules().KubeletLeads() && s.loneStopMeansPodStop(c.Name) {
		s.confirm()
	}
	s.makeUpForLostCall(call)
}

// isForAnother reports whether a call shows that the kubelet is stopping a container other than c.
// A hook that the kubelet has abandoned does not: it may outlast its own container's stop.
func (s *Stop) isForAnother(call *machine.Taken, c *instance) bool {
	abandoned := call.Kind == machine.CallExec && !s.newest(call.Container).stopAsked.IsZero()
	return call.Kind != machine.CallStopSandbox && call.Container != c.Name && !abandoned
}

// loneStopMeansPodStop reports whether this is the pod's one regular container, with no probe or
// change that would restart it. No second call can then come as evidence.
func (s *Stop) loneStopMeansPodStop(container string) bool {
	plan := s.pod.Plan()
	m, _ := s.plan.Member(container)
	return !plan.Blind && !m.StopsAlone && m.Kind == shutdown.Regular &&
		!slices.ContainsFunc(plan.Members, func(o shutdown.Member) bool { return o.Name != container && o.Kind != shutdown.Native })
}

// AskSandbox takes charge of the stop of the pod's sandbox. The runtime kills whatever still runs in
// a sandbox that is stopped, and the kubelet (killPodWithSyncResult) stops it as soon as its container
// stops have returned, even if they failed because the gate restarted. So lastout first finishes the stop itself.
func (s *Stop) AskSandbox(call machine.Call) {
	s.prove()
	if len(s.running()) > 0 && s.mode != driving {
		s.interrupt("the kubelet moved on to the sandbox")
		s.takeOver(atSandbox)
	}
	s.calls.Take(call, machine.ForStop)
}

// recordPassed notes that a call goes to the runtime without waiting for a turn.
func (s *Stop) recordPassed(call *machine.Taken) {
	kind := shutdown.Signalled
	if call.Kind == machine.CallExec {
		kind = shutdown.HookStarted
	}
	s.record(kind, call.Container, "the kubelet asked")
}

// CallEnded follows the end of one of the stop's calls, which is off the list by now.
func (s *Stop) CallEnded(call *machine.Taken, end machine.CallEnded) {
	isStop, isHook := call.Kind == machine.CallStop, call.Kind == machine.CallExec
	switch {
	case isStop && end.Overtaken:
		s.stopOvertook(call)
	case isHook && end.Overtaken && !call.Forwarded && !s.newest(call.Container).hookBegan():
		s.recordPassed(call)
		s.newest(call.Container).hookUnwatched = true
	case isStop && end.Err == nil:
		s.Exited(call.Target)
	case isStop || isHook && end.Lost:
		s.kubeletHungUp = s.kubeletHungUp || end.HungUp
		if end.HungUp && call.BeforeDeletion {
			s.doubt()
		}
		// A kubelet that has cancelled a restart comes back with calls for all that it means to stop.
		if !end.HungUp || !s.MayBeRestart() {
			s.interrupt("a call of the kubelet's was cut off")
		}
		if isStop && call.Forwarded {
			s.callFailed(machine.StopFailed{ID: call.Target, Lost: end.Lost}, end.HungUp)
		}
	}
	if isHook && call.Forwarded {
		s.HookEnded(machine.HookEnded{Container: call.Container, Result: end.Result})
	}
}

// waitingCall returns the unanswered call of a kind for an instance or a sandbox, or nil.
func (s *Stop) waitingCall(kind machine.CallKind, target string) *machine.Taken {
	for _, call := range s.calls.Waiting(machine.ForStop) {
		if call.Kind == kind && call.Target == target {
			return call
		}
	}
	return nil
}

// forward lets a call go to the runtime. A stop gets the timeout that ends when its container's time does.
func (s *Stop) forward(call *machine.Taken) {
	if call.Kind != machine.CallStop || !s.Awaits(call.Target) {
		s.calls.Forward(call, 0)
		return
	}
	c := s.instance(call.Target)
	timeout := s.timeoutOf(call, c)
	// A kubelet that asks again and again must not keep its first signal in doubt.
	repeats := slices.ContainsFunc(s.calls.InFlight(machine.ForStop), func(other *machine.Taken) bool {
		return other.Kind == machine.CallStop && other.Target == c.id && other.Forwarded
	})
	if c.delivery.route == byRuntime && !repeats {
		s.runtimeWasAsked(c, timeout)
	}
	if timeout == call.Timeout {
		timeout = 0
	}
	s.calls.Forward(call, timeout)
}

func (s *Stop) timeoutOf(call *machine.Taken, c *instance) time.Duration {
	held := s.step.Now.Sub(call.Arrived).Truncate(time.Second)
	if s.evidence == loneCall || s.mode == observing {
		// The container gets back the time that it was held, as far as the overtime goes.
		overtime := s.plan.Overtime
		if c.Deaf {
			overtime = 0
		}
		timeout := max(call.Timeout-max(0, held-overtime-s.traffic.Delay()).Truncate(time.Second), min(call.Timeout, shutdown.Floor))
		return timeout + (s.hookKeptWaiting(c, s.step.Now) + time.Second - negligible).Truncate(time.Second)
	}
	left := s.timeLeft(c)
	ordered := s.plan.NeedsOrder() || s.mode == driving
	// The kubelet's own reckoning is up to a second off.
	if left > call.Timeout+time.Second || s.traffic.Delay()+s.hookKeptWaiting(c, s.step.Now) > 0 || ordered && (held > 0 || s.powerOff || left < call.Timeout-time.Second) {
		return left
	}
	return call.Timeout
}

// reviewCalls answers the calls that have nothing left to wait for, and renews the hold of the others.
func (s *Stop) reviewCalls(over bool) {
	for _, call := range s.calls.Waiting(machine.ForStop) {
		isHook, isSandbox := call.Kind == machine.CallExec, call.Kind == machine.CallStopSandbox
		c, holdUntil := s.newest(call.Container), s.step.Wake.Add(machine.HoldSlack)
		switch {
		case over && s.pod.WouldKillLeft(call.Call):
			s.calls.Reply(call, machine.ShuttingDown)
		case call.NeedsNoTurn, over && !isHook, isSandbox && !s.pod.Rules().Active:
			s.forward(call)
		case !isSandbox && s.mode == observing && (isHook || s.instance(call.Target).delivery.route != byKernel):
			s.recordPassed(call)
			s.forward(call)
		case isHook && (over || !c.hook.ended.IsZero() || !c.signalled.IsZero() || c.gone()):
			s.calls.Reply(call, "")
		case call.Kind == machine.CallStop && mayGoToRuntime(call, c):
			s.forward(call)
		case call.HeldUntil.Before(holdUntil):
			s.calls.Hold(call, holdUntil.Sub(s.step.Now))
		}
	}
}

// mayGoToRuntime reports whether the kubelet's stop can go on, given the container's newest instance.
// For an instance that was replaced the runtime would answer at once, and for one that was signalled
// through the kernel it would signal again. So those calls wait until the container has stopped.
func mayGoToRuntime(call *machine.Taken, c *instance) bool {
	return c.gone() || c.id == call.Target && !c.signalled.IsZero() && c.delivery.route != byKernel
}
