package sim

import "slices"

// knownDifferences are the ways in which lastout is still worse than a stock node.
// Each is a fault. Delete its entry with the fix.
var knownDifferences = []excuse{
	{
		"default reserve cuts an app", "the sidecars' default reserve is taken from the apps' grace",
		func(f finding) bool {
			return f.killedForReserve() && f.pod.p.defaultReserve() > 0
		},
	},
	{
		"deferred hook is cut", "a deferred hook has only what the tiers before it have left",
		func(f finding) bool { return f.cutAtTierDeadline() && f.check == hookEnds && f.member.deferred },
	},
	{
		"default reserve cuts a sidecar's hook", "the hook has to end a floor before its tier's share of the reserve does",
		func(f finding) bool {
			return f.cutAtTierDeadline() && f.check == hookEnds && f.member.tier > 0 && f.pod.p.defaultReserve() > 0
		},
	},
	{
		"held sidecar loses its time", "a sidecar gets no overtime, and leaves part of the grace to later tiers",
		func(f finding) bool {
			return f.cutAtTierDeadline() && f.check != hookEnds && f.member.tier > 0 &&
				f.member.hookTakes()+f.member.Drain <= f.pod.p.grace && f.pod.lostToOrder(f.member)
		},
	},
	{
		"runtime outage eats the grace", "the grace runs on while the runtime takes no signal or hook",
		func(f finding) bool { return f.lostTimeTo(runtimeOutages) },
	},
	{
		"SIGKILL overtakes the signal", "a stalled runtime gets both calls at once when it wakes",
		func(f finding) bool {
			return f.check == hasSignal && f.pod.ours.struck(f.member.ours.kill, f.member.ours.kill, runtimeHang)
		},
	},
	{
		"app behind a shell", "only the first process is signalled, where systemd signals them all",
		func(f finding) bool {
			return f.member.BehindShell && f.member.stock.termAll != never && (f.check == hasSignal || f.check == finishes)
		},
	},
	{
		"sidecar's own failure is excused", "a Job's sidecar that exited 1 by itself is reported as 0",
		func(f finding) bool { return f.check == failureFails && f.member.tier > 0 && f.pod.gate },
	},
	{
		"daemon restart cuts a start", "calls through the gate fail or wait while the daemon restarts",
		func(f finding) bool {
			return f.check == podStarts && f.pod.gate && f.pod.p.trigger == arrival &&
				f.pod.ours.struck(f.pod.p.at, f.pod.podStock.up, crashes...)
		},
	},
	{
		"cordon outlives the boot", "only a file says that the cordon is lastout's, and that file could not be saved",
		func(f finding) bool {
			tr := f.trial
			cordoned := slices.Contains(tr.ours.apiWrites, "cordon") && !slices.Contains(tr.ours.apiWrites, "uncordon")
			return f.check == staysReady && cordoned && tr.ours.firstNotReady >= tr.powerAt && tr.ours.struck(tr.powerAt, never, fullStateDir)
		},
	},
	{
		"hook eats the grace at power-off", "lastout runs a preStop hook that systemd would skip or cut off, and leaves only the rest of the grace",
		func(f finding) bool {
			m := f.member
			return f.cutAtTierDeadline() && f.check != hookEnds && m.stock.termAll < m.stock.term && m.PreStop != nil &&
				(m.hookTakes()+m.Drain > f.pod.p.grace-tick || m.ours.hooks > 1)
		},
	},
	{
		"daemon restart eats the grace", "the grace runs on while a signal waits for the daemon, or a hook that was cut off runs again",
		func(f finding) bool { return f.lostTimeTo(crashes) },
	},
	{
		"kubelet restart eats the grace", "a restarted kubelet gives the whole grace afresh, and lastout keeps the first deadline",
		func(f finding) bool {
			return f.lostTimeTo([]faultKind{kubeletRestart}) && f.pod.byKubelet && f.pod.gate
		},
	},
	{
		"hook is given up", "lastout drops a hook that was cut off three times, and the kubelet would run it again",
		func(f finding) bool { return f.check == hookEnds && f.member.ours.hooks > 1 && f.pod.hookCuts() >= 3 },
	},
	{
		"interrupted app is removed", "without the API server, a Job is failed by removing its app's container, whose logs go with it",
		func(f finding) bool {
			return f.check == dataKept && f.member.Name != "" && f.member.tier == 0 && f.pod.p.trigger == jobDone &&
				f.member.ours.exit > f.trial.powerAt && f.trial.ours.struck(f.member.ours.exit, f.member.ours.removed, apiDown, apiHung)
		},
	},
}

// lostTimeTo reports whether a container ran out of time, at its deadline or when
// systemd took over, and one of these faults had struck since it was due to stop.
func (f finding) lostTimeTo(kinds []faultKind) bool {
	if f.cut() == never || !f.cutAtTierDeadline() && f.cut() != f.member.ours.termAll {
		return false
	}
	since := f.pod.begin
	if f.pod.probed(f.member) {
		since = f.pod.p.at
	}
	return f.trial.ours.struck(since-reconnect, f.cut(), kinds...)
}

// lostToOrder reports whether a sidecar was signalled only after an earlier tier,
// or had to leave time to a later one.
func (c *podCase) lostToOrder(m member) bool {
	return m.ours.term > c.begin+m.hookTakes() || c.kept(m.tier) > 0
}
