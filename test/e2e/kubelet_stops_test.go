//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/test/e2e/internal/vm"
)

// Limits on threads that take the node below one of the thresholds in the kubelet's config.
const softPressure, hardPressure = 6000, 2500

// TestStopsThatTheKubeletStarts has pods that are not deleted, and whose app is in a hook that the gate cannot see.
// All that arrives is one call for the sidecar, just as when its liveness probe has failed. lastout takes it for a
// restart, unless the pod is past its deadline or nothing in the spec could restart that sidecar.
func TestStopsThatTheKubeletStarts(t *testing.T) {
	long(t)
	besideStock(t, gateOn, func(e env) {
		lookalike := func(name string, hook int64, sidecar ...option) *pod {
			return e.pod(name).with("app", "drain=3", sleepHook(hook)).istio("", sidecar...)
		}
		static := lookalike("static", 6)
		static.Namespace = "default"
		// The kubelet evicts neither a static pod nor a critical one.
		e.waitRunning(e.static(static), e.bare(lookalike("soft", 6)),
			e.bare(lookalike("deadline", 6, liveness)), e.bare(lookalike("sick", 30, liveness).critical()))

		e.begin()
		age := time.Since(e.onlyPod("deadline").Status.StartTime.Time)
		e.patch("pods/deadline", fmt.Sprintf(`{"spec":{"activeDeadlineSeconds":%.0f}}`, age.Seconds()+3))
		static.Spec.Containers[0].Image = otherImage
		e.static(static)
		e.cue("sick", "sick/istio-proxy")
		e.await("exit", "deadline/app", "deadline/istio-proxy", "static/app#1", "static/istio-proxy#1")
		e.await("start", "sick/istio-proxy#2")

		e.mark("soft-eviction")
		e.underPressure(softPressure, func() { e.await("term", "soft/app") })
		e.await("exit", "soft/app", "soft/istio-proxy")

		e.start(e.pod("hard").with("app", "ignore").istio("ignore"))
		e.mark("hard-eviction")
		e.underPressure(hardPressure, func() { e.await("term", "hard/app", "hard/istio-proxy") })
		for name, want := range map[string]string{"deadline": "DeadlineExceeded", "soft": "Evicted", "hard": "Evicted"} {
			e.eventually(name+" to end as "+want, func() error {
				got := e.onlyPod(name).Status.Reason
				return unless(got == want, "its reason is %q", got)
			})
		}

		for _, stop := range []struct{ cause, pod, reportedAs string }{
			{"activeDeadlineSeconds", "deadline", e.ns + "/deadline"},
			{"a soft eviction", "soft", e.ns + "/soft"},
			{"an edited static pod", "static", "default/static-" + vm.NodeName},
		} {
			e.improves(stop.cause+" is ordered", func(e env) { e.wantDrained(stop.pod+"/app#1", stop.pod+"/istio-proxy#1") })
			e.withLastout(stop.cause+" is reported", func(e env) { e.wantReportedInOrder(stop.reportedAs) })
		}
		e.run("a hard eviction holds nothing", func(e env) {
			e.wantAtLeast("sidecar's signal to the app's kill", e.end("hard/app")-e.at("hard/istio-proxy", "term"), 0)
			for _, name := range []string{"hard/app", "hard/istio-proxy"} {
				e.wantAtMost(name+": signal to kill", e.end(name)-e.at(name, "term"), 2+slack/2)
			}
		})
		e.run("a liveness kill does not wait for the app's hook", func(e env) {
			took := e.at("sick/istio-proxy", "term") - e.at("sick/istio-proxy", "unhealthy")
			e.Logf("failed probe to signal: %.2f s", took)
			e.wantAtMost("failed probe to signal", took, 1+slack)
			e.wantUntouched("sick/app")
		})
	})
}

// underPressure lowers the node's limit on threads for a while, and then waits until it takes pods again.
func (e env) underPressure(limit int, meanwhile func()) {
	e.Helper()
	const file = "/proc/sys/kernel/threads-max"
	restore := "echo " + e.sh(fmt.Sprintf("cat %s; echo %d >%[1]s", file, limit)) + " >" + file
	e.later(restore)
	meanwhile()
	// Otherwise the node could pass for recovered while the kubelet still refuses pods.
	e.eventually("the pressure's taint", func() error { return unless(e.node.Ready() != nil, "the node has none") })
	e.sh(restore)
	e.must(e.node.WaitReady())
}

func (e env) wantReportedInOrder(pod string) {
	e.Helper()
	got := e.onlyReport(pod)
	if !got.Finished || len(got.Containers) != 2 || slices.ContainsFunc(got.Containers, func(c control.ContainerStop) bool { return c.OutOfOrder }) {
		e.Errorf("want both containers reported as stopped in order, got %+v", got)
	}
}
