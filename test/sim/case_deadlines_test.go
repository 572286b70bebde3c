package sim

import (
	"cmp"
	"time"
)

// grace is G at its least. A power-off can come before a shorter grace is given.
func (c *podCase) grace() time.Duration { return cmp.Or(c.p.given, c.p.grace) }

// mostGrace is G at its most. The kubelet gives a pod of grace 0 one second.
func (c *podCase) mostGrace() time.Duration {
	if c.power == staysOn && !c.cutsCalls() {
		return max(c.grace(), s)
	}
	return max(c.p.grace, s)
}

// deadline is the earliest that the pod's grace can be over.
func (c *podCase) deadline() time.Duration { return c.begin + c.grace() }

// shortened reports whether the stop may have been given less than the pod's own grace.
func (c *podCase) shortened() bool { return c.deadline() < c.begin+c.p.grace }

// brief reports whether the grace may be too short for anything to be held.
func (c *podCase) brief() bool { return c.deadline()-c.begin <= floor }

// leastOvertime is the overtime that the pod is sure of, if the node has room for it.
func (c *podCase) leastOvertime() time.Duration {
	if c.shortened() || c.p.nativeOnly() && c.byKubelet {
		return 0
	}
	return c.overtimeOf(c.p)
}

// mostReserve is R at its most.
func (c *podCase) mostReserve() time.Duration { return c.p.reserveOf(c.mostGrace()) }

// kept is the part of the reserve that belongs to the tiers after this one.
func (c *podCase) kept(tier int) time.Duration {
	sidecars := time.Duration(len(c.p.tiers) - 1)
	if sidecars == 0 {
		return 0
	}
	if c.blind() && c.p.tiers[tier][0].native {
		tier = 0
	}
	// Tiers that had gone before lastout took the pod over get no share.
	sharing := sidecars
	for earlier := 1; earlier < tier; earlier++ {
		if c.tierEnd(earlier) <= max(c.tierEnd(0), c.begin) {
			sharing--
		}
	}
	return c.mostReserve() * (sidecars - time.Duration(tier)) / sharing
}

// tierDeadline is the earliest that a tier's members may be killed.
func (c *podCase) tierDeadline(tier int) time.Duration {
	if c.splits(c.p) {
		return c.deadline() - c.kept(tier)
	}
	return c.deadline()
}

// overtaking is the earliest that a tier may be signalled beside those before it.
func (c *podCase) overtaking(tier int) time.Duration {
	at := c.deadline()
	switch overtime := c.leastOvertime(); {
	case c.brief():
		return 0
	case c.splits(c.p) && !c.guessed():
	case overtime == 0:
		at -= c.kept(0)
	case c.power == staysOn && !c.guessed() && !c.p.sidecarFails && c.p.quitsAfter == 0:
		// The last floor of the overtime is for every tier.
		at += min(overtime*time.Duration(tier-1)/time.Duration(len(c.p.tiers)-1), overtime-floor)
	}
	return min(at, c.hurried())
}

// hurried is the earliest that a wave short of time may signal the pod's containers
// out of turn, or cut their hooks.
func (c *podCase) hurried() time.Duration {
	if !c.drivesNode() {
		return never
	}
	return c.waveEnd(c.wave()) - floor - c.mostReserve()
}
