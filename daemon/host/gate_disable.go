package host

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lastout/lastout/daemon/host/internal/gatefiles"
)

// errKubeletNamesGate is for a kubelet that was pointed at the gate by hand:
// without lastout's files it would have no runtime.
var errKubeletNamesGate = errors.New("the kubelet's own flags or config name the gate's socket; point them at the runtime first")

// DisableGate gives the kubelet its own endpoint back and removes what
// EnableGate added. It needs no daemon. The sockets go only once the kubelet
// has left them, so after an error the node still works and it can be run again.
// It does nothing if the gate is not enabled, and only removes files if systemd
// is not running.
func (h *Host) DisableGate(ctx context.Context, opts GateOptions) error {
	release, remove := h.pendingTasks(gatefiles.KubeletReleased()), h.pendingTasks(gatefiles.Disabled())
	if len(release)+len(remove) == 0 {
		return nil
	}
	// No other fault in the kubelet's files may stand in the way of removal.
	if _, err := h.kubeletWithoutGate(); errors.Is(err, errKubeletNamesGate) {
		return fmt.Errorf("cannot disable the gate: %w", err)
	}
	k, _ := h.Kubelet(ctx)
	onGate := k.Running && gatefiles.IsSocket(k.Endpoint)

	tasks := slices.Concat(release, remove)
	if opts.Offline && onGate {
		return errors.New("cannot disable the gate offline: the kubelet is using it; leave out --offline")
	}
	if !opts.Offline && h.gateSystemdRuns() {
		unit, err := h.systemd.Unit(ctx, plainKubeletUnit)
		if err != nil {
			return fmt.Errorf("cannot disable the gate: %w", err)
		}
		if onGate {
			if err := opts.checkRestart(ctx); err != nil {
				return fmt.Errorf("cannot disable the gate: %w; nothing was changed", err)
			}
		}
		reload := task{"reload systemd", h.systemd.Reload}
		tasks = append(slices.Clone(release), reload)
		// A kubelet that keeps failing is restarted too, since the gate may be the
		// cause. One that an administrator stopped stays stopped.
		if onGate || (len(release) > 0 && !k.Running && unit.ActiveState != "inactive") {
			tasks = append(tasks, task{kubeletRestart, h.restartKubeletDirect})
		}
		tasks = append(tasks, task{"stop the gate's sockets", h.stopGateSockets})
		tasks = append(append(tasks, remove...), reload)
		if h.gateUnitActive(ctx, gateDaemonUnit) {
			tasks = append(tasks, task{"restart " + gateDaemonUnit + " without the gate", func(ctx context.Context) error {
				if err := errors.Join(h.systemd.ResetFailed(ctx, gateDaemonUnit), h.systemd.Restart(ctx, gateDaemonUnit)); err != nil {
					opts.say("warning: %v", err) // the kubelet no longer depends on it
				}
				return nil
			}})
		}
	}
	if err := opts.perform(ctx, tasks); err != nil {
		return err
	}
	if !opts.DryRun {
		opts.say("The gate is disabled.")
	}
	return nil
}

// kubeletWithoutGate describes the kubelet that the host's own files would start.
func (h *Host) kubeletWithoutGate() (Kubelet, error) {
	launch, err := h.kubeletOnDisk()
	if err != nil {
		return Kubelet{}, err
	}
	k, err := h.describeKubelet(launch)
	if gatefiles.IsSocket(k.Endpoint) {
		return k, errKubeletNamesGate
	}
	return k, err
}

func (h *Host) restartKubeletDirect(ctx context.Context) error {
	if err := h.restartKubelet(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, gatePatience)
	defer cancel()
	return h.awaitKubelet(ctx, false)
}

// stopGateSockets stops recovery first, and the gate before the bypass, since
// each can start the next. The bypass's service stops with its socket.
func (h *Host) stopGateSockets(ctx context.Context) error {
	for _, unit := range []string{"lastout-recover.timer", "lastout-recover.service", gateSocketUnit, gateBypassSocketUnit} {
		if err := errors.Join(h.systemd.Stop(ctx, unit), h.systemd.ResetFailed(ctx, unit)); err != nil {
			return err
		}
	}
	return nil
}
