package sim

import (
	"slices"

	fake "github.com/lastout/lastout/internal/fakeruntime"
	"github.com/lastout/lastout/shutdown"
)

// knownDifferences are the ways in which lastout is worse than a stock node. In each,
// the harm is done while no daemon runs, or by a call that does not cross the gate.
var knownDifferences = []excuse{
	{
		"crash in postStart before an httpGet hook",
		"the kubelet answers a failed postStart call with the preStop hook, which tells the container to wind down and does not cross the gate",
		func(f finding) bool {
			c := f.pod
			return f.check == podStarts && c.gate && slices.ContainsFunc(c.members, func(m member) bool {
				cutOff := func(l *life) bool { return c.ours.struck(l.start, l.start+m.PostStartTakes, crashes...) }
				return m.PostStartTakes > 0 && m.hook(shutdown.HookHTTP) && slices.ContainsFunc(c.podOurs.instances[m.Name], cutOff)
			})
		},
	},
	{
		"crash puts a hook off until the power goes",
		"a preStop hook that a crash cut off or held up cannot be run again if systemd signals first, or the runtime is away for the rest of a power-off",
		func(f finding) bool {
			c := f.pod
			if f.check != hookEnds || c.power == staysOn || f.cut() < c.powerAt {
				return false
			}
			tooLate := f.cut() == f.member.ours.termAll || c.ours.struck(c.cause, f.cut(), runtimeOutages...)
			return tooLate && c.ours.struck(c.cause, f.member.stock.hookDone, crashes...)
		},
	},
	{
		"crash meets the runtime's kill",
		"in a power-off the daemon is down when the runtime kills a container that cannot hear its stop signal, and that systemd's SIGTERM would have reached",
		func(f finding) bool {
			l := f.member.ours
			return f.killedUntold() && l.term < f.pod.powerAt && f.pod.ours.struck(l.kill, l.kill, crashes...)
		},
	},
	{
		"CRI-O's kill is out of sight",
		"without the gate, CRI-O kills such a container in a stop that began before a power-off and that the API server has not announced",
		func(f finding) bool {
			c := f.pod
			unseen := !c.gate && c.flavor == fake.CRIO && c.drivesNode() && (c.unannounced() || c.probed(f.member))
			return unseen && f.killedUntold() && f.member.ours.term < c.powerAt+c.signDelay()+tick
		},
	},
}

// killedUntold reports whether a container that only systemd's SIGTERM can end was killed
// in a power-off. On stock it was past its stop signal too, and the power-off saved it.
func (f finding) killedUntold() bool {
	m := f.member
	return (f.check == hasSignal || f.check == finishes) && m.needsSystemd() && m.ours.kill >= f.pod.powerAt && m.stock.term < m.stock.termAll
}
