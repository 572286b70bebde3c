package stop

import (
	"maps"
	"slices"
	"time"

	"github.com/lastout/lastout/shutdown"
	"github.com/lastout/lastout/shutdown/machine"
)

// A stop signal goes through the kernel, and lastout then kills, or through the
// runtime, which then kills too. So a kill never overtakes its signal.

const (
	// deliveredAfter is how long a stop call has to last before its signal counts as sent.
	deliveredAfter = 2 * time.Second
	// kubeletBackOff is how soon the kubelet repeats a stop that failed, which a restarted runtime answers with another signal.
	kubeletBackOff = 10 * time.Second
	// arrivalWait is how long a signal may take to arrive before the wait counts as lost time.
	arrivalWait = 2500 * time.Millisecond
	retryPause  = 250 * time.Millisecond
	// runtimeAway is how long a signal waits for the runtime before the kernel is tried.
	runtimeAway = 5 * time.Second
	// runtimeRefuses is how long a runtime that is up may fail a signal before it counts as sent.
	runtimeRefuses = time.Minute
	// runtimeRounding is how much later than lastout the runtime may kill, since it counts from its own signal and in whole seconds.
	runtimeRounding = 1500 * time.Millisecond
)

// route is the way that an instance's stop signal takes.
type route int

const (
	// untracked: there is no signal yet, or it went with a call that lastout only let through. It counts as having arrived when it was sent.
	untracked route = iota
	// byRuntime: it goes with a StopContainer, which lastout repeats if the runtime is away.
	byRuntime
	// byKernel: lastout sends it itself. The runtime knows nothing of it, and would send another if it got the kubelet's call.
	byKernel
)

// delivery is how far an instance's stop signal has come.
type delivery struct {
	route route
	// arrived is zero until that is known. No kill comes before it.
	arrived time.Time
	// whole says that every process has had SIGTERM.
	whole bool

	// The fields below are not stored.

	// resent is when the signal was last sent again, because a fault may have kept it from arriving.
	resent time.Time
	// repeatAt is when to repeat a call that the runtime lost after its signal counted as sent.
	repeatAt time.Time
	// runtimeKills is when the runtime kills the instance, while a call to it lasts.
	runtimeKills time.Time
	// terminating is set while a Terminate is out.
	terminating bool
	// spreadDue is set while a Spread is out, to when its answer is waited for no longer.
	spreadDue time.Time
}

func (d delivery) onItsWay() bool { return d.route != untracked && d.arrived.IsZero() }

// inDoubt reports whether a lost call may have been the instance's only signal.
func (c *instance) inDoubt() bool {
	return !c.delivery.repeatAt.IsZero() && !c.delivery.whole && c.killed.IsZero() && c.running()
}

// sending is the work on one instance's signal or kill. A restarted daemon needs none of it.
type sending struct {
	// firstAsked and lastAsked are when the runtime was asked for the signal.
	firstAsked, lastAsked time.Time
	// confirming is set once the runtime has been asked whether it is there, and so has taken the last call.
	confirming bool
	// triedKernel is set once the signal has been sent through the kernel, whether or not that worked.
	triedKernel bool
	// spread is set once the signal has been sent as systemd would send it. spreadWithSignal
	// says that one Signal did that, so that its answer speaks for every process.
	spread, spreadWithSignal bool
	// termSentEarly says that every process had SIGTERM before its turn, because CRI-O was about to kill it.
	termSentEarly bool
	// ownCall is set once lastout has made a stop call, which outlives the kubelet's.
	ownCall bool
	// timedByGrace is set while the last of those calls has a timeout that knows nothing of systemd's time.
	timedByGrace bool
	// retryAt, if set, is when to repeat a call that failed. killFailed says that it was a kill.
	retryAt    time.Time
	killFailed bool
}

// work returns the instance's sending, which it adds if need be.
func (c *instance) work() *sending {
	if c.sending == nil {
		c.sending = new(sending)
	}
	return c.sending
}

// track gives a signal that was only let through a delivery, so that more can be noted of it.
func (s *Stop) track(c *instance) {
	if c.delivery.route == untracked {
		c.delivery.route, c.delivery.arrived = byRuntime, s.start
	}
}

