package sim

import "time"

// exceptions are the ones that the first rule states, and no others.
var exceptions = []excuse{
	{
		"annotated reserve", "lastout/sidecar-grace is the owner's own split of the grace",
		func(f finding) bool {
			hookOrSidecar := f.cutAtTierDeadline() && (f.check == hookEnds || f.member.tier > 0)
			return (f.killedForReserve() || hookOrSidecar) && f.pod.p.annotatedReserve() > 0
		},
	},
	{
		"hook deferred past a power-off", "lastout/defer-prestop has a hook wait for its turn, and systemd came first",
		func(f finding) bool {
			return f.check == hookEnds && f.member.deferred && f.cut() == f.member.ours.termAll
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
			if f.cut() == never || f.pod.spare() >= 0 || f.cut() < f.pod.hurried()-floor-tick {
				return false
			}
			// It cuts hooks and leaves no overtime. Only an eviction takes time from an app.
			return f.check == hookEnds || f.member.tier > 0 || f.pod.deadline() < f.pod.begin+f.pod.p.grace
		},
	},
	{
		"more than the overtime", "a sidecar gets back the time that it was held only up to sidecars.overtime",
		func(f finding) bool {
			return f.cut() != never && f.member.tier > 0 && f.cut() >= f.pod.firstSign(withLastout)+f.pod.p.grace+overtime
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
// tier's time was up. A hook ends a floor before that, so that the signal has its time.
func (f finding) cutAtTierDeadline() bool {
	if f.cut() == never {
		return false
	}
	limit := f.pod.tierDeadline(f.member.tier)
	if f.pod.probed(f.member) {
		limit = min(limit, f.pod.p.at+f.pod.p.grace)
	}
	if f.check == hookEnds {
		limit -= floor
	}
	return f.cut() >= limit-tick
}

// killedForReserve reports whether an app was killed that would have finished in the sidecars' reserve.
func (f finding) killedForReserve() bool {
	m := f.member
	return f.cutAtTierDeadline() && f.check != hookEnds && m.tier == 0 &&
		m.ours.told(m.container)+m.Drain <= m.ours.kill+f.pod.p.anyReserve()+tick
}
