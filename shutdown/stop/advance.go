package stop

import (
	"slices"
	"time"

	"github.com/lastout/lastout/shutdown"
	"github.com/lastout/lastout/shutdown/machine"
)

const (
	// killWait is how long later tiers wait for a SIGKILL to take effect.
	killWait = 2 * time.Second
	// giveUpAfter is how long a stop outlasts its last deadline before it gives up on a container that does not die.
	giveUpAfter = 5 * time.Second
	// callWait is how long after it is due the kubelet's call for a container may
	// still come. After that, the kubelet is not stopping this container yet.
	callWait = 3 * time.Second
)

// Advance does all that is due now, and asks to be woken for what is due next. It reports whether
// the stop is over: everything has exited, or waiting longer is of no use.
func (s *Stop) Advance() (over bool) {
	s.obeyRules()
	s.followTraffic()
	s.followSignals()
	s.checkClients()
	s.lookForHooks()
	for {
		m := s.at(s.step.Now)
		m.findDue()
		if len(m.due) == 0 {
			over = m.Reached(m.end())
			s.step.Reached(m.Wake)
			break
		}
		for _, do := range m.due {
			do()
		}
	}
	s.reviewCalls(over)
	if over {
		// A Job's report waits for its true exit codes.
		return s.trigger != shutdown.TriggerJob || !s.readingCodes()
	}
	for _, c := range s.all {
		if c.running() && !c.exitAwaited {
			c.exitAwaited = true
			s.step.Do(machine.AwaitExit{ID: c.id})
		}
	}
	return false
}

// moment is a stop as it stands at one time. Its methods change nothing of the stop: what they
// find due is collected, and done once every container has been looked at.
type moment struct {
	*Stop
	machine.Clock
	// tiers are the instances that have run, by tier. The first is the apps', even if it is empty.
	tiers [][]*instance
	times schedule
	// mayBeRestart is [Stop.MayBeRestart]. The containers without a call are then none of our business.
	mayBeRestart bool
	// forReport is set for a summary, which tells what the schedule was.
	forReport bool

	due []func()
}

func (s *Stop) at(now time.Time) *moment { return s.momentAt(now, false) }

func (s *Stop) momentAt(now time.Time, forReport bool) *moment {
	m := &moment{Stop: s, Clock: machine.Clock{Now: now}, tiers: [][]*instance{nil}, mayBeRestart: s.MayBeRestart(), forReport: forReport}
	tier := 0
	for _, c := range s.all {
		if c.id == "" {
			continue // a tier that never ran gets no share of the time
		}
		if c.Tier != tier {
			m.tiers, tier = append(m.tiers, nil), c.Tier
		}
		m.tiers[len(m.tiers)-1] = append(m.tiers[len(m.tiers)-1], c)
	}
	m.times = m.schedule()
	return m
}

func (m *moment) then(do func()) { m.due = append(m.due, do) }

func (m *moment) findDue() {
	if m.mode != observing && m.evidence != loneCall {
		m.takeTiersInOrder()
		return
	}
	for _, c := range m.all {
		m.killForKubelet(c)
	}
	if m.mode != observing {
		m.passLoneCalls()
	}
}

// end is when the stop is over, as things stand.
func (m *moment) end() time.Time {
	end := m.start
	if m.mayBeRestart {
		// Evidence may still come, which makes this a stop worth reporting.
		end = end.Add(evidenceWait)
	}
	for i, tier := range m.tiers {
		for _, c := range tier {
			switch {
			case c.gone() || m.mayBeRestart && !c.asked():
			case !c.left.IsZero():
				end = later(end, c.left.Add(lateExit))
			case c.signalled.IsZero() && m.evidence == loneCall && m.mode != observing && c.hook.state == hookRunning:
				end = later(end, m.deadline.Add(m.hookDelay(c)+shutdown.Floor+giveUpAfter))
			case c.signalled.IsZero():
				end = later(end, m.times.lastSignal.Add(shutdown.Floor+giveUpAfter))
			default:
				lastKill := later(later(m.killTime(c, i), m.noKillBefore), later(m.times.graceEnd.Add(shutdown.Floor), c.delivery.runtimeKills))
				if c.inDoubt() && m.mode != observing {
					lastKill = later(lastKill, c.delivery.repeatAt)
				}
				end = later(end, lastKill.Add(giveUpAfter))
			}
		}
	}
	return end
}

