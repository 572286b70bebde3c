package sim

import (
	"slices"
	"time"
)

// justBefore is how close to a power-off a Job's end may not have been reported yet.
const justBefore = 1500 * ms

// situation is something that the simulation has to reach often. Whether a run
// reached it is read from what happened, since a drawn event may miss its moment.
type situation struct {
	name    string
	reached func(*trial) bool
}

func situations() []situation {
	all := []situation{
		{"a sidecar is held for its app", anyMember(func(c *podCase, m member) bool {
			return m.tier > 0 && m.ours.term != never && m.ours.term >= c.tierEnd(0) && c.members[0].ours.term < m.ours.term
		})},
		{"a reserve kill", anyMember(func(c *podCase, m member) bool {
			return m.tier == 0 && !c.probed(m) && c.p.anyReserve() > 0 && m.ours.kill < c.deadline()-tick
		})},
		{"a deferred hook runs", anyMember(func(_ *podCase, m member) bool { return m.deferred && m.ours.hook != never })},
		{"one wave waits for another", func(tr *trial) bool { return slices.ContainsFunc(tr.cases, (*podCase).waitedForWave) }},
		{"lastout leaves a container to systemd", anyMember(func(_ *podCase, m member) bool {
			return m.ours.term != never && m.ours.termAll != never
		})},
		{"logind's delay runs out", func(tr *trial) bool { return tr.delayCap > 0 && tr.ours.delayRanOut }},
		{"a Job ends just before a power-off", anyPod(func(c *podCase) bool {
			end := c.tierEnd(0)
			return c.p.trigger == jobDone && c.ours.wentDown() && c.workDone(withLastout) && end < c.powerAt && end >= c.powerAt-justBefore
		})},
		{"a power-off interrupts a Job", anyMember(func(c *podCase, m member) bool {
			return c.p.trigger == jobDone && m.tier == 0 && m.ours.term != never
		})},
		{"a pod starts through the gate", anyPod(func(c *podCase) bool { return c.gate && c.podOurs.up != never })},
		{"trigger: a new pod", anyPod(func(c *podCase) bool { return c.p.trigger == arrival && c.podOurs.up != never })},
		{"trigger: liveness", anyMember(func(c *podCase, m member) bool { return c.probed(m) && m.ours.touched() < c.cause })},
		{"power: stays on", func(tr *trial) bool { return !tr.ours.wentDown() && !tr.stock.wentDown() }},
	}
	for _, trigger := range []trigger{deletion, eviction, jobDone, essential} {
		all = append(all, situation{"trigger: " + string(trigger), anyPod(func(c *podCase) bool {
			touched := c.firstTouch()
			return c.p.trigger == trigger && touched != never && (c.power == staysOn || touched < c.powerAt)
		})})
	}
	for _, power := range []power{fenced, evicting, kubeletLock, direct, sharedUnit} {
		all = append(all, situation{"power: " + string(power), func(tr *trial) bool {
			return tr.power == power && tr.ours.wentDown() && tr.ours.nodeReport.Method == tr.method()
		}})
	}
	for _, kind := range faultKinds {
		all = append(all, situation{"in mid-stop: " + string(kind), anyPod(func(c *podCase) bool {
			from, to := c.stopping()
			return from != never && c.ours.struck(from, to, kind)
		})})
	}
	return all
}

func anyPod(reached func(*podCase) bool) func(*trial) bool {
	return func(tr *trial) bool { return slices.ContainsFunc(tr.cases, reached) }
}

func anyMember(reached func(*podCase, member) bool) func(*trial) bool {
	return anyPod(func(c *podCase) bool {
		return slices.ContainsFunc(c.members, func(m member) bool { return reached(c, m) })
	})
}

// waitedForWave reports whether a power-off stopped this pod after one of an earlier wave.
func (c *podCase) waitedForWave() bool {
	return c.drivesNode() && c.firstTouch() != never && slices.ContainsFunc(c.cases, func(early *podCase) bool {
		return early.p.wave < c.p.wave && early.end() > c.powerAt && early.end() <= c.firstTouch()
	})
}

// stopping returns the time in which the kubelet or lastout was stopping the pod.
func (c *podCase) stopping() (from, to time.Duration) {
	if c.firstTouch() == never {
		return never, never
	}
	return max(c.cause, c.firstSign(withLastout)), min(c.end(), c.ours.daemonStopped)
}
