package shutdown

import (
	"slices"
	"time"
)

// Floor is the least time between a container's stop signal and its SIGKILL.
const Floor = 2 * time.Second

const maxDefaultReserve = 10 * time.Second

// ReserveSource says where a pod's reserve comes from.
type ReserveSource string

// The sources of a reserve.
const (
	ReserveNone      ReserveSource = ""
	ReserveDefault   ReserveSource = "default"
	ReserveAnnotated ReserveSource = "annotation"
)

// Reserve is the rule for the time that a pod's apps leave to its sidecars.
type Reserve struct {
	Source ReserveSource `json:"source,omitempty"`
	// Asked is the annotation's value.
	Asked time.Duration `json:"asked,omitempty"`
}

// Of returns the reserve out of a given grace.
func (r Reserve) Of(grace time.Duration) time.Duration {
	switch r.Source {
	case ReserveAnnotated:
		return max(0, min(r.Asked, grace-Floor))
	case ReserveDefault:
		return max(0, min(max(grace/5, Floor), maxDefaultReserve, grace/2))
	}
	return 0
}

// afterHook shrinks a default reserve to half of what an app's hook has left.
func (r Reserve) afterHook(reserve, left time.Duration) time.Duration {
	if r.Source == ReserveAnnotated {
		return reserve
	}
	return max(0, min(reserve, left/2))
}

func (p Policy) reserve(r *reader, plan Plan) Reserve {
	asked, annotated := r.duration(annotationSidecarGrace)
	if !plan.HasSidecars() {
		return Reserve{}
	}
	if annotated {
		reserve := Reserve{ReserveAnnotated, asked}
		if most := reserve.Of(r.pod.Grace); most < asked {
			r.warn(annotationSidecarGrace, "cut to "+most.String()+", since the apps keep 2s; raise terminationGracePeriodSeconds")
		}
		return reserve
	}
	regular := slices.ContainsFunc(plan.Members, func(m Member) bool { return m.Role == Sidecar && m.Kind != Native })
	if regular || p.ReserveForNative {
		return Reserve{Source: ReserveDefault}
	}
	return Reserve{}
}

// Deadlines returns, for each tier, how long after the start of a stop with the
// given grace its members are killed. It allows for the apps' sleep hooks; what
// other hooks take from a default reserve shows only when they run.
func (p Plan) Deadlines(grace time.Duration) []time.Duration {
	reserve, tiers := p.Reserve.Of(grace), 0
	for _, m := range p.Members {
		tiers = max(tiers, m.Tier)
		if m.Role == App && m.hasHook(HookSleep) {
			reserve = p.Reserve.afterHook(reserve, grace-m.PreStop.Sleep)
		}
	}
	deadlines := make([]time.Duration, tiers+1)
	for tier := range deadlines {
		deadlines[tier] = grace - keptAfter(tier, tiers, reserve)
	}
	return deadlines
}

// keptAfter is the part of the reserve that belongs to the tiers after tier.
func keptAfter(tier, tiers int, reserve time.Duration) time.Duration {
	if tiers == 0 {
		return 0
	}
	return reserve * time.Duration(tiers-tier) / time.Duration(tiers)
}
