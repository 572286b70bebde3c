package sim

import (
	"slices"
	"time"
)

// The judge works every budget out here, from the pod spec and the config. It asks
// neither the planner nor a report, so that lastout is not its own judge.

const (
	// floor is the least time from a signal to SIGKILL.
	floor = 2 * s
	// margin is the end of the node's budget, which no wave may use.
	margin = 3 * s
	// overtime is the default of sidecars.overtime.
	overtime = 20 * s
	// tick allows for the kubelet's reaction and for polling.
	tick = 300 * ms
	// handOver is the most that passes between two waves, or before the first.
	handOver = 2 * s
)

func (p *pod) hasSidecars() bool { return len(p.tiers) > 1 }

// annotatedReserve is what lastout/sidecar-grace takes from the apps.
func (p *pod) annotatedReserve() time.Duration {
	if !p.hasSidecars() {
		return 0
	}
	return min(p.reserve, p.grace-floor)
}

// defaultReserve applies to a pod that has a regular sidecar and no annotation.
func (p *pod) defaultReserve() time.Duration {
	if !p.hasSidecars() || p.reserve > 0 || p.tiers[1][0].native {
		return 0
	}
	return min(max(p.grace/5, 2*s), 10*s, p.grace/2)
}

func (p *pod) anyReserve() time.Duration { return p.annotatedReserve() + p.defaultReserve() }

// budget is the time that a node shutdown has. With ordered scopes lastout carries
// on in its unit's stop, so logind's delay is no limit.
func (sc scenario) budget() time.Duration {
	if sc.delayCap > 0 && sc.unordered {
		return min(sc.delayCap, sc.nodeGrace)
	}
	return sc.nodeGrace
}

// drivesNode reports whether lastout stops the pods at power-off, in waves. With
// no more than logind's default delay it leaves them to systemd.
func (sc scenario) drivesNode() bool {
	return slices.Contains([]power{fenced, evicting, direct}, sc.power) && sc.budget() > 5*s
}

// needs returns the time that each wave needs: its longest grace, and the floor.
func (sc scenario) needs() (needs [3]time.Duration) {
	for _, p := range sc.pods {
		needs[p.wave] = max(needs[p.wave], p.grace+floor)
	}
	return needs
}

// spare is what the budget has left when every wave takes all it needs.
func (sc scenario) spare() time.Duration {
	spare := sc.budget() - margin
	for _, need := range sc.needs() {
		spare -= need
	}
	return spare
}

// roomy reports whether the budget fits the waves and the time between them.
func (sc scenario) roomy() bool { return sc.spare() >= 3*handOver }

// waveEnd is the earliest that a wave's time can be up. Each later wave keeps the
// smaller of its need and a fifth of the budget, but no less than two floors.
func (sc scenario) waveEnd(wave int) time.Duration {
	end := sc.powerAt + sc.budget() - margin
	needs := sc.needs()
	for _, need := range needs[wave+1:] {
		end -= min(need, max(sc.budget()/5, 2*floor))
	}
	return end
}
