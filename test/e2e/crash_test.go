//go:build e2e

package e2e

import (
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// TestCrashInPostStart kills the daemon while hooks are in flight. The kubelet sees them fail and asks for a stop.
func TestCrashInPostStart(t *testing.T) {
	long(t)
	besideStock(t, gateOn, func(e env) {
		once := e.pod("never").with("app", "", postStart("hold")).with("next", "").restart(never)
		always := e.pod("always").with("app", "", sameHooks("hold"))
		asleep := e.pod("asleep").with("app", "", postStart("hold"))
		asleep.Spec.Containers[0].Lifecycle.PreStop = &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 8}}
		pods, hooked := []*pod{once, always, asleep}, []string{"never/app", "always/app", "asleep/app"}
		e.begin()
		for _, p := range pods {
			e.bare(p)
		}
		e.await("hook", hooked...)
		journal, runs := e.journalFromNow(), 1
		if !e.stock {
			runs++
			e.sh(killDaemon)
			e.eventually("the hooks to run again", func() error {
				again := true
				for _, name := range hooked {
					again = again && e.count(name, "hook") >= runs
				}
				return unless(again, "they have not")
			})
		}
		e.wantCount(0, "start", "never/next") // the kubelet still waits for the hook
		e.cue("release", hooked...)
		e.await("hookdone", hooked...)
		e.waitRunning(pods...)
		e.product("sleep 15") // past the sleep hook and the kubelet's back-off
		e.waitRunning(pods...)
		e.wantUntouched(containersOf(pods...)...)
		e.wantCount(runs, "hook", hooked...)
		e.withLastout("the kubelet did give up, and each owner is told", func(e env) {
			e.Log(journal("lastout"))
			for unit, text := range map[string]string{"kubelet": "Failed to execute PostStartHook", "lastout": "reason=PostStartRepeated"} {
				if n := strings.Count(journal(unit), text); n != len(pods) {
					e.Errorf("%s logged %q %d times", unit, text, n)
				}
			}
		})
	})
}

// TestCrashWhileTheRuntimeStalls gives stop calls to daemons that have yet to get their first list of pods. The
// second crash loses one pod's calls before anything has recorded them, so the kubelet stops that pod's sandbox.
func TestCrashWhileTheRuntimeStalls(t *testing.T) {
	long(t)
	besideStock(t, gateOn, func(e env) {
		// The kubelet takes up no deletion during a stall, so these begin before it, and sleep hooks put their calls off.
		asleep := func(name string, seconds int64) *pod {
			return e.pod(name).with("app", "drain=6", sleepHook(seconds)).istio("", sleepHook(seconds)).grace(90)
		}
		e.start(asleep("lost", 10), asleep("late", 17), e.pod("witness").with("app", ""))
		journal := e.journalFromNow()
		e.begin()
		e.delete("lost", "late", "witness")
		deleted := time.Now()
		e.waitGone("witness") // by when the kubelet has begun with the others too
		e.sh(runtimeStalled.begin)
		e.product(killDaemon)
		time.Sleep(time.Until(deleted.Add(15 * time.Second)))
		e.product(killDaemon)
		time.Sleep(time.Until(deleted.Add(21 * time.Second)))
		e.sh(runtimeStalled.end)
		e.waitGone("lost", "late")
		e.withLastout("the crash did lose the calls", func(e env) {
			failed := regexp.MustCompile(`"Container termination failed.* pod="` + e.ns + `/lost"`)
			if lines := journal("kubelet"); len(failed.FindAllString(lines, -1)) != 2 {
				e.Errorf("the kubelet did not log two failed stops, so the test shows nothing:\n%s", lines)
			}
		})
		for _, name := range []string{"lost", "late"} {
			e.run(name+": each container has its signal and its time", func(e env) { e.wantCount(1, "exit", name+"/app", name+"/istio-proxy") })
			e.improves(name+": the sidecar stops last", func(e env) { e.wantOrder(name+"/app", name+"/istio-proxy") })
		}
	})
}

// TestCrashWithRunFull leaves the next daemon only the mirror to resume from. The runtime
// needs /run too, so it is full only while the daemon restarts.
func TestCrashWithRunFull(t *testing.T) {
	long(t)
	e := setup(t, gateOn)
	e.needProduct()
	e.start(e.mesh("mesh", "hold").grace(150))
	e.sh(restartDaemon) // the mirror has to outlast a planned restart too
	e.waitEnforced()
	// A directory in the place of the temporary file fails this pod's saves before /run is full.
	e.sh("mkdir -p /run/lastout/stop-" + string(e.onlyPod("mesh").UID) + ".json.new/x")
	e.later("rm -rf /run/filler /run/lastout/stop-*.new")
	e.delete("mesh")
	e.awaitDrain(3, "mesh/app")
	if saved := e.sh("find /run/lastout -name 'stop-*.json'"); saved != "" {
		e.Fatalf("%s was saved, so the test shows nothing", saved)
	}
	e.Log(e.sh(`cat /dev/zero >/run/filler 2>/dev/null || true; df /run; old=$(systemctl show -P MainPID lastout); ` + killDaemon + `
		for _ in {1..40}; do
			[ "$(systemctl show -P MainPID lastout)" != "$old" ] && systemctl -q is-active lastout && echo started && break
			sleep 0.5
		done
		rm /run/filler`))
	e.waitStatus("the gate to work again", func(s status) bool { return s.PodDeletion.Enforced })
	e.wantCount(0, "term", "mesh/istio-proxy")
	if n := e.sh("systemctl show -P NFileDescriptorStore lastout"); n != "2" {
		e.Errorf("systemd stores %s descriptors, want the lock and one mirror", n)
	}
	e.cue("release", "mesh/app")
	e.waitGone("mesh")
	e.wantDrained("mesh/app", "mesh/istio-proxy")
	if report := e.sh("lastout report -o json " + e.ns + "/mesh"); !strings.Contains(report, "the daemon restarted") {
		e.Errorf("the termination was not resumed:\n%s", report)
	}
}
