// Package oom keeps the kernel's OOM killer from picking a small sidecar before
// its app, by giving the sidecar the score of its pod's best protected app.
package oom

import (
	"cmp"
	"slices"

	"github.com/lastout/lastout/shutdown"
)

// Score is one container's oom_score_adj without and with lastout.
type Score struct {
	Container string
	// Known is false if neither the runtime nor the spec gives the score, and then
	// Before and After are both 0.
	Known         bool
	Before, After int
	Why           string
}

// Scores returns the score of each member of the plan. It takes real values where
// the runtime gave them, and otherwise computes them as the kubelet does for a
// node with capacity bytes of memory; 0 means that this is unknown.
func Scores(pod shutdown.Pod, plan shutdown.Plan, capacity int64) []Score {
	r := newRule(pod, plan, capacity)
	scores := make([]Score, len(plan.Members))
	for i, m := range plan.Members {
		c, _ := pod.Container(m.Name)
		s := Score{Container: m.Name}
		s.Before, s.Known = r.score(c)
		s.After, s.Why = s.Before, r.exemption(m)
		switch {
		case s.Why != "":
		case !s.Known:
			s.Why = "its own score is not known"
		case s.Before > r.best:
			s.After, s.Why = r.best, "lowered to the score of "+r.bestApp
		case s.Before == r.best:
			s.Why = "already at the score of " + r.bestApp
		default:
			s.Why = "already below the score of " + r.bestApp
		}
		scores[i] = s
	}
	return scores
}

// AtCreate returns the score to create a container with, given the one that the
// kubelet asked for: that one, or a lower one for a sidecar.
func AtCreate(pod shutdown.Pod, plan shutdown.Plan, container string, asked int, capacity int64) int {
	r := newRule(pod, plan, capacity)
	if m, ok := plan.Member(container); !ok || r.exemption(m) != "" {
		return asked
	}
	return min(asked, r.best)
}

// rule is what the scores of one pod's containers have in common.
type rule struct {
	kubelet
	ignored string
	opaque  bool
	// bestApp has the lowest score, best. It is empty if no app's score is known.
	bestApp string
	best    int
}

func newRule(pod shutdown.Pod, plan shutdown.Plan, capacity int64) rule {
	r := rule{
		kubelet: newKubelet(pod, capacity), ignored: plan.Ignored,
		opaque: slices.ContainsFunc(pod.Containers, func(c shutdown.Container) bool { return c.Opaque }),
	}
	for _, m := range plan.Members {
		c, ok := pod.Container(m.Name)
		if !ok || m.Role != shutdown.App || c.Kind != shutdown.Regular {
			continue
		}
		// Without the spec, one that has run to its end may be an init container.
		if !pod.HasSpec && c.State == shutdown.Stopped && (c.ExitCode == nil || *c.ExitCode == 0) {
			continue
		}
		if score, ok := r.score(c); ok && (r.bestApp == "" || score < r.best) {
			r.bestApp, r.best = c.Name, score
		}
	}
	return r
}

// score returns what the kubelet gave a container, or will give it.
func (r rule) score(c shutdown.Container) (score int, known bool) {
	if given := cmp.Or(c.AskedScore, c.Score); given != nil {
		return *given, true
	}
	return r.compute(c)
}

// exemption says why a member keeps its score whatever that is, or returns "".
func (r rule) exemption(m shutdown.Member) string {
	switch {
	case r.ignored != "":
		return "the pod is ignored: " + r.ignored
	case m.Role != shutdown.Sidecar:
		return "not a sidecar"
	case r.opaque:
		return "the host cannot see this runtime's processes"
	case r.pod.NodeCritical:
		return "all containers of a node-critical pod have the same score"
	case r.pod.QoS == shutdown.Guaranteed || r.pod.QoS == shutdown.BestEffort:
		return "all containers of a " + string(r.pod.QoS) + " pod have the same score"
	case r.bestApp == "":
		return "no app's score is known"
	}
	return ""
}
