package health

import (
	"time"

	"github.com/lastout/lastout/daemon/config"
	"github.com/lastout/lastout/daemon/host"
	"github.com/lastout/lastout/shutdown"
	"github.com/lastout/lastout/shutdown/logind"
)

// Facts is what the checks look at. The daemon fills it in from its own state,
// and doctor by probing the host.
type Facts struct {
	Config config.Config
	// ConfigErr is why the config file was refused. Config is then the last good
	// one, or the default in observe mode.
	ConfigErr error
	// NeedsRestart lists changed keys that a reload cannot apply.
	NeedsRestart []string
	Paused       bool
	// InPod is set if the daemon runs in a pod rather than as a unit.
	InPod bool
	// ClaimErr says which other daemon acts on this node.
	ClaimErr error
	// DaemonErr is why doctor could not reach the daemon. The checks then skip
	// what only follows from that.
	DaemonErr error

	Lock logind.State
	// DelayFile is the logind config file whose InhibitDelayMaxSec wins, and
	// DelayErr why ours could not be written.
	DelayFile string
	DelayErr  error
	// SystemdVersion is 0 if unknown.
	SystemdVersion int
	// ScopesOrdered says that shutdowns that bypass logind are covered.
	ScopesOrdered bool

	Kubelet    host.Kubelet
	KubeletErr error
	RuntimeErr error
	APIErr     error
	// APIDenied lists the API requests that this identity may not make.
	APIDenied []string

	Gate host.GateState
	// GateEngaged says that the kubelet's calls are arriving through the gate.
	GateEngaged bool

	// OOMErr is why scores cannot be lowered, such as a missing capability.
	OOMErr error
	// OpaquePods counts pods with sidecars whose processes the host cannot see.
	OpaquePods int

	StoreErr  error
	ListenErr error
	// Vendor is the machine's maker, from DMI.
	Vendor string
}

// Enforcing reports whether the daemon may act at all.
func (f Facts) Enforcing() bool {
	return f.inactive() == ""
}

// inactive says why the daemon acts on nothing, or is empty.
func (f Facts) inactive() string {
	switch {
	case f.Paused:
		return "paused"
	case f.Config.Mode != config.Enforce:
		return "observe mode"
	case f.ClaimErr != nil:
		return "another lastout daemon acts on this node"
	}
	return ""
}

// Node returns the facts that pick the method of a shutdown through logind.
func (f Facts) Node() shutdown.Node {
	return shutdown.Node{
		Enforcing:   f.Enforcing() && f.Config.Node.Enabled,
		Fenceable:   f.fenceable(),
		KubeletLock: f.Lock.KubeletLock,
		Gate:        f.gated(),
		Evict:       f.Config.Node.Evict && f.APIErr == nil,
	}
}

// Budget is the time that a node shutdown has: node.grace, or logind's delay if
// that is known and less.
func (f Facts) Budget() time.Duration {
	if f.Lock.Delay > 0 {
		return min(f.Lock.Delay, f.Config.Node.Grace)
	}
	return f.Config.Node.Grace
}

func (f Facts) fenceable() bool {
	return f.Kubelet.Unit != "" && !f.Kubelet.SharesRuntime
}

func (f Facts) gated() bool {
	return f.GateEngaged && !f.Gate.Bypassed
}

// lacksGate is the opposite of gated, except that an enabled gate is not blamed
// for a daemon that is down.
func (f Facts) lacksGate() bool {
	return !f.gated() && (f.DaemonErr == nil || !f.Gate.Enabled)
}