// turn is what the members of one tier need to know of the tiers before it.
type turn struct {
	tier      int
	maySignal bool
	// earlierTiersDone is set if they have exited or used up their time.
	earlierTiersDone bool
	// why goes into the event of the signal.
	why string
}

// ahead is what the tiers that have been looked at mean for the next.
type ahead struct {
	// blocking: one of their containers runs, and is to be waited for.
	blocking bool
	// unasked: one runs, but the kubelet is not stopping it, so waiting would stall both.
	unasked bool
	// outOfTime: one runs, and has used its share of the time.
	outOfTime bool
}

func (m *moment) takeTiersInOrder() {
	appsDraining := slices.ContainsFunc(m.tiers[0], (*instance).awaited) && m.Now.Before(m.times.nextTierAt[0])
	var before ahead
	for i, tier := range m.tiers {
		ownTurn := m.turnOf(i, before)
		for _, c := range tier {
			switch {
			case m.mayBeRestart && !c.asked():
			case c.running() && c.released:
				m.advance(c, turn{tier: i, maySignal: true, earlierTiersDone: true, why: "an app may be waiting for it"})
			case before.outOfTime && m.servesToTheEnd(c):
				continue // the tiers after it do not wait for it
			case c.running():
				m.advance(c, ownTurn)
			case appsDraining && m.mayRevive(c):
				m.then(func() { m.beginRevival(c) })
			}
			switch {
			case !c.awaited():
			case !c.killed.IsZero() && m.Reached(later(c.killed.Add(killWait), m.noKillBefore)):
			case (i == 0 || before.unasked || m.mayBeRestart) && m.kubeletSkips(c):
				before.unasked = true
			case m.usedItsShare(c, i):
				before.outOfTime = true
			default:
				before.blocking = true
			}
		}
	}
}

func (m *moment) turnOf(tier int, before ahead) turn {
	timeUp := m.Reached(m.times.lastSignal)
	hookBlocked := slices.ContainsFunc(m.tiers[0], func(c *instance) bool { return c.blockedInHook })
	t := turn{
		tier: tier, maySignal: !before.blocking || timeUp || m.tooShortForOrder() || hookBlocked,
		earlierTiersDone: !before.unasked && (!before.blocking || timeUp),
	}
	switch {
	case tier == 0:
		t.why = "apps stop first"
	case before.blocking && hookBlocked:
		t.why = "an app's hook may be waiting for it"
	case before.blocking && m.tooShortForOrder():
		t.why = "the pod has too little time for an order"
	case (before.outOfTime || before.blocking) && m.times.hurried:
		t.why = "the node's shutdown has to move on"
	case before.blocking:
		t.why = "the pod's time has run out"
	case before.outOfTime:
		t.why = "its share of the time has come, beside containers that still run"
	case before.unasked:
		t.why = "the kubelet is not stopping the containers before it"
	default:
		t.why = "the containers before it have stopped"
	}
	return t
}

// servesToTheEnd reports whether a proxy goes without its share of the time, where that comes beside
// a running app. It has been drained, so it would exit at once, and leave that app without a network.
func (m *moment) servesToTheEnd(c *instance) bool {
	drained := c.QuitsOnceDrained && c.lastDrain == shutdown.DrainDone
	appRuns := slices.ContainsFunc(m.tiers[0], func(o *instance) bool { return o.awaited() && o.Role == shutdown.App && o.blocked.IsZero() })
	return drained && appRuns && c.unsignalled() && !m.inHook(c) && !m.Reached(m.times.lastSignal)
}

