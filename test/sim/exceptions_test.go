package sim

import (
	"slices"
	"time"
)

// exceptions are the ones that the first rule states, and no others.
var exceptions = []excuse{
	{
		"split grace", "lastout/sidecar-grace and sidecars.killAppsForReserve take the reserve from the apps, and end the pod with its grace",
		func(f finding) bool {
			hookOrSidecar := f.cutAtTierDeadline() && (f.check == hookEnds || f.member.tier > 0)
			return (f.killedForReserve() || hookOrSidecar) && f.pod.splits(f.pod.p)
		},
	},
	{
		"deferred hook", "lastout/defer-prestop has a hook wait for its turn, and systemd, an outage or the end of a brief grace came first",
		func(f finding) bool {
			if f.check != hookEnds || !f.member.deferred {
				return false
			}
			c := f.pod
			return f.cut() == f.member.ours.termAll || c.brief() && c.shortened() && c.unannounced() ||
				c.ours.struck(f.member.stock.hookDone, f.cut(), runtimeOutages...)
		},
	},
	{
		"essential container", "lastout/essential asks for the pod's restart, which a stock node does not make",
		func(f finding) bool {
			return f.cutAtTierDeadline() && f.pod.p.trigger == essential && f.pod.gate && f.pod.firstSign(withLastout) < f.pod.firstSign(stock)
		},
	},
	{
		"node.evict", "the config asks for evictions, which delete pods",
		func(f finding) bool { return f.check == dataKept && f.member.Name == "" && f.pod.mayBeEvicted() },
	},
	{
		"node budget too small", "the waves need more than the node has",
		func(f finding) bool {
			if f.cut() == never || f.pod.roomy() || f.cut() < f.pod.hurried()-floor-tick {
				return false
			}
			// It cuts hooks, and brings no kill forward.
			return f.check == hookEnds
		},
	},
	{
		"more than the overtime", "a sidecar gets back the time that it was held only up to sidecars.overtime",
		func(f finding) bool {
			overtime := f.pod.overtimeOf(f.pod.p)
			return f.cutAtTierDeadline() && f.member.tier > 0 && overtime > 0 && f.cut() >= f.pod.deadline()+overtime-f.hookFloor()-tick
		},
	},
	{
		"more than the reserve", "a sidecar has no overtime if the grace was shortened, or sidecars.overtime is 0",
		func(f finding) bool {
			return f.cutAtTierDeadline() && f.member.tier > 0 && (f.pod.shortened() || f.pod.overtime == 0) && !f.pod.brief()
		},
	},
	{
		"more than jobs.settle", "a Job's sidecar is signalled when jobs.settle is over",
		func(f finding) bool {
			c := f.pod
			cutShort := func(m member) bool {
				return m.tier > 0 && m.stock.endedByItself() && m.ours.term < m.stock.exit && m.ours.term >= c.p.at+c.settle-tick
			}
			return f.check == finishes && cutShort(f.member) || f.check == doneCounts && slices.ContainsFunc(c.members, cutShort)
		},
	},
}

// cut is when lastout's node cut a container short, if that is what a finding
// comes down to: by a signal in its hook, or by SIGKILL. Otherwise it is never.
func (f finding) cut() time.Duration {
	switch {
	case f.member.Name == "":
		return never
	case f.check == hookEnds:
		return min(f.member.ours.term, f.member.ours.termAll)
	case f.check == finishes || f.check == doneCounts:
		return f.member.ours.kill
	}
	return never
}

// cutAtTierDeadline reports whether the container was cut short no sooner than its
// tier's time was up.
func (f finding) cutAtTierDeadline() bool {
	if f.cut() == never {
		return false
	}
	limit := f.pod.tierDeadline(f.member.tier)
	if f.pod.probed(f.member) {
		limit = min(limit, f.pod.p.at+f.pod.p.grace)
	}
	return f.cut() >= limit-f.hookFloor()-tick
}

// hookFloor is how long before a deadline a hook is cut off, so that the signal has its time.
func (f finding) hookFloor() time.Duration {
	if f.check == hookEnds {
		return floor
	}
	return 0
}

// killedForReserve reports whether an app was killed that would have finished in
// the sidecars' reserve, or in the time of a hook that systemd would not have run.
func (f finding) killedForReserve() bool {
	m := f.member
	if !f.cutAtTierDeadline() || f.check == hookEnds || m.tier > 0 {
		return false
	}
	taken := f.pod.mostReserve()
	if m.stock.termAll < m.stock.term {
		taken += m.hookTakes()
		if f.pod.ours.struck(f.pod.cause, m.ours.term, kubeletRestart) {
			taken += m.pause() // a restarted kubelet begins it again
		}
	}
	return m.ours.told(m.container)+m.Drain <= m.ours.kill+taken+tick
}
