package sim

import "time"

// deadline is the earliest that the pod's grace can be over.
func (c *podCase) deadline() time.Duration {
	if c.mayBeEvicted() {
		// An eviction gives the pod what its wave has, in whole seconds.
		return min(c.begin+c.p.grace, c.waveEnd(0)-floor-s)
	}
	return c.begin + c.p.grace
}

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
	return c.p.anyReserve() * (sidecars - time.Duration(tier)) / sharing
}

// tierDeadline is the earliest that a tier's time can be up.
func (c *podCase) tierDeadline(tier int) time.Duration { return c.deadline() - c.kept(tier) }

// hurried is the earliest that a wave short of time may signal the pod's containers
// out of turn, or cut their hooks.
func (c *podCase) hurried() time.Duration {
	if !c.drivesNode() {
		return never
	}
	return c.waveEnd(c.wave()) - floor - c.p.anyReserve()
}