// signalArrived is when a container had its signal, or zero if none has been sent. For one that is long on its way, it is now.
func (m *moment) signalArrived(c *instance) time.Time {
	switch {
	case c.signalled.IsZero():
		return time.Time{}
	case c.delivery.onItsWay() && c.running() && m.Reached(c.signalled.Add(arrivalWait)):
		return m.Now
	}
	return later(c.signalled, later(c.delivery.arrived, c.delivery.resent))
}

// signal sends an instance its stop signal. The kubelet's own call does, if that is waiting and lastout has nothing to add to it.
func (s *Stop) signal(c *instance, why string) {
	s.record(shutdown.Signalled, c.Name, why)
	s.excuseInJob(c)
	planned, _ := s.plan.Member(c.Name)
	wasHeld := s.plan.NeedsOrder() && planned.Held() && s.evidence != loneCall
	killedSooner := s.plan.Reserve.Kills() && !planned.Held()
	// The runtime would kill the app at its deadline, even if it turned out to be waiting for a held sidecar.
	mayNeedOvertime := c.Role == shutdown.App && s.plan.Overtime > 0 && slices.ContainsFunc(s.plan.Members, mayBeClient)
	if s.waitingCall(machine.CallStop, c.id) == nil || wasHeld || killedSooner || mayNeedOvertime || s.pod.Rules().Closed() {
		s.sendByKernel(c)
	} else {
		s.sendByRuntime(c)
	}
}

func (s *Stop) sendByKernel(c *instance) {
	work := c.work()
	work.triedKernel, work.spread = true, s.powerOff || s.pod.Rules().Closed()
	work.spreadWithSignal = work.spread && !work.termSentEarly
	c.delivery = delivery{route: byKernel, whole: work.termSentEarly && c.delivery.whole, resent: c.delivery.resent}
	s.step.Do(machine.Signal{ID: c.id, AsSystemd: work.spreadWithSignal, HookAge: s.hookAge(c)})
}

// Signalled takes the result of a signal through the kernel.
func (s *Stop) Signalled(in machine.Signalled) {
	c := s.instance(in.ID)
	switch {
	case in.Gone:
		// Its exit is awaited already, and counts once its other processes have gone too.
		s.pod.RetractExcuse(c.id)
		s.track(c)
		c.delivery.arrived = s.step.Now
	case !s.Awaits(c.id):
	case !in.Sent:
		s.sendByRuntime(c)
	default:
		s.track(c)
		c.delivery.arrived, c.delivery.whole = s.step.Now, c.delivery.whole || in.Whole
		// After a spread, other processes have had the signal that this answer knows nothing of.
		if work := c.work(); !work.spread || work.spreadWithSignal {
			s.setDeaf(c, in.Deaf)
		}
	}
}

// FirstProcessIsDeaf counts only for a signal that lastout has not sent itself, and that no other process gets.
func (s *Stop) FirstProcessIsDeaf(id string) {
	if c := s.instance(id); !s.powerOff && c.delivery.route != byKernel {
		s.setDeaf(c, true)
	}
}

func (s *Stop) setDeaf(c *instance, deaf bool) {
	s.editMember(c.Name, func(m *shutdown.Member) { m.Deaf = deaf })
}

// sendByRuntime leaves an instance's signal, and its kill, to the runtime.
func (s *Stop) sendByRuntime(c *instance) {
	if c.delivery.onItsWay() || c.inDoubt() {
		c.delivery.resent = s.step.Now // the earlier tries took none of its time
	}
	c.delivery.route = byRuntime
	if call := s.waitingCall(machine.CallStop, c.id); call != nil {
		s.forward(call)
		return
	}
	timeout := s.timeLeft(c)
	if s.neverKill {
		timeout = machine.Forever
	}
	s.runtimeWasAsked(c, timeout)
	s.callRuntime(c, timeout)
}

// callRuntime makes a stop call of lastout's own.
func (s *Stop) callRuntime(c *instance, timeout time.Duration) {
	work := c.work()
	work.ownCall, work.timedByGrace, work.lastAsked = true, !s.hasSystemdTime(), s.step.Now
	s.step.Do(machine.Stop{ID: c.id, Timeout: timeout})
}

