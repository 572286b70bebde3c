package sim

import (
	"slices"

	"github.com/lastout/lastout/shutdown"
	"github.com/lastout/lastout/test/internal/kit"
)

// checkStop checks what lastout promises each pod beyond being no worse than stock.
func (c *podCase) checkStop() {
	c.checkOnce()
	if c.podOurs.failedStarts > 0 {
		return // the kubelet stopped a container on its own account
	}
	c.checkInterrupted()
	for _, m := range c.members {
		c.checkRemoval(m)
		switch {
		case m.ours.start == never:
		case c.probed(m):
			c.checkLivenessKill(m)
		case m.ours.touched() < min(c.cause, m.ours.termAll):
			c.object("bystander", m, "was touched at %v, when nothing was stopping its pod", m.ours.touched())
		case c.ungated() && c.cutsCalls():
			// When a call of its own fails, a stock kubelet kills the pod at once.
		default:
			c.checkKill(m)
			c.checkHook(m)
			c.checkOrder(m)
			c.checkReserve(m)
			c.checkSettled(m)
			c.checkEnd(m)
		}
	}
}

// checkOnce: each instance is signalled once, and only the kubelet's restarts make new ones.
func (c *podCase) checkOnce() {
	restarts := c.p.trigger == arrival || c.power == staysOn && (c.p.trigger == liveness || c.p.trigger == essential)
	for _, m := range c.members {
		instances := c.podOurs.instances[m.Name]
		if len(instances) > 1 && !restarts {
			c.object("once", m, "was started %d times", len(instances))
		}
		if slices.ContainsFunc(instances, func(l *life) bool { return max(l.terms, l.termRests) > c.signalsAllowed(l) }) {
			c.object("once", m, "was signalled more than once")
		}
	}
}

// signalsAllowed is how often an instance may have its stop signal. A restarted
// runtime forgets that it has sent one, and so does a daemon that crashed before it
// had saved that. A power-off brings another, as it does on stock,
// after a signal of the kubelet's that lastout did not see or took for a restart.
func (c *podCase) signalsAllowed(l *life) int {
	allowed := 1 + c.count(runtimeRestart, crash, crashInAction)
	unknown := c.podOurs.probeFailed || c.byKubelet && (!c.gate || c.unannounced() && len(c.p.tiers[0]) == 1)
	if unknown && c.drivesNode() && l.term < c.powerAt+c.signDelay()+tick {
		allowed++
	}
	if (c.byKubelet || c.podOurs.probeFailed) && c.drivesNode() && c.ours.struck(l.term, l.term+5*s, runtimeOutages...) {
		allowed++ // a power-off does not wait to hear whether the runtime has sent one
	}
	if !c.gate && (c.has(cancelled) || c.power == kubeletLock && c.p.trigger == jobDone) {
		allowed++ // the kubelet's call follows lastout's signal, and nothing can hold it
	}
	if l.termRest != never && c.has(cancelled) {
		allowed++ // what was left to systemd goes back to the kubelet
	}
	return allowed
}

// checkRemoval: the runtime leaves a removed container's log files, but the kubelet
// no longer serves them. So lastout removes one only if nothing else keeps
// interrupted work from counting as a success.
func (c *podCase) checkRemoval(m member) {
	if m.ours.removed == never {
		return
	}
	interrupted := c.p.trigger == jobDone && c.drivesNode() && c.tierEnd(0) >= c.powerAt
	unmarked := c.p.bare || m.tier == 0 && c.ours.struck(m.ours.exit, m.ours.removed, apiDown, apiHung)
	if c.gate || !interrupted || !unmarked {
		c.object(removal, m, "was removed at %v", m.ours.removed)
	}
}

const removal check = "removal"

// checkInterrupted: work that lastout cuts short is no success, although its app
// may exit 0. After a boot the gate has only its file to go by.
func (c *podCase) checkInterrupted() {
	interrupted := c.find(func(m member) bool { return m.tier == 0 && m.ours.term != never })
	forgotten := c.gate && c.has(fullStateDir) && (c.p.bare || c.has(apiDown, apiHung))
	if c.podOurs.phase == kit.Succeeded && interrupted.Name != "" && !forgotten {
		c.object("interrupted", interrupted, "was signalled at %v, and its Job succeeded", interrupted.ours.term)
	}
}

// checkLivenessKill: a liveness kill loses no more than about a second.
func (c *podCase) checkLivenessKill(m member) {
	if c.cutsCalls() || c.power != staysOn {
		return
	}
	limit := c.p.at + min(m.hookTakes(), c.p.grace) + s
	if m.deferred {
		limit += s // both its calls are held
	}
	if l := m.ours; l.term > limit || l.kill < c.p.at+c.p.grace-s {
		c.object("liveness", m, "was signalled at %v (limit %v) and killed at %v", l.term, limit, l.kill)
	}
}

// checkKill: nothing is killed, or loses its network, before its time is up,
// however small the node's budget.
func (c *podCase) checkKill(m member) {
	l := m.ours
	if l.termAll != never {
		return // systemd has it
	}
	if limit := c.tierDeadline(m.tier); l.killed() && l.kill < limit-tick {
		c.object("early kill", m, "was killed at %v, before %v", l.kill, limit)
	}
	// Nobody can tell when a hung runtime delivers the signal.
	if l.killed() && l.kill < l.term+floor-tick && !c.has(runtimeHang) {
		c.object("floor", m, "was signalled at %v and killed at %v", l.term, l.kill)
	}
	if at := c.podOurs.sandboxStop; at < min(l.exit, c.deadline()) {
		c.object("network", m, "lost its network at %v and ran until %v", at, l.exit)
	}
}

// checkHook: a hook runs once, and before the signal, even where a stock node runs none.
func (c *podCase) checkHook(m member) {
	l := m.ours
	// Stopping the kubelet cuts its hooks off as a fault does.
	if cut := c.cutsCalls() || c.byKubelet && c.power != staysOn; l.hooks > 1 && !cut {
		c.object("once", m, "had its hook run %d times", l.hooks)
	}
	limit := c.deadline()
	if kept := c.kept(m.tier); kept > 0 && c.splits(c.p) && (m.tier > 0 || c.p.reserve > 0) {
		limit -= kept + floor
	}
	limit = min(limit, c.hurried()-floor)
	switch {
	case l.term == never || l.term >= limit-tick || c.ungated():
	case m.hook(shutdown.HookSleep) && l.term < c.cause+m.pause()-tick,
		// A hook that the runtime fails counts as run.
		m.hook(shutdown.HookExec) && l.hookDone > l.term && !c.has(runtimeErrors):
		c.object("hook", m, "was signalled at %v, before its hook ended and before %v", l.term, limit)
	}
}
