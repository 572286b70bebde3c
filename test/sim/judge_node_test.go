package sim

import (
	"net/http"
	"slices"
	"time"

	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/shutdown"
	"github.com/lastout/lastout/test/internal/kit"
)

func (r *run) crashes() bool { return r.has(crash, crashInStep) }

// outages are the faults during which no signal can be sent.
func (r *run) outages() bool {
	return r.crashes() || r.has(runtimeErrors, runtimeRestart, runtimeHang)
}

// cutsCalls reports whether any call to the runtime can be lost or late.
func (r *run) cutsCalls() bool { return r.outages() || r.has(kubeletRestart) }

// amnesia is a crash with nowhere to have saved: the next daemon knows no deadline.
func (r *run) amnesia() bool { return r.crashes() && r.has(fullRunDir) }

// drivesNode reports whether lastout stops the pods at power-off, in waves.
func (r *run) drivesNode() bool {
	return r.power == fenced || r.power == evicting || r.power == bypassed
}

// judgeCalm checks a node that has stayed on.
func (r *run) judgeCalm() {
	if r.released != never {
		return
	}
	if n := r.unfinished.Load(); n > 0 {
		r.t.Errorf("stuck: the kubelet could not finish %d stops", n)
	}
	if !r.Kubelet.Up() || !r.Machine.State().Held {
		r.t.Errorf("not back at work: kubelet up %t, lock held %t", r.Kubelet.Up(), r.Machine.State().Held)
	}
}

func (r *run) judge() {
	for _, p := range r.pods {
		r.caseOf(p).judge()
	}
	r.judgeClaims()
	if r.released == never {
		return
	}
	// logind's own limit would hide a lock that is held to the end.
	if took := r.released - r.powerAt; took >= r.budget && !r.outages() {
		r.t.Errorf("budget: the machine was held for %v of %v", took, r.budget)
	} else if took > r.budget {
		r.t.Errorf("budget: the machine was held for %v, past %v", took, r.budget)
	}
	if r.drivesNode() {
		r.judgeWaves()
	}
}

func (r *run) judgeWaves() {
	var last time.Duration
	for _, early := range r.pods {
		end := r.caseOf(early).end()
		last = max(last, end)
		for _, late := range r.pods {
			// Waves merge when time is short, and move on from a pod that cannot be stopped.
			if late.wave <= early.wave || late.trigger != nothing || r.budget < 30*s || r.outages() {
				continue
			}
			if begin := r.caseOf(late).firstSign(); begin < end {
				r.t.Errorf("waves: %s began at %v, and %s of an earlier wave ended at %v", late.name, begin, early.name, end)
			}
		}
	}
	// Two seconds are for a silent API server. Evictions wait for the pod to leave it.
	if limit := max(last, r.powerAt) + 2*s + tick; last != never && r.released > limit && r.power != evicting && !r.outages() {
		r.t.Errorf("linger: the last exit was at %v, and the machine was let go at %v", last, r.released)
	}
}

// judgeClaims holds what the daemon says against what the runtime saw.
func (r *run) judgeClaims() {
	if r.released != never && !r.crashes() {
		want := map[power]shutdown.Method{fenced: shutdown.MethodFence, bypassed: shutdown.MethodFence, sharedUnit: shutdown.MethodObserve}
		want[evicting], want[kubeletLock] = shutdown.MethodFence, shutdown.MethodObserve
		if r.gate {
			want[evicting], want[kubeletLock] = shutdown.MethodEvict, shutdown.MethodAssist
		}
		// Without the API server there is nobody to evict through.
		if r.report.Method != want[r.power] && (r.power != evicting || !r.has(apiDown)) && (r.power != bypassed || !r.has(fullStateDir)) {
			r.t.Errorf("claim: the report's method is %q, want %q", r.report.Method, want[r.power])
		}
	}
	reports, err := kit.Control[[]control.Termination](r.Node, http.MethodGet, "/v1/report/pods")
	if err != nil {
		r.t.Error(err)
	}
	for _, report := range reports {
		p := r.pods[slices.IndexFunc(r.pods, func(p *pod) bool { return p.name == report.Name })]
		if report.Driver == shutdown.Observer || !report.Finished || slices.ContainsFunc(report.Containers, func(c control.ContainerStop) bool { return c.OutOfOrder }) {
			continue
		}
		c := r.caseOf(p)
		for _, stop := range report.Containers {
			term, needed := c.lives[stop.Name].term, min(c.tierEnd(0), report.Deadline.Sub(r.zero))
			if stop.Role == shutdown.Sidecar && term < needed-tick && term >= report.Start.Sub(r.zero) && c.ordered() {
				r.t.Errorf("claim: %s/%s is reported as in order, but was signalled at %v with an app running until %v", p.name, stop.Name, term, needed)
			}
		}
	}
}
