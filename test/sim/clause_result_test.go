package sim

import (
	"slices"

	"github.com/lastout/lastout/test/internal/kit"
)

// compareResult: work that would have counted as done does, and work that would
// have failed still fails. The result is the phase that the kubelet or lastout
// gave the pod, by the time of the next boot.
func (c *podCase) compareResult() {
	if c.p.trigger != jobDone {
		return
	}
	ours, theirs := c.podOurs.phase, c.podStock.phase
	// On a node that stays on, a Job with a sidecar may still be running, and can succeed yet.
	lost := ours == kit.Failed || ours == kit.Running && c.ours.wentDown() == c.stock.wentDown()
	if theirs == kit.Succeeded && c.workDone(stock) && lost {
		c.object(doneCounts, c.find(func(m member) bool { return m.ours.code != 0 }), "left its Job %s, which on stock succeeded", ours)
	}

	// A stock Job that a sidecar keeps running can only fail, once a container has.
	doomed := theirs == kit.Failed || c.find(func(m member) bool { return failedByItself(m.stock) }).Name != ""
	// Work that only the signal of a stock power-off spoiled may succeed when it is given time.
	failed := c.find(func(m member) bool { return failedByItself(m.ours) })
	if doomed && ours == kit.Succeeded && (failed.Name != "" || !c.workDone(withLastout)) {
		c.object(failureFails, failed, "did not fail its Job, which on stock does not succeed")
	}
}

// workDone reports whether every app came to the end of its work, with code 0.
func (c *podCase) workDone(side side) bool {
	return !slices.ContainsFunc(c.members, func(m member) bool {
		return m.tier == 0 && (!m.on(side).endedByItself() || m.on(side).code != 0)
	})
}

func failedByItself(l *life) bool { return l.endedByItself() && l.code != 0 }

// find returns the first member that matches, or a zero one.
func (c *podCase) find(matches func(member) bool) member {
	if i := slices.IndexFunc(c.members, matches); i >= 0 {
		return c.members[i]
	}
	return member{}
}
