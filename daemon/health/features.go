package health

import (
	"cmp"
	"fmt"

	"github.com/lastout/lastout/shutdown"
)

// Feature says whether one of lastout's jobs is being done now.
type Feature struct {
	Enforced bool `json:"enforced"`
	// Detail says how, or why not.
	Detail string `json:"detail"`
}

// NodeShutdown says whether a shutdown that began now would be ordered.
func NodeShutdown(f Facts) Feature {
	if why := f.stopped("node", f.Config.Node.Enabled); why != "" {
		return Feature{Detail: why}
	}
	method := f.Node().Method()
	switch {
	case !f.fenceable():
		return Feature{Detail: f.fenceDetail()}
	case method == shutdown.MethodObserve:
		return Feature{Detail: "the kubelet's own graceful node shutdown is on, and " + f.gateDetail()}
	case f.Lock.Err != nil:
		return Feature{Detail: "logind cannot be used"}
	case !f.Lock.Held:
		return Feature{Detail: "the shutdown lock is not held"}
	case f.Budget() <= shutdown.NodeMargin+shutdown.Floor:
		return Feature{Detail: fmt.Sprintf("a budget of %s leaves no time for an order", brief(f.Budget()))}
	case method == shutdown.MethodAssist:
		return Feature{true, "the kubelet drives, and the gate orders each pod"}
	case method == shutdown.MethodEvict:
		return Feature{true, fmt.Sprintf("pods are evicted and stopped in waves, within %s", brief(f.Budget()))}
	}
	return Feature{true, fmt.Sprintf("pods are stopped in waves, within %s", brief(f.Budget()))}
}

// PodDeletion says whether deletions, evictions and rollouts are ordered.
func PodDeletion(f Facts) Feature {
	if why := f.stopped("pods", f.Config.Pods.Enabled); why != "" {
		return Feature{Detail: why}
	}
	if !f.gated() {
		return Feature{Detail: f.gateDetail()}
	}
	return Feature{true, "the gate holds each sidecar's stop until its turn"}
}

// OOMScores says whether sidecars get their apps' OOM score.
func OOMScores(f Facts) Feature {
	switch why := f.stopped("oom", f.Config.OOM.Enabled); {
	case why != "":
		return Feature{Detail: why}
	case f.OOMErr != nil && f.gated():
		return Feature{Detail: "set for new containers only"}
	case f.OOMErr != nil:
		return Feature{Detail: "scores cannot be written"}
	case f.gated():
		return Feature{true, "set when a sidecar is created"}
	}
	return Feature{true, "set soon after a sidecar starts"}
}

// Jobs says whether the sidecars of a finished Job are stopped.
func Jobs(f Facts) Feature {
	switch why := f.stopped("jobs", f.Config.Jobs.Enabled); {
	case why != "":
		return Feature{Detail: why}
	case f.APIErr != nil:
		return Feature{Detail: "new Jobs are unknown without the API server"}
	case f.gated():
		return Feature{true, "sidecars are stopped when the apps are done"}
	}
	return Feature{true, "without the gate, only sidecars that cannot fail the Job are stopped"}
}

// stopped gives the reasons that every feature shares for doing nothing.
func (f Facts) stopped(key string, enabled bool) string {
	switch {
	case !enabled:
		return "switched off by " + key + ".enabled"
	case f.DaemonErr != nil:
		return "the daemon does not answer"
	case f.RuntimeErr != nil:
		return cmp.Or(f.inactive(), "the container runtime does not answer")
	}
	return f.inactive()
}
