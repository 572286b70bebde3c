//go:build e2e

package e2e

import "testing"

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
	e.logindDelay("/etc/systemd/logind.conf.d/zzz-site.conf", "600")
	e.configure("node: {grace: 15s}\n")
	e.start(e.mesh("mesh", ""))
	e.sh("systemctl kill --kill-who=main -s STOP containerd")
	e.powerOff("systemctl poweroff")
	e.waitOff()
	e.wantAtMost("request to release", e.released()-e.began(), 15+slack)
}

func TestShortNodeGrace(t *testing.T) {
	long(t)
	e := setup(t, gateOff)
	e.logindDelay("/etc/systemd/logind.conf.d/zzz-site.conf", "600") // so that the deadline met is lastout's own
	e.configure("node: {grace: 25s}\n")
	pods := []*pod{
		e.bare(e.pod("work").with("app", "ignore").istio("ignore")),
		e.daemonSet(e.pod("logs").with("agent", "ignore")),
		e.daemonSet(e.pod("network").with("agent", "ignore").critical()),
		e.controlPlane("kube-apiserver", "ignore"),
		e.controlPlane("etcd", "ignore"),
	}
	e.waitRunning(pods...)
	e.powerOff("systemctl poweroff")
	e.waitOff()
	e.run("every container gets its signal and 2 s", func(e env) {
		for _, name := range containersOf(pods...) {
			e.wantCount(1, "term", name)
			// The runtime's clock starts before the signal arrives, and the last beat comes before the kill.
			e.wantAtLeast(name+": signal to last sign of life", e.end(name)-e.at(name, "term"), 2-2*beat)
			e.wantAtLeast(name+": signal to release", e.released()-e.at(name, "term"), 2-beat)
		}
	})
	e.run("the lock is released in time", func(e env) {
		// Measured from the request, which also counts systemctl's start and systemd's first stop.
		e.wantAtMost("request to release", e.released()-e.began(), 25+slack/2)
	})
}

func TestCappedDelay(t *testing.T) {
	long(t)
	e := setup(t, gateOff)
	e.logindDelay("/etc/systemd/logind.conf.d/zzz-site.conf", "20")
	e.run("the problem names the file", func(e env) {
		e.needProduct()
		e.waitStatus("the problem", func(s status) bool {
			return s.has("delay-capped", "zzz-site.conf") && s.Lock.GrantedSeconds <= 20
		})
	})
	e.start(e.mesh("mesh", "ignore").grace(120))
	e.powerOff("systemctl poweroff")
	e.waitOff()
	e.run("the plan shrinks to fit", func(e env) {
		e.wantOrder("mesh/app", "mesh/istio-proxy")
		e.wantAtLeast("the app's drain", e.end("mesh/app")-e.at("mesh/app", "term"), 5)
		e.wantAtLeast("sidecar's exit to release", e.released()-e.at("mesh/istio-proxy", "exit"), 0)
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

func TestOtherWaysDown(t *testing.T) {
	long(t)
	const bypass = "systemctl start poweroff.target" // logind never hears of it
	for _, way := range []struct {
		name, command string
		gate          bool
		app           string
	}{
		{"poweroff.target", bypass, gateOff, "drain=5"},
		{"reboot", "systemctl reboot", gateOff, "drain=5"},
		{"reboot with the gate", "systemctl reboot", gateOn, "drain=5"},
		{"poweroff.target with the gate and a drain over 90 s", bypass, gateOn, "drain=95"},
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
