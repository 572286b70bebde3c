package sim

import (
	"slices"

	"github.com/lastout/lastout/test/internal/kit"
)

// knownLapses are the ways in which lastout breaks a promise of its own, and is no worse than
// a stock node for it. Each needs an example, as a known difference does.
var knownLapses = []excuse{
	{
		"a hook's end goes unseen",
		"an exec hook outlives its cut call and ends before lastout can look, or runs under Kata where lastout cannot, so it is run again",
		func(f finding) bool {
			if f.check != hookOnce {
				return false
			}
			c, l := f.pod, f.member.ours
			// A power-off cuts the kubelet's calls too, and what may be a restart then waits for its wave.
			fenced := l.hook < c.powerAt && c.powerAt < l.hookDone && (c.unannounced() || c.probed(f.member))
			cut := fenced || c.ours.struck(l.hook, l.hookDone, slices.Concat(daemonStops, runtimeOutages)...)
			return c.p.opaque || cut && l.hookDone <= l.lastHook
		},
	},
	{
		"an eviction looks like a restart",
		"a fault cuts off the calls for an evicted pod's apps, and the API server shows no eviction, so a sidecar's call comes alone and is not held",
		func(f finding) bool {
			c := f.pod
			if f.check != order || !c.byKubelet || !c.unannounced() {
				return false
			}
			l := f.member.ours
			// Calls that have queued for a restarted daemon come in any order, so a deferred hook's may be the first.
			cameFirst := f.member.deferred && c.ours.struck(l.hook-tick, l.hook, crashes...) && l.term >= c.overtaking(f.member.tier)-tick
			return cameFirst || len(c.p.tiers[0]) == 1 && c.ours.struck(c.cause, l.term, callCutters...)
		},
	},
	{
		"a pod's spec is unknown",
		"a pod came while the API server was failing, so lastout takes its native sidecars for apps, whose hooks a power-off skips, and stops it in the first wave",
		func(f finding) bool {
			skipped := f.check == hookFirst && f.member.native && f.member.ours.hook == never && f.member.ours.term >= f.pod.powerAt
			return (f.check == order || f.check == waves || skipped) && f.pod.blind()
		},
	},
	{
		"a second deletion is heard of late",
		"the API server fails and the timeouts say too little, so a container has the first deletion's grace, or a deferred hook runs out of turn in the last 2 s",
		func(f finding) bool {
			c := f.pod
			hadFirstGrace := f.check == onTime && f.member.ours.exit <= c.p.at+c.p.grace+c.overtimeOf(c.p)+floor+tick
			lastMoment := f.check == order && f.member.deferred && f.member.ours.touched() >= c.deadline()-floor-tick
			return c.p.givenAfter > 0 && c.has(apiFaults...) && (hadFirstGrace || lastMoment)
		},
	},
	{
		"a second deletion comes before any call",
		"every container is in a hook that does not cross the gate, so lastout orders the pod by the shorter grace, which kubelet 1.37 has not taken",
		func(f finding) bool {
			c := f.pod
			calledBefore := slices.ContainsFunc(c.members, func(m member) bool { return (!m.native || m.HookTakes > 0) && m.pause() < c.p.givenAfter })
			return f.check == order && c.kubelet == kit.V137 && c.p.givenAfter > 0 && !calledBefore
		},
	},
	{
		"a kill goes unreported",
		"a fault or a second deletion hides when the runtime was due to kill, or its exit code, or a crash loses the sign that the stop was no restart",
		func(f finding) bool {
			if f.check != killIsReported {
				return false
			}
			c := f.pod
			runtimeKills := c.p.opaque || c.ungated() || c.drivesNode() && f.member.ours.term < c.powerAt
			passesForRestart := c.unannounced() && c.ours.struck(f.member.ours.kill, c.podOurs.sandboxStop, crashes...)
			return runtimeKills && (len(c.faults) > 0 || c.p.givenAfter > 0) || passesForRestart
		},
	},
	{
		"an outage keeps cut work unmarked",
		"without the gate only the runtime can remove a bare pod's container, so if it is away, work that a power-off cut counts as done, as on stock",
		func(f finding) bool {
			c := f.pod
			return f.check == cutWorkFails && !c.gate && c.p.bare && c.ours.struck(f.member.ours.exit, c.released(), runtimeOutages...)
		},
	},
	{
		"cut work outlasts the budget",
		"without the gate a bare pod's container can be removed only once it has exited, so if it is left to systemd and exits 0, it counts as done, as on stock",
		func(f finding) bool {
			c := f.pod
			return f.check == cutWorkFails && !c.gate && c.p.bare && f.member.ours.exit > c.released()
		},
	},
	{
		"an outage hides a new container",
		"without the gate lastout learns of a start within a second, so if the runtime goes away sooner and stays away, a power-off leaves that container to systemd, as on stock",
		func(f finding) bool {
			if f.check != leftRunning {
				return false
			}
			c, start := f.pod, f.member.ours.start
			return !c.gate && c.ours.struck(start, start+s, runtimeOutages...) && c.ours.struck(c.released(), c.released(), runtimeOutages...)
		},
	},
	{
		"a stop outlasts its report",
		"lastout lets the machine go before it has the exit codes of a pod, so the report misses a kill by the runtime",
		func(f finding) bool {
			return f.check == killIsReported && f.pod.end()+f.pod.reportDelay >= f.pod.released()
		},
	},
}
