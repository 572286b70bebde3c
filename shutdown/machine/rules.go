package machine

import (
	"time"

	"github.com/lastout/lastout/shutdown"
)

// Rules are what holds for every pod of the node. As an input, they replace the
// ones before.
type Rules struct {
	shutdown.Verdict
	Policy *shutdown.Policy
	// Underway is the method of the node shutdown that is in progress, if one is.
	Underway shutdown.Method
	// Budget is how long that shutdown may take in all.
	Budget time.Duration
	// Rehearsal says that the power is to stay on. Pods stop all the same, and are not counted in the metrics.
	Rehearsal bool
	// HasGate says that the daemon serves the gate, whether or not anyone calls.
	HasGate bool
	// Recovering is set for [RecoveryTime] after the daemon's start.
	Recovering bool
	// KubeletGroup is how long the kubelet's own shutdown waits for a group of pods, or 0 if that is unknown.
	KubeletGroup time.Duration
	// SerialStops says that the runtime cannot shorten a stop of a Kata container, and
	// that a stop's kill outlives its call, as under CRI-O.
	SerialStops bool
	// OwnPod is the UID of the pod that the daemon runs in, if any.
	OwnPod string
}

// RecoveryTime is how long after its start the daemon expects calls that follow
// from one that failed while it was away.
const RecoveryTime = 30 * time.Second

// ShuttingDown is the reason given for a call that a closed node refuses.
const ShuttingDown = "lastout: the node is shutting down"

// Closed reports whether the node takes no new containers.
func (r Rules) Closed() bool {
	return r.Shutdown.On && (r.Underway == shutdown.MethodFence || r.Underway == shutdown.MethodEvict)
}

// Orders reports when a pod with this plan stops in order. The kubelet itself
// orders native sidecars when it deletes a pod.
func (r Rules) Orders(plan shutdown.Plan) (onDelete, onShutdown bool) {
	onDelete = r.Deletion.Enforced && !plan.TooBrief() || !plan.NeedsOrder() && plan.TrafficDelay == 0
	return onDelete, r.Shutdown.Enforced || r.BlindShutdown && !plan.Blind
}

// KubeletLeads reports whether a shutdown is in progress that lastout does not drive.
func (r Rules) KubeletLeads() bool {
	return r.Underway == shutdown.MethodAssist || r.Underway == shutdown.MethodObserve
}

// WaitsForFirstList reports whether a stop or a hook waits until the runtime has listed its pods once, which
// takes seconds on a busy node. Without that list a container's stop would go through out of order. And if the
// last daemon lost a pod's stop calls, its sandbox's stop would kill containers that have had no signal.
// The rule ends with the recovery, so that a runtime whose lists keep failing does not delay every stop.
func (r Rules) WaitsForFirstList() bool { return r.Active && r.Recovering }

// GateMayReturn reports whether the kubelet may be about to find the gate again.
func (r Rules) GateMayReturn() bool { return !r.Gated && r.HasGate && r.Recovering }

// GateUnused reports whether the kubelet's calls go straight to the runtime.
func (r Rules) GateUnused() bool { return !r.Gated && !r.GateMayReturn() }