// usedItsShare reports whether the next tier begins beside a container that still runs.
func (m *moment) usedItsShare(c *instance, tier int) bool {
	at, started := m.times.nextTierAt[tier], firstSet(c.signalled, c.hook.firstStart)
	switch kills := m.killsForReserve(); {
	case kills && !m.times.hurried && c.left.IsZero():
		return false // its kill makes the room
	case tier == 0 && !kills:
		return m.Reached(at)
	}
	return !started.IsZero() && m.Reached(later(at, started.Add(shutdown.Floor)))
}

// advance takes a running container through hook, signal and kill.
func (m *moment) advance(c *instance, turn turn) {
	if !c.signalled.IsZero() {
		// Where the plan equals a stock node's, the kill is left to the runtime.
		if m.mode == driving || m.plan.NeedsOrder() || m.powerOff || !m.limit.IsZero() || c.delivery.route == byKernel {
			m.killWhenDue(c, turn.tier, m.killTime(c, turn.tier), func() string { return m.budgetOf(c, turn.tier) })
		}
		return
	}
	if m.keepsServing() {
		if !c.HookFollowsDelay() && !c.Deferred && m.inHook(c) && m.mayStartHook(c) {
			m.then(func() { m.runHook(c) })
		}
		return
	}
	if m.hookMayWaitForSidecar(c) {
		m.then(func() { m.record(shutdown.Blocked, c.Name, "it was still in its preStop hook at its deadline") })
		return
	}
	why, hookCut := turn.why, false
	if m.inHook(c) {
		// A hook that the kubelet asks for runs, however little time there is.
		justAsked := c.hook.asked.Equal(m.Now) && !c.hookBegan()
		if m.mayStartHook(c) && (turn.maySignal || !c.Deferred) && (m.Now.Before(m.times.lastSignal) || justAsked) {
			m.then(func() { m.runHook(c) })
			return
		}
		var limit time.Time
		limit, hookCut = m.hookLimit(c, turn.tier)
		if !m.Reached(limit) {
			return
		}
		why = "its preStop hook has used up its time"
	}
	if turn.maySignal && m.needsNoCall(c, turn, hookCut) {
		m.then(func() { m.signal(c, why) })
	}
}

// needsNoCall reports whether a container whose turn it is can be signalled now, or has to wait for the kubelet's call.
func (m *moment) needsNoCall(c *instance, turn turn, hookCut bool) bool {
	switch {
	case m.mode == driving || !c.stopAsked.IsZero():
		return true
	case !c.asked() && m.kubeletMayStillRestart():
		return false
	case (m.powerOff || !m.limit.IsZero()) && !m.Now.Before(m.times.lastSignal):
		return true // the node cannot wait for the kubelet
	case m.evidence == callsAtOnce && !m.callsLost && !c.asked():
		return false
	case c.Tier > 0:
		// The kubelet (1.29 to 1.38) asks for a native sidecar only when the runtime has
		// reported the other exits, which is late, and never once a call has failed.
		return turn.earlierTiersDone && (m.plan.NeedsOrder() || m.callsLost)
	case m.plan.Blind && !c.hookBegan():
		return false // it may be a native sidecar
	}
	return m.callsLost || hookCut
}

// kubeletSkips reports whether the kubelet has shown that it is not stopping this container yet.
// It may be a native sidecar that we took for an app, or the kubelet is busy with the very call that we hold.
func (m *moment) kubeletSkips(c *instance) bool {
	if m.mayBeRestart {
		return !c.asked() && m.Reached(m.start.Add(evidenceWait))
	}
	if m.mode != following || m.callsLost || !c.stopAsked.IsZero() || !c.signalled.IsZero() {
		return false
	}
	due := m.began()
	switch {
	case !c.hook.ended.IsZero():
		due = c.hook.ended
	case !c.hook.asked.IsZero():
		return false
	case c.HasHook(shutdown.HookSleep):
		due = due.Add(c.PreStop.Sleep)
	case c.HasHook(shutdown.HookHTTP):
		return m.hookNotBegun(c) || m.plan.Blind && m.Reached(m.deadline.Add(-m.fullReserve(m.deadline)))
	}
	return m.Reached(due.Add(callWait))
}