// stopOvertook follows a stop that the gate let through unchecked, as it does on a
// starved node. The runtime now sends the signal, so the kernel must not. A call of
// lastout's own adds no second one, and shows if the runtime fails.
func (s *Stop) stopOvertook(call *machine.Taken) {
	c := s.instance(call.Target)
	if !s.Awaits(c.id) || c.delivery.route == byKernel {
		return
	}
	if c.signalled.IsZero() {
		s.recordPassed(call)
	}
	if s.mode != observing {
		s.excuseInJob(c)
		s.sendByRuntime(c)
	}
}

// timeLeft is the timeout with which the runtime kills an instance when lastout would.
func (s *Stop) timeLeft(c *instance) time.Duration {
	now := s.step.Now
	killAt := s.deadline
	m := s.at(now)
	switch tier := slices.IndexFunc(m.tiers, func(tier []*instance) bool { return slices.Contains(tier, c) }); {
	case tier < 0:
	case s.evidence == loneCall && !c.stopAsked.IsZero() && !s.hasSystemdTime():
		killAt = now.Add(s.askedGrace(c))
	default:
		killAt = m.killTime(c, tier)
	}
	return max(shutdown.Floor, (killAt.Sub(now) + time.Second - retryPause).Truncate(time.Second))
}

// askedGrace is the time that the kubelet's call gave a container.
func (s *Stop) askedGrace(c *instance) time.Duration {
	return max(shutdown.Floor, s.deadline.Sub(c.stopAsked))
}

// runtimeWasAsked notes a stop call that is going to the runtime.
func (s *Stop) runtimeWasAsked(c *instance, timeout time.Duration) {
	work, now := c.work(), s.step.Now
	work.firstAsked, work.lastAsked, work.retryAt, work.confirming = firstSet(work.firstAsked, now), now, time.Time{}, false
	c.delivery.repeatAt = time.Time{}
	if timeout != machine.Forever {
		c.delivery.runtimeKills = now.Add(timeout)
	}
}

// StopFailed takes a call to the runtime that ended with its instance still there.
func (s *Stop) StopFailed(in machine.StopFailed) { s.callFailed(in, false) }

// callFailed is StopFailed for any call. hungUp says that the kubelet ended it, and not the runtime.
func (s *Stop) callFailed(in machine.StopFailed, hungUp bool) {
	if !s.Awaits(in.ID) {
		return
	}
	c, now := s.instance(in.ID), s.step.Now
	d, work := &c.delivery, c.work()
	if d.route == byRuntime {
		d.runtimeKills = time.Time{}
		if d.arrived.IsZero() && !in.Lost && now.Sub(work.firstAsked) > runtimeRefuses {
			d.arrived = now
		}
	}
	switch {
	case in.Kill || d.route == byRuntime && d.arrived.IsZero():
		work.retryAt, work.killFailed = now.Add(retryPause), in.Kill
	case in.Lost && !hungUp && d.route == byRuntime:
		// A busy runtime can take a call seconds before it sends the signal, and die in between. Nothing shows whether
		// it did. On a stock node the kubelet's next try makes up for that, but lastout holds the kubelet up.
		d.repeatAt = now.Add(kubeletBackOff)
	}
}

// RuntimeAnswered shows that the runtime has taken a stop call. If the answer was
// long in coming, the runtime was stalled, and has sent the signal only now.
func (s *Stop) RuntimeAnswered(id string) {
	c, now := s.instance(id), s.step.Now
	d, work := &c.delivery, c.sending
	if work == nil || !work.confirming || !work.retryAt.IsZero() || d.route != byRuntime || !d.arrived.IsZero() {
		return
	}
	d.arrived = work.lastAsked
	if now.Sub(work.lastAsked) > deliveredAfter+time.Second {
		d.arrived = now
	}
	if !d.runtimeKills.IsZero() {
		d.runtimeKills = d.runtimeKills.Add(d.arrived.Sub(work.lastAsked))
	}
	if s.powerOff && !s.opaque() && !d.whole {
		s.spread(c, true)
	}
}

