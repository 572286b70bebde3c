package kit

import (
	"path/filepath"
	"strings"
)

// Bypass is the daemon's end for good: the kubelet's calls go to the runtime, and the
// gate's socket unit stops the kept instances as it goes.
func (n *Node) Bypass() {
	n.gate.mu.Lock()
	n.gate.bypass = n.Runtime.Dial
	n.gate.mu.Unlock()
	n.Stop()
	marks, _ := filepath.Glob(filepath.Join(n.RunDir(), "kept-*.json")) // the pattern is sound
	for _, mark := range marks {
		n.Runtime.StopScope(strings.TrimSuffix(strings.TrimPrefix(filepath.Base(mark), "kept-"), ".json"), ScopeTimeout)
	}
}

// DisableGate restarts the kubelet and the daemon without the gate.
func (n *Node) DisableGate() {
	n.Kubelet.Stop()
	n.Bypass()
	n.opts.Gate = false
	n.Kubelet.Start()
	n.Start()
}
