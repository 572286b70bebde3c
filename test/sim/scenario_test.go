package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastout/lastout/daemon"
	fake "github.com/lastout/lastout/internal/fakeruntime"
	"github.com/lastout/lastout/shutdown"
	"github.com/lastout/lastout/test/internal/kit"
)

const (
	s  = time.Second
	ms = time.Millisecond
)

type trigger string

const (
	nothing   trigger = "nothing"
	deletion  trigger = "deletion"
	eviction  trigger = "eviction" // by the kubelet, so the API server shows nothing
	liveness  trigger = "liveness"
	jobDone   trigger = "job"
	essential trigger = "essential"
	arrival   trigger = "arrival" // the pod is scheduled, and the kubelet starts it
)

// power is how the node goes down.
type power string

const (
	staysOn     power = "stays on"
	fenced      power = "fence"
	evicting    power = "evict"
	kubeletLock power = "kubelet's lock"
	direct      power = "direct" // a shutdown that does not pass through logind
	sharedUnit  power = "shared unit"
)

// scenario is all that a seed decides. Times count from when the node has settled.
type scenario struct {
	flavor      fake.Flavor
	reportDelay time.Duration
	gate        bool
	pods        []*pod
	power       power
	powerAt     time.Duration
	// nodeGrace is the config's node.grace.
	nodeGrace time.Duration
	// delayCap, if not 0, is a site's limit on logind's delay.
	delayCap time.Duration
	// unordered says that systemd stops the containers without waiting for the daemon.
	unordered bool
	faults    []fault
	// sabotage, if set, makes lastout misbehave, to test the judge.
	sabotage func(*testing.T, *daemon.Parts)
}

// pod holds its own account of the order, so that the planner is not its own judge.
type pod struct {
	name    string
	grace   time.Duration
	reserve time.Duration // annotated, or 0
	wave    int
	// tiers[0] are the apps. Native sidecars come last, one to a tier.
	tiers   [][]container
	trigger trigger
	at      time.Duration
	victim  container // of a liveness kill
	refused bool      // by a disruption budget
	// workCode is the exit code of a Job's apps when their work is over.
	workCode int32
	// sidecarFails makes a Job's first sidecar exit 1 before then.
	sidecarFails bool
}

type container struct {
	fake.Container
	native, deferred bool
}

func (c container) hook(kind shutdown.HookKind) bool {
	return c.PreStop != nil && c.PreStop.Kind == kind
}

// pause is the length of a hook that the runtime does not see.
func (c container) pause() time.Duration {
	switch {
	case c.hook(shutdown.HookSleep):
		return c.PreStop.Sleep
	case c.hook(shutdown.HookHTTP):
		return kit.HTTPHookTakes
	}
	return 0
}

// hookTakes is the length of a preStop hook of any kind.
func (c container) hookTakes() time.Duration { return c.HookTakes + c.pause() }

func (p *pod) containers() []container { return slices.Concat(p.tiers...) }

func (p *pod) uid() string { return "uid-" + p.name }

func (p *pod) manifest() kit.Pod {
	out := kit.Pod{Pod: fake.Pod{Name: p.name, Grace: p.grace}}
	var tiers, deferred []string
	for i, tier := range p.tiers {
		var names []string
		for _, c := range tier {
			if c.deferred {
				deferred = append(deferred, c.Name)
			}
			if c.native {
				out.Native, out.Containers = append(out.Native, c.Name), slices.Insert(out.Containers, 0, c.Container)
			} else {
				names, out.Containers = append(names, c.Name), append(out.Containers, c.Container)
			}
		}
		if i > 0 && len(names) > 0 {
			tiers = append(tiers, strings.Join(names, ", "))
		}
	}
	out.Annotations = map[string]string{}
	annotate := func(when bool, key, value string) {
		if when {
			out.Annotations["lastout/"+key] = value
		}
	}
	annotate(len(tiers) > 0, "sidecars", strings.Join(tiers, " > "))
	annotate(len(deferred) > 0, "defer-prestop", strings.Join(deferred, ","))
	annotate(p.reserve > 0, "sidecar-grace", p.reserve.String())
	annotate(p.trigger == essential, "essential", p.tiers[0][0].Name)
	out.Spec = func(spec *shutdown.Pod) {
		spec.Owner = shutdown.Owner{Kind: []string{"ReplicaSet", "DaemonSet", "DaemonSet"}[p.wave], Name: p.name}
		if p.wave == 2 {
			spec.Priority = 2_000_000_000
		}
		if p.trigger == jobDone {
			spec.RestartPolicy = shutdown.RestartNever
			if p.wave == 0 {
				spec.Owner.Kind = "Job"
			}
		}
		for i := range spec.Containers {
			probed := p.trigger == liveness && spec.Containers[i].Name == p.victim.Name
			spec.Containers[i].Checked = probed || out.Containers[i].PostStartTakes > 0
		}
	}
	return out
}

func (sc scenario) has(kinds ...faultKind) bool { return sc.count(kinds...) > 0 }

func (sc scenario) count(kinds ...faultKind) (n int) {
	for _, f := range sc.faults {
		if slices.Contains(kinds, f.kind) {
			n++
		}
	}
	return n
}

// outages reports whether there are faults during which no signal can be sent.
func (sc scenario) outages() bool { return sc.has(crashes...) || sc.has(runtimeOutages...) }

// cutsCalls reports whether any call to the runtime can be lost or late.
func (sc scenario) cutsCalls() bool { return sc.has(callCutters...) }

// amnesia is a crash with nowhere to have saved: the next daemon knows no deadline.
func (sc scenario) amnesia() bool { return sc.has(crashes...) && sc.has(fullRunDir) }

func (sc scenario) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%v, exits reported after %v, gate %t\n", sc.flavor, sc.reportDelay, sc.gate)
	fmt.Fprintf(&b, "power: %s at %v, node.grace %v, delay cap %v, unordered scopes %t\n", sc.power, sc.powerAt, sc.nodeGrace, sc.delayCap, sc.unordered)
	for _, f := range sc.faults {
		fmt.Fprintf(&b, "fault: %s at %v for %v (n=%d)\n", f.kind, f.at, f.lasts, f.n)
	}
	for _, p := range sc.pods {
		fmt.Fprintf(&b, "%s: %s at %v, grace %v, reserve %v, wave %d", p.name, p.trigger, p.at, p.grace, p.reserve, p.wave)
		switch p.trigger {
		case liveness:
			fmt.Fprintf(&b, ", probed %s", p.victim.Name)
		case jobDone:
			fmt.Fprintf(&b, ", work's code %d, sidecar fails %t", p.workCode, p.sidecarFails)
		}
		fmt.Fprintf(&b, ", eviction refused %t\n", p.refused)
		for _, c := range p.containers() {
			fmt.Fprintf(&b, "  %s/%s: %v\n", p.name, c.Name, c)
		}
	}
	return b.String()
}

func (c container) String() string {
	traits := []string{fmt.Sprintf("drain %v, code %d", c.Drain, c.ExitCode)}
	add := func(when bool, trait string) {
		if when {
			traits = append(traits, trait)
		}
	}
	add(c.IgnoreTerm, "deaf")
	add(c.BehindShell, "behind a shell")
	add(c.native, "native")
	add(c.PostStartTakes > 0, fmt.Sprint("postStart of ", c.PostStartTakes))
	if c.PreStop != nil {
		add(true, fmt.Sprintf("%s hook of %v", c.PreStop.Kind, c.hookTakes()))
	}
	add(c.deferred, "deferred")
	return strings.Join(traits, ", ")
}
