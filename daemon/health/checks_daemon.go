package health

import (
	"strings"

	"github.com/lastout/lastout/daemon/config"
)

func configInvalid(f Facts) (message, remedy string) {
	if f.ConfigErr == nil {
		return "", ""
	}
	return "the configuration is refused: " + f.ConfigErr.Error(),
		"correct it, test it with `lastout config check`, then " + f.unit("reload")
}

func restartNeeded(f Facts) (message, remedy string) {
	if len(f.NeedsRestart) == 0 {
		return "", ""
	}
	return "a reload cannot apply the change to " + strings.Join(f.NeedsRestart, ", "),
		f.unit("restart") + "; that stops no container"
}

func observeMode(f Facts) (message, remedy string) {
	switch {
	case f.Config.Mode == config.Enforce:
		return "", ""
	case f.ConfigErr != nil:
		return "terminations are only measured while the configuration is refused", "correct the configuration"
	}
	return "mode is observe: terminations are measured, and nothing is ordered",
		"set `mode: enforce`, then " + f.unit("reload")
}

func daemonDown(f Facts) (message, remedy string) {
	if f.DaemonErr == nil {
		return "", ""
	}
	return "nothing is enforced: " + cause(f.DaemonErr),
		"read `journalctl -u lastout`, then " + f.unit("restart")
}

func paused(f Facts) (message, remedy string) {
	if !f.Paused {
		return "", ""
	}
	return "lastout is paused and acts on nothing, also after a reboot", "run `lastout resume`"
}

func otherDaemon(f Facts) (message, remedy string) {
	if f.ClaimErr == nil {
		return "", ""
	}
	return "this daemon only stands by: " + cause(f.ClaimErr),
		"run either the package or the chart on this node, not both"
}

func storeFailing(f Facts) (message, remedy string) {
	if f.StoreErr == nil {
		return "", ""
	}
	return "state cannot be saved, so reports may be lost and a restarted daemon may not resume: " + rootCause(f.StoreErr),
		"make sure that /run/lastout and /var/lib/lastout are writable and have free space"
}

func podReleased(f Facts) (message, remedy string) {
	if f.ReleasedPods == 0 {
		return "", ""
	}
	return "lastout hit a fault of its own in handling some pods, which now stop as on a stock node",
		"report the panic that the daemon's log shows, then " + f.unit("restart")
}

func listenFailed(f Facts) (message, remedy string) {
	if f.ListenErr == nil {
		return "", ""
	}
	return "the daemon cannot serve on one of its addresses: " + cause(f.ListenErr),
		"free the address or change `listen`, then " + f.unit("restart")
}

func inPod(f Facts) (message, remedy string) {
	if !f.InPod {
		return "", ""
	}
	return "in a pod there is no gate, no recovery from a crash in mid-shutdown, and no cover for shutdowns that skip logind",
		installOnHost
}

const installOnHost = "install the chart with gate.enabled=true, or install the package"

// unit says how to reload or restart the daemon where it runs.
func (f Facts) unit(verb string) string {
	if f.InPod {
		return "restart lastout's pod"
	}
	return "run `systemctl " + verb + " lastout`"
}
