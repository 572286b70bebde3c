//go:build e2e

package e2e

import (
	"testing"
	"time"
)

const restartRuntime = "systemctl restart containerd"

func TestDeletionSurvives(t *testing.T) {
	for _, fault := range []struct {
		name, script string
		ours, long   bool
	}{
		{name: "kill -9", script: killDaemon, ours: true},
		{name: "daemon restart", script: restartDaemon, ours: true, long: true},
		{name: "package upgrade", script: "dpkg -i " + debPath, ours: true, long: true},
		{name: "kubelet restart", script: "systemctl restart kubelet", long: true},
		{name: "containerd restart", script: restartRuntime, long: true},
	} {
		t.Run(fault.name, func(t *testing.T) {
			if fault.long {
				long(t)
			}
			if fault.ours && onlyStock {
				fault.script = "true"
			}
			deletionSurvives(setup(t, gateOn), fault.script)
		})
	}
}

// deletionSurvives causes a fault while apps drain. They hold on until it is over, however long it takes.
func deletionSurvives(e env, fault string) {
	e.start(
		e.mesh("mesh", "drain=15 hold").grace(150),
		e.pod("plain").with("app", "drain=15 hold").grace(150),
		e.mesh("hook", "drain=2", execHook("drain=8 hold")).grace(150),
	)
	e.delete("mesh", "plain", "hook")
	e.awaitDrain(3, "mesh/app", "plain/app")
	e.await("hook", "hook/app")
	e.sh(fault)
	e.waitStatus("the gate to work again", func(s status) bool { return s.PodDeletion.Enforced })
	signals := 1
	if fault == restartRuntime {
		// The runtime may have gone before it sent a signal, so lastout repeats its calls, as the kubelet would.
		signals++
		e.eventually("the second signals", func() error {
			return unless(e.count("mesh/app", "term") > 1 && e.count("plain/app", "term") > 1, "they have not come")
		})
	}
	e.cue("release", "mesh/app", "plain/app", "hook/app")
	e.waitGone("mesh", "plain", "hook")

	e.wantCount(signals, "term", "mesh/app", "plain/app")
	e.wantCount(1, "term", "mesh/istio-proxy")
	e.wantCount(1, "exit", "mesh/app", "mesh/istio-proxy", "plain/app")
	e.wantTurns("mesh/app", "mesh/istio-proxy")
	e.run("during an exec hook", func(e env) {
		e.wantDrained("hook/app", "hook/istio-proxy")
		// A fault may repeat the hook, but one run has to finish.
		e.wantAtLeast("hook's end to signal", e.at("hook/app", "term")-e.at("hook/app", "hookdone"), 0)
	})
}

func TestPowerOffDuringDeletion(t *testing.T) {
	long(t)
	e := setup(t, gateOn)
	e.start(e.mesh("mesh", "drain=15"), e.pod("plain").with("app", "drain=15"))
	e.delete("mesh", "plain")
	e.await("alive", "mesh/app", "plain/app")
	e.powerOff("systemctl poweroff")
	e.waitOff()
	e.wantAtLeast("power-off request to the app's exit", e.end("mesh/app")-e.began(), 0)
	e.wantDrained("mesh/app", "mesh/istio-proxy")
	e.wantDrained("plain/app")
}

func TestReloadToObserveReleasesHeldCalls(t *testing.T) {
	besideStock(t, gateOn, func(e env) {
		e.start(e.mesh("mesh", "hold").grace(150))
		e.begin()
		e.delete("mesh")
		e.awaitDrain(3, "mesh/app")
		e.improves("the sidecar is held until the reload", func(e env) { e.wantCount(0, "term", "mesh/istio-proxy") })
		e.withLastout("the reload releases it while the app drains", func(e env) {
			e.reload("mode: observe\n")
			e.waitStatus("status to claim no order", func(s status) bool { return s.has("observe-mode", "") && !s.PodDeletion.Enforced })
			e.awaitWithin(3*slack*time.Second, "term", "mesh/istio-proxy")
			e.wantCount(0, "exit", "mesh/app")
		})
		e.cue("release", "mesh/app")
		e.waitGone("mesh")
		e.wantCount(1, "term", "mesh/app", "mesh/istio-proxy")
	})
}

func TestPauseReleasesHeldCalls(t *testing.T) {
	long(t)
	e := setup(t, gateOn)
	e.start(e.mesh("mesh", "hold").grace(150))
	e.delete("mesh")
	e.awaitDrain(3, "mesh/app")
	e.wantCount(0, "term", "mesh/istio-proxy")

	if !e.stock {
		e.later("lastout resume")
	}
	e.product("lastout pause")
	e.awaitWithin(slack*time.Second, "term", "mesh/istio-proxy")
	e.waitStatus("status to claim no order", func(s status) bool { return !s.PodDeletion.Enforced && !s.NodeShutdown.Enforced })
	e.cue("release", "mesh/app")
	e.await("exit", "mesh/app")
}
