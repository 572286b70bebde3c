//go:build e2e

package e2e

import "testing"

// siteDropIn sorts after lastout's own drop-in, and so overrides it.
const siteDropIn = "/etc/systemd/logind.conf.d/zzz-site.conf"

// TestPowerOffSurvivesKillWithoutAPI has the restarted daemon finish from what it saved, since nobody can tell it
// again which sidecar is native.
func TestPowerOffSurvivesKillWithoutAPI(t *testing.T) {
	long(t)
	e := setup(t, gateOff)
	e.start(e.mesh("mesh", "drain=8 hold").native("native", "").grace(120))
	e.must(e.node.StopAPI())
	e.powerOff("systemctl poweroff")
	e.await("alive", "mesh/app")
	e.product(`old=$(systemctl show -P MainPID lastout); ` + killDaemon + `
		until new=$(systemctl show -P MainPID lastout); [ "$new" != 0 ] && [ "$new" != "$old" ]; do sleep 0.5; done
		` + e.cueScript("release", "mesh/app"))
	e.waitOff()
	e.wantDrained("mesh/app", "mesh/istio-proxy", "mesh/native")
	e.wantAtLeast("last exit to release", e.released()-e.end("mesh/native"), 0)
}

func TestAPIOutageAddsLittleTime(t *testing.T) {
	long(t)
	e := setup(t, gateOff)
	pods := []*pod{
		e.bare(e.mesh("mesh", "drain=2")),
		e.daemonSet(e.pod("logs").with("agent", "")),
		e.daemonSet(e.pod("network").with("agent", "").critical()),
	}
	var usual float64
	for i, outage := range []struct {
		name  string
		cause func() error
	}{
		{"up", e.node.StartAPI},
		{"never answering", e.node.FreezeAPI},
		{"down", e.node.StopAPI},
	} {
		if i > 0 {
			e.must(e.node.StartAPI())
			e.boot()
			e.waitEnforced()
		}
		e.waitRunning(pods...)
		e.must(outage.cause())
		e.powerOff("systemctl poweroff")
		e.waitOff()
		took := e.released() - e.began()
		if i == 0 {
			usual = took
		}
		e.run(outage.name, func(e env) {
			e.wantDrained("mesh/app", "mesh/istio-proxy", "logs/agent", "network/agent")
			// One wait for each of the three waves would add 6 s.
			e.wantAtMost("extra time", took-usual, 2+slack/2)
		})
	}
}

func TestHungRuntimeDoesNotHoldTheLock(t *testing.T) {
	long(t)
	e := setup(t, gateOff)
	// Logind would wait far longer, so it is lastout that has to let go.
	e.logindDelay(siteDropIn, "600")
	e.configure("node: {grace: 15s}\n")
	e.start(e.mesh("mesh", ""))
	e.sh("systemctl kill --kill-who=main -s STOP containerd")
	e.powerOff("systemctl poweroff")
	e.waitOff()
	e.wantAtMost("request to release", e.released()-e.began(), 15+slack)
}

// TestShortNodeGrace has pods that fit their own grace and not the node's. The judge sees to it that they finish.
func TestShortNodeGrace(t *testing.T) {
	long(t)
	besideStock(t, gateOff, func(e env) {
		e.logindDelay(siteDropIn, "600") // so that the deadline met is lastout's own
		e.configure("node: {grace: 25s}\n")
		pods := []*pod{
			e.bare(e.pod("work").with("app", "drain=35").istio("drain=20")),
			e.daemonSet(e.pod("logs").with("agent", "drain=20")),
			e.daemonSet(e.pod("network").with("agent", "drain=20").critical()),
			e.controlPlane("kube-apiserver", "drain=20"),
			e.controlPlane("etcd", "drain=20"),
		}
		e.waitRunning(pods...)
		e.powerOff("systemctl poweroff")
		e.waitOff()
		e.run("nothing is killed", func(e env) { e.wantCount(1, "exit", containersOf(pods...)...) })
		e.improves("the sidecar is held for a while, and then signalled beside the app", func(e env) {
			signalled := e.at("work/istio-proxy", "term")
			e.wantAtLeast("app's signal to the sidecar's", signalled-e.at("work/app", "term"), 3)
			e.wantAtLeast("sidecar's signal to the release", e.released()-signalled, 0)
		})
		e.run("the lock is released in time", func(e env) {
			// Measured from the request, which also counts systemctl's start and systemd's first stop.
			e.wantAtMost("request to release", e.released()-e.began(), 25+slack/2)
		})
	})
}

func TestCappedDelay(t *testing.T) {
	long(t)
	besideStock(t, gateOff, func(e env) {
		e.logindDelay(siteDropIn, "5")
		e.withLastout("the problem names the file", func(e env) {
			e.waitStatus("the problem", func(s status) bool { return s.has("delay-capped", "zzz-site.conf") })
		})
		e.waitRunning(e.bare(e.mesh("mesh", "drain=15")), e.daemonSet(e.pod("logs").with("agent", "")))
		e.powerOff("systemctl poweroff")
		e.waitOff()
		e.run("the app finishes after logind's delay has run out", func(e env) {
			e.wantAtLeast("release to the app's exit", e.at("mesh/app", "exit")-e.released(), 0)
		})
		e.improves("the order holds", func(e env) { e.wantDrained("mesh/app", "mesh/istio-proxy", "logs/agent") })
	})
}

