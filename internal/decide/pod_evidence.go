package decide

import (
	"slices"

	"github.com/lastout/lastout/shutdown"
)

// announced reports whether the pod's spec shows that the kubelet is stopping all of it.
func (p *Pod) announced() bool {
	until := p.pod.ActiveUntil
	return p.pod.Deleted || !until.IsZero() && !p.now.Add(p.toWall).Before(until)
}

// onlyReasonIsTheEnd reports whether no second call can come as evidence, because
// this is the pod's one regular container, and nothing in its spec explains a restart.
func (p *Pod) onlyReasonIsTheEnd(m shutdown.Member) bool {
	return !p.plan.Blind && !m.StopsAlone && m.Kind == shutdown.Regular &&
		!slices.ContainsFunc(p.plan.Members, func(o shutdown.Member) bool { return o.Name != m.Name && o.Kind != shutdown.Native })
}

// investigate tests the explanations for a sidecar's lone call, if the containers
// before it may be in hooks that the gate cannot see. While none holds, the guess
// is expected to be right, which delays the sidecar and does nothing else.
func (p *Pod) investigate(m shutdown.Member) {
	t := p.stop
	unseen := slices.ContainsFunc(t.Plan.Members, func(o shutdown.Member) bool {
		return o.Tier < m.Tier && o.ID != "" && o.PreStop != nil && o.PreStop.Kind != shutdown.HookExec
	})
	if !t.Guess || !unseen || t.investigated || !m.StopsAlone && !t.Plan.Blind {
		return
	}
	t.investigated = true
	c, _ := p.pod.Container(m.Name)
	starting := p.now.Add(p.toWall).Sub(c.StartedAt) < c.CheckedFor
	question := Investigate{Sandbox: t.Plan.SandboxID, ID: m.ID, Static: p.pod.Static}
	switch {
	case t.Plan.Blind || c.RevisedAt.After(c.CreatedAt) || starting:
	case c.Liveness != nil:
		question.Probe = c.Liveness
	case c.CheckedFor > 0:
		t.likely = true // its start is long over, and nothing else checks it
		return
	}
	if question.Probe != nil || question.Static {
		t.likely = true
		p.do(question)
	}
}

// confirmLastGuess reports a stop that looked like a restart until the sandbox followed.
func (p *Pod) confirmLastGuess() {
	t := p.lastGuess
	p.lastGuess = nil
	if t == nil || p.pod.Running() || p.now.Sub(t.Summarize().End) > sandboxFollows {
		return
	}
	p.begin(t)
	t.Guess = false
}

// callsAtOnce reports whether the start of a pod's stop shows at the gate for this member.
func callsAtOnce(m shutdown.Member) bool {
	return m.ID != "" && (m.PreStop == nil && m.Kind != shutdown.Native || m.PreStop != nil && m.PreStop.Kind == shutdown.HookExec)
}
