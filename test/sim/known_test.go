package sim

import (
	fake "github.com/lastout/lastout/internal/fakeruntime"
)

// knownDifferences are the ways in which lastout is still worse than a stock node.
var knownDifferences = []excuse{
	{
		"crash cuts a start", "a crash of the daemon fails the gate's calls in flight, and the kubelet does not repeat a postStart hook",
		func(f finding) bool {
			return f.check == podStarts && f.pod.gate && f.pod.p.trigger == arrival &&
				f.pod.ours.struck(f.pod.p.at, f.pod.podStock.up, crashes...)
		},
	},
	{
		"crash meets a power-off or an outage", "a hook or a SIGTERM that is due while the daemon is down is lost if systemd, the runtime's kill, an outage or the end of a brief grace comes first",
		func(f finding) bool {
			c, l := f.pod, f.member.ours
			switch f.check {
			case hasSignal:
				return l.term < c.powerAt && c.ours.struck(l.kill, l.kill, crashes...)
			case hookEnds:
				tooLate := f.cut() == l.termAll || c.brief() || c.ours.struck(c.cause, f.cut(), runtimeOutages...)
				return tooLate && c.ours.struck(c.cause, f.member.stock.hookDone, crashes...)
			}
			return false
		},
	},
	{
		"CRI-O's kill is out of sight", "without the gate, a stop that the kubelet began before a power-off still ends in CRI-O's SIGKILL, where systemd would have signalled every process first",
		func(f finding) bool {
			c, m := f.pod, f.member
			unseen := !c.gate && c.flavor == fake.CRIO && c.drivesNode() && f.member.Name != "" && m.ours.term < c.powerAt+c.signDelay()+tick
			return unseen && (f.check == hasSignal || f.check == finishes) && m.ours.kill > c.powerAt && m.stock.told(m.container) == m.stock.termAll &&
				m.stock.term < m.stock.termAll
		},
	},
}