// resumeSignals repeats what the last daemon may have recorded and not done.
func (s *Stop) resumeSignals() {
	for _, c := range s.running() {
		switch d := c.delivery; {
		case c.signalled.IsZero() || s.mode == observing || !s.pod.Rules().Active:
		case !c.killed.IsZero():
			s.step.Do(machine.Kill{ID: c.id})
		case d.route == untracked:
			// The runtime had the call, and sends one signal only. This call restores its kill.
			s.callRuntime(c, max(s.timeLeft(c), s.deadline.Sub(s.step.Now))+shutdown.Floor)
		case !d.arrived.IsZero():
		case d.route == byKernel:
			s.sendByKernel(c)
		default:
			s.sendByRuntime(c)
		}
	}
}

// inheritSignals keeps a stop from repeating what an earlier one, which gave up, has sent
// through the kernel. The runtime knows nothing of those signals.
func (s *Stop) inheritSignals() {
	for _, c := range s.running() {
		signalled, whole := s.pod.SignalledEarlier(c.id)
		if !signalled || c.delivery.route != untracked {
			continue
		}
		if c.signalled.IsZero() { // a stop that took in an earlier one has its events already
			s.record(shutdown.Signalled, c.Name, "it had its signal in an earlier stop")
		}
		c.delivery = delivery{route: byKernel, arrived: s.step.Now, whole: whole}
	}
}

// followSignals looks after the signals and kills that are with the runtime.
func (s *Stop) followSignals() {
	for _, id := range slices.Sorted(maps.Keys(s.byID)) {
		c := s.byID[id]
		work := c.sending
		if work == nil {
			continue
		}
		s.withdrawOwnCall(c)
		switch failed := !work.retryAt.IsZero(); {
		case !s.step.Reached(work.retryAt):
		case work.killFailed:
			if failed && s.mode != observing {
				s.step.Do(machine.Kill{ID: id})
			}
			work.retryAt = time.Time{}
		case c.inDoubt() && s.mode != observing && s.step.Reached(c.delivery.repeatAt):
			s.sendByRuntime(c)
		case c.delivery.route != byRuntime || !c.delivery.arrived.IsZero():
		// A stalled runtime may yet send its own, so only a power-off does not wait for it.
		case (failed || s.powerOff && work.confirming) && !work.triedKernel && s.step.Reached(work.firstAsked.Add(runtimeAway)):
			work.retryAt = time.Time{}
			s.sendByKernel(c)
		case failed:
			s.sendByRuntime(c)
		case !work.confirming && s.step.Reached(work.lastAsked.Add(deliveredAfter)):
			work.confirming = true
			s.step.Do(machine.AwaitRuntime{ID: id})
		}
	}
}

// killWhenDue ends a container whose time is up at killAt, unless the runtime is about to. budget names that time.
func (m *moment) killWhenDue(c *instance, tier int, killAt time.Time, budget func() string) {
	d := c.delivery
	runtimeWill := !d.runtimeKills.IsZero() && d.runtimeKills.Before(killAt.Add(runtimeRounding))
	switch {
	case m.neverKill || d.onItsWay() || c.inDoubt() || d.terminating || !c.killed.IsZero() || !c.left.IsZero():
	case !m.Reached(d.spreadDue): // it may be sending the SIGTERM that is missing
	case m.hasSystemdTime() && !d.whole && m.Reached(later(m.restTime(c, tier), m.noKillBefore)):
		m.then(func() { m.terminate(c) })
	case runtimeWill || !m.Reached(later(killAt, m.noKillBefore)):
	case m.powerOff && !d.whole:
		m.then(func() { m.terminate(c) })
	default:
		why := budget() + " has run out"
		m.then(func() {
			m.record(shutdown.Killed, c.Name, why)
			m.excuseInJob(c) // its signal may have come in an earlier stop, without the gate
			m.step.Do(machine.Kill{ID: c.id})
		})
	}
}

// killForKubelet does the runtime's part for a container whose stop call cannot go to the
// runtime, because its signal went through the kernel.
func (m *moment) killForKubelet(c *instance) {
	if c.running() && c.delivery.route == byKernel && !c.stopAsked.IsZero() {
		killAt := m.signalArrived(c).Add(m.askedGrace(c))
		if m.hasSystemdTime() {
			killAt = m.powerOffKillTime(c, killAt)
		}
		m.killWhenDue(c, 0, killAt, func() string { return "the pod's grace" })
	}
}