func TestUnlimitedDelay(t *testing.T) {
	long(t)
	besideStock(t, gateOff, func(e env) {
		e.logindDelay("/etc/systemd/logind.conf.d/50-site.conf", "infinity")
		e.start(e.mesh("mesh", "drain=15"))
		e.withLastout("status has the whole budget", func(e env) {
			e.waitEnforced()
			if s := e.status(); s.Lock.GrantedSeconds < s.Lock.NeededSeconds || s.has("delay-capped", "") {
				e.Errorf("status sees a limit: %+v", s)
			}
		})
		e.powerOff("systemctl poweroff")
		e.waitOff()
		e.improves("the pod stops in order while logind waits", func(e env) {
			e.wantDrained("mesh/app", "mesh/istio-proxy")
			e.wantAtLeast("last exit to release", e.released()-e.end("mesh/istio-proxy"), 0)
		})
	})
}

// With a delay lock and a delay of infinity, logind refuses to power off. systemctl then goes round it, but the button cannot.
func TestUnlimitedDelayThatWins(t *testing.T) {
	long(t)
	besideStock(t, gateOff, func(e env) {
		e.logindDelay(siteDropIn, "infinity")
		e.start(e.mesh("mesh", "drain=5"))
		e.withLastout("the problem names the cause", func(e env) {
			e.waitStatus("the problem", func(s status) bool { return s.has("lock-not-held", "infinity") && !s.NodeShutdown.Enforced })
		})
		e.begin()
		e.must(e.node.PressButton())
		e.waitOff()
		e.improves("the unit's stop keeps the order", func(e env) { e.wantDrained("mesh/app", "mesh/istio-proxy") })
	})
}

func TestKubeletsOwnShutdown(t *testing.T) {
	long(t)
	e := setup(t, gateOff)
	e.kubeletShutdown()
	e.run("without the gate status says that order is not enforced", func(e env) {
		e.needProduct()
		e.waitStatus("the problem", func(s status) bool {
			return !s.NodeShutdown.Enforced && s.NodeShutdown.Detail != "" && s.has("kubelet-shutdown", "gate enable")
		})
	})
	e.setGate(gateOn)
	e.waitKubeletLock()
	e.waitEnforced()
	e.start(e.mesh("mesh", "drain=8"), e.mesh("hook", "drain=3", sleepHook(3)))
	e.powerOff("systemctl poweroff")
	e.waitOff()
	e.run("with the gate sidecars stop last", func(e env) {
		e.wantDrained("mesh/app", "mesh/istio-proxy")
		e.wantDrained("hook/app", "hook/istio-proxy")
	})
}

// TestKubeletsOwnShutdownWithPodsOff leaves nobody to order a pod: the kubelet drives, and the gate may not hold its calls.
func TestKubeletsOwnShutdownWithPodsOff(t *testing.T) {
	long(t)
	besideStock(t, gateOn, func(e env) {
		e.kubeletShutdown()
		e.start(e.mesh("mesh", "drain=8", execHook("drain=1")))
		e.withLastout("status does not claim the order", func(e env) {
			e.reload("pods: {enabled: false}\n")
			e.waitStatus("the reload", func(s status) bool { return !s.PodDeletion.Enforced })
			if s := e.status(); s.NodeShutdown.Enforced || s.NodeShutdown.Detail == "" {
				e.Errorf("status of node shutdown: %+v, want not enforced, and why", s.NodeShutdown)
			}
		})
		e.powerOff("systemctl poweroff")
		e.waitOff()
		e.run("the sidecar is not held", func(e env) {
			e.wantAtLeast("sidecar's signal to the app's exit", e.at("mesh/app", "exit")-e.at("mesh/istio-proxy", "term"), 0)
		})
	})
}

func TestOtherWaysDown(t *testing.T) {
	long(t)
	const direct = "systemctl start poweroff.target" // logind never hears of it
	for _, way := range []struct {
		name, command string
		gate          bool
		app           string
	}{
		{"poweroff.target", direct, gateOff, "drain=5"},
		{"reboot", "systemctl reboot", gateOff, "drain=5"},
		{"reboot with the gate", "systemctl reboot", gateOn, "drain=5"},
		{"poweroff.target with the gate and a drain over 90 s", direct, gateOn, "drain=95"},
	} {
		t.Run(way.name, func(t *testing.T) {
			e := setup(t, way.gate)
			mesh := e.bare(e.mesh("mesh", way.app).grace(150))
			e.waitRunning(mesh, e.daemonSet(e.pod("logs").with("agent", "")))
			e.powerOff(way.command)
			e.waitOff()
			e.wantDrained("mesh/app", "mesh/istio-proxy", "logs/agent")
			e.wantCount(1, "start", "mesh/app", "mesh/istio-proxy", "logs/agent")
		})
	}
}
