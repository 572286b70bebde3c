package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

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
)

// power is how the node goes down.
type power string

const (
	staysOn     power = "stays on"
	fenced      power = "fence"
	evicting    power = "evict"
	kubeletLock power = "kubelet's lock"
	bypassed    power = "bypassing logind"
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
	budget      time.Duration
	faults      []fault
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
}

type container struct {
	fake.Container
	native, deferred bool
}

type dice struct{ *rand.Rand }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit/ms))) * ms
}

func newScenario(seed uint64) scenario {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	sc := scenario{
		flavor: pick(d, fake.Containerd, fake.CRIO), reportDelay: pick(d, 0, 700*ms, 1700*ms), gate: !d.oneIn(4),
		power:   pick(d, staysOn, staysOn, staysOn, staysOn, fenced, fenced, fenced, evicting, evicting, kubeletLock, bypassed, sharedUnit),
		powerAt: d.upTo(8 * s), budget: pick(d, 100*s, 300*s),
	}
	if sc.power == kubeletLock {
		sc.budget = 100 * s // the kubelet's graces are not ours to shrink
	}
	for i := range 1 + d.IntN(4) {
		sc.pods = append(sc.pods, d.pod(fmt.Sprint("pod", i), sc.power))
	}
	for range pick(d, 0, 1, 1, 1, 2, 2, 3) {
		f := d.fault()
		cancellable := sc.power == fenced || sc.power == evicting
		if sc.has(f.kind) && f.kind != crash || f.kind == cancelled && !cancellable {
			continue
		}
		sc.faults = append(sc.faults, f)
	}
	return sc
}

func (d dice) pod(name string, power power) *pod {
	p := &pod{
		name: name, grace: pick(d, 3*s, 6*s, 10*s, 20*s), wave: pick(d, 0, 0, 1, 2), at: d.upTo(5 * s), refused: d.oneIn(4),
		trigger: pick(d, nothing, deletion, deletion, deletion, eviction, eviction, liveness, jobDone, essential),
	}
	// A real kubelet never stops a pod in the middle of a liveness kill.
	if power != staysOn && !d.oneIn(3) || (power == kubeletLock || power == evicting) && p.trigger == liveness {
		p.trigger = nothing
	}
	regular, natives := d.IntN(3), pick(d, 0, 0, 1, 2)
	if p.trigger == jobDone {
		regular, natives = max(regular, 1), 0 // the kubelet stops a Job's native sidecars
	}
	for tier := range 1 + regular + natives {
		native, size := tier > regular, pick(d, 1, 1, 2)
		if native {
			size = 1
		}
		var members []container
		for i := range size {
			c := d.container(fmt.Sprintf("c%d%c", tier, 'a'+i), p.grace/time.Duration(min(tier, 1)*2+1))
			c.native, c.deferred = native, tier > 0 && c.hook(shutdown.HookExec) && d.oneIn(2)
			members = append(members, c)
		}
		p.tiers = append(p.tiers, members)
	}
	if d.oneIn(3) {
		p.reserve = pick(d, s, 4*s, 8*s)
	}
	p.victim = pick(d, slices.Concat(p.tiers...)...)
	return p
}

func (d dice) container(name string, span time.Duration) container {
	c := fake.Container{Name: name, Drain: d.upTo(span), IgnoreTerm: d.oneIn(5)}
	switch d.IntN(9) {
	case 0, 1:
		c.PreStop = &shutdown.Hook{Kind: shutdown.HookExec, Command: []string{"/hook"}}
		c.HookTakes, c.HookFails = pick(d, d.upTo(span), d.upTo(span), time.Hour), d.oneIn(4)
	case 2:
		c.PreStop = &shutdown.Hook{Kind: shutdown.HookSleep, Sleep: d.upTo(span).Truncate(s) + s}
	case 3:
		// It names no port, so when the daemon runs it, it fails without leaving fake time.
		c.PreStop = &shutdown.Hook{Kind: shutdown.HookHTTP, HTTP: &shutdown.HTTPGet{}}
	}
	return container{Container: c}
}

func (c container) hook(kind shutdown.HookKind) bool {
	return c.PreStop != nil && c.PreStop.Kind == kind
}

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
			if spec.RestartPolicy = shutdown.RestartNever; p.wave == 0 {
				spec.Owner.Kind = "Job"
			}
		}
		for i := range spec.Containers {
			spec.Containers[i].Checked = p.trigger == liveness && spec.Containers[i].Name == p.victim.Name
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

func (sc scenario) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%v, exits reported after %v, gate %t, power: %s at %v within %v\n", sc.flavor, sc.reportDelay, sc.gate, sc.power, sc.powerAt, sc.budget)
	for _, f := range sc.faults {
		fmt.Fprintf(&b, "fault: %s at %v for %v (n=%d)\n", f.kind, f.at, f.lasts, f.n)
	}
	for _, p := range sc.pods {
		fmt.Fprintf(&b, "%s: %s at %v, grace %v, reserve %v, wave %d, probed %s, refused %t\n", p.name, p.trigger, p.at, p.grace, p.reserve, p.wave, p.victim.Name, p.refused)
		for _, c := range slices.Concat(p.tiers...) {
			fmt.Fprintf(&b, "  %s/%s: drain %v, deaf %t, native %t", p.name, c.Name, c.Drain, c.IgnoreTerm, c.native)
			if c.PreStop != nil {
				fmt.Fprintf(&b, ", %s hook of %v, deferred %t", c.PreStop.Kind, c.HookTakes+c.PreStop.Sleep, c.deferred)
			}
			b.WriteString("\n")
		}
	}
	return b.String()
}
