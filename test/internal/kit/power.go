package kit

import (
	"errors"
	"os"
	"time"

	"github.com/lastout/lastout/shutdown/logind"
)

// ScopeTimeout is how long systemd gives a container before it kills it.
const ScopeTimeout = 90 * time.Second

// FinishPowerOff is the rest of a power-off, once logind has let go or in a direct
// shutdown. systemd stops the kubelet, the daemon and the containers: one after
// another if the scopes are ordered, and otherwise the last two together. It
// returns when nothing runs, with the time at which the daemon had stopped.
func (n *Node) FinishPowerOff() (daemonStopped time.Time) {
	n.Machine.StopUnits()
	stopped := make(chan time.Time, 1)
	stop := func() {
		n.Stop()
		stopped <- time.Now()
	}
	if n.Machine.ScopesOrdered() {
		stop()
	} else {
		go stop()
	}
	n.Runtime.PowerOff(ScopeTimeout)
	return <-stopped
}

// Boot switches the machine on after [Node.FinishPowerOff], with an empty run
// directory. It starts the kubelet, and leaves it to the caller to start the daemon.
func (n *Node) Boot() error {
	n.booted = time.Now()
	m := n.Machine
	m.edit(func() {
		m.state = logind.State{Delay: m.state.Delay}
		m.want, m.stopping, m.proceed = false, false, nil
	})
	m.setFenced(false)
	return errors.Join(os.RemoveAll(n.RunDir()), n.mirror.Truncate(0))
}
