package sim

import (
	"slices"

	"github.com/lastout/lastout/test/internal/kit"
)

// compareStart: a pod that would have started does. That goes for a new pod, and
// for one whose container has to be started again.
func (c *podCase) compareStart() {
	switch ours, theirs := c.podOurs, c.podStock; {
	case c.p.bare && ours.phase == kit.Failed && theirs.phase != kit.Failed:
		c.object(podStarts, member{}, "is Failed and has no owner to replace it; on stock it is %s", theirs.phase)
	case theirs.up == never:
	case theirs.failedStarts > 0 && c.power != staysOn:
		// A fault spoiled the start on stock too, and the power-off left no time for another.
	case c.startPutOff():
	case ours.up == never:
		c.object(podStarts, member{}, "never had all its containers running; on stock it had at %v", theirs.up)
	case ours.failedStarts > theirs.failedStarts:
		c.object(podStarts, member{}, "lost %d containers in postStart, and on stock %d", ours.failedStarts, theirs.failedStarts)
	}
}

// startPutOff reports whether calls that queued for a restarting daemon, and a postStart
// hook that a crash had it repeat, took the pod's start into a power-off or another
// fault, which it was ahead of on stock.
func (c *podCase) startPutOff() bool {
	up := c.podStock.up
	return slices.ContainsFunc(c.ours.strikes, func(st strike) bool {
		if !slices.Contains(daemonStops, st.kind) || st.from > up || st.to < c.p.at || !c.gate {
			return false
		}
		later := up + st.to - max(st.from, c.p.at) + s
		for _, m := range c.members {
			if m.ours.start <= st.from && st.from < m.ours.postStartDone && slices.Contains(crashes, st.kind) {
				later += m.PostStartTakes
			}
		}
		tooLate := c.power != staysOn && (later >= c.powerAt || c.ours.struck(st.to, later, runtimeHang))
		return tooLate || c.ours.struck(st.to, later, runtimeErrors, runtimeRestart, kubeletRestart)
	})
}
