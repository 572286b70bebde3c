package host

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/lastout/lastout/daemon/host/internal/gatefiles"
	"github.com/lastout/lastout/daemon/host/internal/rootfs"
	"github.com/lastout/lastout/daemon/host/internal/unitfile"
)

// gateBypassProgram is what lastout-bypass.service runs.
const gateBypassProgram = "/lib/systemd/systemd-socket-proxyd"

// gatePlainPath matches paths that need no quoting in a unit or environment file.
var gatePlainPath = regexp.MustCompile(`^/[\w./@+-]+$`)

// EnableGate points the kubelet at the gate, restarts it, and confirms that its
// calls arrive; if they do not, it takes the gate out again. It adds files of
// its own and edits none. On a host that it does not understand, it changes
// nothing and says why.
func (h *Host) EnableGate(ctx context.Context, opts GateOptions) error {
	r := gateRun{opts, rootfs.Root(h.root)}
	k, err := h.checkGateHost(ctx, opts.Offline)
	if err != nil {
		return fmt.Errorf("cannot enable the gate: %w; nothing was changed", err)
	}
	socket := gatefiles.Socket(k.RuntimeSocket)
	steps := r.fileSteps(gatefiles.Enabled(k.RuntimeSocket, unitfile.Find(r.root, gateSocketUnit)))
	if !opts.Offline {
		steps = append(steps, h.gateLiveSteps(ctx, r, k, len(steps) > 0)...)
	}

	if err := r.take(ctx, steps); err != nil {
		r.say("%v\nrolling back", err)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), gateUndoTime)
		defer cancel()
		if undoErr := h.DisableGate(ctx, opts); undoErr != nil {
			return fmt.Errorf("%w; the rollback failed too: %w; run: lastout gate disable", err, undoErr)
		}
		return fmt.Errorf("%w; rolled back, so the kubelet dials %s directly", err, k.RuntimeSocket)
	}
	switch route := fmt.Sprintf("kubelet -> %s -> %s", socket, k.RuntimeSocket); {
	case opts.DryRun && len(steps) > 0:
	case opts.Offline:
		r.say("The gate is enabled from the next boot: %s", route)
	case h.GateState(ctx).Bypassed:
		r.say("The gate is enabled but bypassed, so pod deletion is not ordered. See: lastout doctor")
	case len(steps) == 0:
		r.say("The gate is already enabled: %s", route)
	default:
		r.say("The gate is enabled: %s", route)
	}
	return nil
}

// gateLiveSteps returns what it takes, beyond files, to bring a running node
// onto the gate. A kubelet that is there already is left alone.
func (h *Host) gateLiveSteps(ctx context.Context, r gateRun, k Kubelet, filesChange bool) []gateStep {
	state := h.GateState(ctx)
	sameRuntime := state.RuntimeSocket == k.RuntimeSocket
	onGate := sameRuntime && k.Endpoint == state.Socket
	serving := sameRuntime && h.gateUnitActive(ctx, gateSocketUnit)
	done := onGate && (serving || state.Bypassed)

	var steps []gateStep
	if state.Enabled && !sameRuntime {
		steps = append(steps, gateStep{"stop the gate to the former runtime", h.stopGateSockets})
	}
	if filesChange || !done {
		steps = append(steps, gateStep{"reload systemd", h.reloadForGate})
	}
	if done {
		return steps
	}
	if !serving {
		steps = append(steps, gateStep{"start " + gateSocketUnit + " and restart " + gateDaemonUnit, h.startGate})
	}
	if !onGate {
		steps = append(steps, gateStep{"restart the kubelet (containers keep running)", h.restartKubelet})
	}
	return append(steps, gateStep{"confirm that the kubelet's calls arrive", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, gatePatience)
		defer cancel()
		if err := h.awaitKubelet(ctx, true); err != nil || r.Confirm == nil {
			return err
		}
		return r.Confirm(ctx)
	}})
}

// reloadForGate runs the generator and checks its work, before anything is restarted.
func (h *Host) reloadForGate(ctx context.Context) error {
	if err := h.systemd.Reload(ctx); err != nil {
		return err
	}
	u, err := h.systemd.Unit(ctx, plainKubeletUnit)
	if err == nil && !slices.Contains(u.ExecStart, gatefiles.ArgsWord) {
		return fmt.Errorf("%s did not extend the kubelet's command; see: systemctl cat kubelet", gatefiles.Generator)
	}
	return err
}

// checkGateHost returns the kubelet if the gate can go under it, and else the reason.
func (h *Host) checkGateHost(ctx context.Context, offline bool) (Kubelet, error) {
	root := rootfs.Root(h.root)
	k, err := h.Kubelet(ctx)
	switch {
	case k.SharesRuntime:
		return k, fmt.Errorf("%s runs the kubelet and the container runtime together, so repointing the kubelet "+
			"would restart the runtime; lastout works here without the gate", k.bundleLabel())
	case err != nil:
		return k, err
	case k.Unit != plainKubeletUnit:
		return k, fmt.Errorf("unknown layout: the kubelet is not run by %s", plainKubeletUnit)
	}

	launch, err := h.kubeletOnDisk()
	if err != nil {
		return k, err
	}
	if launch.program() != "kubelet" || slices.Contains(launch.args, "--") {
		return k, fmt.Errorf("unknown layout: %s runs %q, not the kubelet with a plain list of flags", launch.unit, launch.program())
	}
	next, err := h.kubeletWithoutGate()
	switch {
	case err != nil:
		return k, err
	case k.RuntimeSocket == "":
		return k, fmt.Errorf("cannot tell which Unix socket the runtime has; set the kubelet's containerRuntimeEndpoint "+
			"or, in an image, write %s=PATH to %s", gatefiles.EnvKey, gatefiles.Env)
	case !gatePlainPath.MatchString(k.RuntimeSocket):
		return k, fmt.Errorf("the runtime's socket %q has unusual characters in its path", k.RuntimeSocket)
	case next.RuntimeSocket != k.RuntimeSocket:
		return k, fmt.Errorf("the kubelet uses %q but its files now say %q; restart it first", k.RuntimeSocket, next.RuntimeSocket)
	}

	for _, unit := range []string{gateDaemonUnit, gateSocketUnit, gateBypassSocketUnit, "lastout-bypass.service"} {
		if unitfile.Find(root, unit) == "" {
			return k, fmt.Errorf("%s is missing or masked; install lastout's package, or unmask the unit", unit)
		}
	}
	if !root.Exists(gateBypassProgram) {
		return k, fmt.Errorf("%s is missing, and without it a broken daemon would cut the kubelet off", gateBypassProgram)
	}
	if offline {
		return k, nil
	}
	if !h.gateSystemdRuns() {
		return k, errors.New("systemd is not running; use --offline to prepare an image")
	}
	if state, err := h.systemd.SystemState(ctx); err != nil {
		return k, err
	} else if state == "stopping" {
		return k, errors.New("the node is shutting down")
	}
	if !k.Running {
		return k, errors.New("the kubelet is not running, so its calls cannot be confirmed; start it, or use --offline")
	}
	return k, nil
}

func (k Kubelet) bundleLabel() string {
	for _, b := range kubeletBundles {
		if b.name == k.Distribution {
			return b.name
		}
	}
	return k.Unit
}
