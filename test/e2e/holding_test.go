//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/test/e2e/internal/judge"
)

// TestHoldingDoesNoHarm has pods that a stock node handles well, and that holding or ending the wrong container would
// harm. It asks for no improvement, only that they fare as well.
func TestHoldingDoesNoHarm(t *testing.T) {
	long(t)
	var ends bothEndings
	besideStock(t, gateOn, func(e env) {
		since := time.Now()
		pods := []*pod{
			e.hookWaitsPod("web"), e.registeredPod("quotes"),
			e.tailedPod("flows"), e.mesh("sigwait", "ignore").grace(10), // the probe waits for signals with sigtimedwait
		}
		for _, p := range pods {
			e.bare(p)
		}
		e.waitRunning(append(pods,
			e.job(e.pod("nightly-mirror").with("notify", "").with("mirror", "", e.imageNamed("git-sync/git-sync")), never, 0),
			e.job(e.pod("nightly-dump").grace(5).with("announce", "").with("mysql-exporter", "ignore"), never, 0))...)

		// The Jobs' second containers work on through all that follows, far longer than any sidecar may settle.
		e.begin()
		e.cue("quit", "nightly-mirror/notify", "nightly-dump/announce")
		e.await("exit", "nightly-mirror/notify", "nightly-dump/announce")

		got := e.deleteAndSeeEndings("web", "quotes", "flows", "sigwait")
		ends.keep(e, got)

		e.run("an app whose hook waits for the proxy to go exits by itself", func(e env) {
			e.wantHookFirst("web/app")
			got.wantExitCode(e, 0, "web/app", "web/istio-proxy")
		})
		e.withLastout("its report blames the hold", func(e env) { e.wantHoldBlamed("web", true) })
		e.run("nothing registers a service again after the proxy's hook removed it", func(e env) {
			registered := e.record().Of("quotes/consul-sidecar", "registered")
			if len(registered) == 0 {
				e.Fatalf("it was never registered")
			}
			e.wantAtLeast("last registration to its removal", e.at("quotes/envoy-sidecar", "hookdone")-registered[len(registered)-1].At, 0)
			e.wantAtLeast("registrar's signal to the app's exit", e.end("quotes/app")-e.at("quotes/consul-sidecar", "term"), 0)
		})
		e.run("a sidecar that cannot hear its signal ends with the grace", func(e env) {
			got.wantExitCode(e, 0, "flows/server")
			got.wantExitCode(e, 137, "flows/app-log", "flows/user-log")
			e.wantAtMost("deletion to the last exit", float64(got.last("flows")), tailedGrace+3*slack)
		})
		e.withLastout("only a container that cannot hear its signal is said to ignore it", func(e env) {
			const ignores = "ignores its stop signal"
			e.awaitEvent(e.ns, "BadTermination", "flows", ignores, since)
			event := e.awaitEvent(e.ns, "BadTermination", "sigwait", "container app was killed", since)
			if strings.Contains(event.Message, ignores) || e.reportedStop("sigwait", "app").IgnoredSignal {
				e.Error("a program that waits with sigwait is said to ignore its signal")
			}
		})
		e.withLastout("a Job that waits gets the line to add", func(e env) {
			e.awaitEvent(e.ns, "AppsKeepRunning", "nightly-mirror", `lastout/sidecars: "mirror"`, since)
		})
		e.run("the second container of a Job runs to its end", func(e env) {
			helpers := []string{"nightly-mirror/mirror", "nightly-dump/mysql-exporter"}
			e.wantUntouched(helpers...)
			e.wantJob("nightly-mirror", judge.Unfinished)
			e.wantJob("nightly-dump", judge.Unfinished)
			e.cue("quit", helpers...)
			e.awaitJobs("nightly-mirror", "nightly-dump")
			e.wantCount(1, "exit", helpers...)
			e.wantJob("nightly-mirror", judge.Complete)
			e.wantJob("nightly-dump", judge.Complete)
		})
	})
	ends.wantNoWorse(t, "web")
}

// TestFailedProbeBesideHTTPHook fails a sidecar's liveness probe once: in a pod that goes on, and in one that is deleted
// right afterwards. The kubelet begins that deletion only when it has finished the restart.
func TestFailedProbeBesideHTTPHook(t *testing.T) {
	long(t)
	var ends bothEndings
	var figures []string
	besideStock(t, gateOn, func(e env) {
		e.start(e.sickSidecarPod("sick"), e.sickSidecarPod("sick-deleted"), e.sickSidecarPod("healthy"))
		e.begin()
		e.cue("sick", "sick/istio-proxy")
		e.await("start", "sick/istio-proxy#2")
		e.cue("sick", "sick-deleted/istio-proxy")
		e.await("unhealthy", "sick-deleted/istio-proxy")
		got := e.deleteAndSeeEndings("sick-deleted", "healthy")
		ends.keep(e, got)

		toSignal := e.at("sick/istio-proxy", "term") - e.at("sick/istio-proxy", "unhealthy")
		toHook := e.at("sick-deleted/app", "hook") - e.at("test", "delete")
		toDeletion := e.at("test", "delete") - e.at("sick-deleted/istio-proxy", "unhealthy")
		figures = append(figures, fmt.Sprintf("%s: failed probe to signal %.1f s; a deletion %.1f s after a failed probe, to the app's hook %.1f s",
			path.Base(e.Name()), toSignal, toDeletion, toHook))
		e.run("a sidecar whose probe failed is restarted at once", func(e env) {
			e.wantAtMost("failed probe to signal", toSignal, 1+slack)
			e.wantCount(0, "hook", "sick/app")
			e.wantUntouched("sick/app")
		})
		e.run("a deletion meanwhile is not late", func(e env) {
			e.wantAtMost("deletion to the app's hook", toHook, 30) // half of the grace: the kubelet first finishes the restart
			e.wantHookFirst("sick-deleted/app")
			got.wantExitCode(e, 0, "sick-deleted/app")
		})
		e.improves("a deletion with no failed probe is ordered", func(e env) { e.wantDrained("healthy/app", "healthy/istio-proxy") })
	})
	ends.wantNoWorse(t)
	t.Log(strings.Join(figures, "\n"))
}

// sickSidecarPod has an app with a hook that the gate cannot see. So the one call for a sidecar that failed its probe
// looks like the start of the whole pod's stop. The sidecar takes a while to stop, in which a deletion can arrive.
func (e env) sickSidecarPod(name string) *pod {
	const port = httpPort + 1 // the sidecar's probe has the usual one
	hook := func(_ *pod, c *corev1.Container) {
		get := &corev1.HTTPGetAction{Path: "/hook", Port: intstr.FromInt32(port)}
		c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{HTTPGet: get}}
	}
	return e.pod(name).with("app", fmt.Sprint("drain=2 port=", port), hook).istio("1:drain=3", liveness)
}

// hookWaitsPod has an app whose hook polls the proxy until that has gone, and which needs 8 s more afterwards.
func (e env) hookWaitsPod(name string) *pod {
	hook := shellHook("while wget -q -O /dev/null http://127.0.0.1:15021/healthz/ready; do sleep 1; done")
	return e.pod(name).ownNetwork().grace(30).with("app", "drain=8", hook).istio("port=15021 drain=3")
}

// registeredPod is one of Consul's older mesh. The proxy's hook removes the service from the registry, and
// consul-sidecar registers it again and again until it is signalled.
func (e env) registeredPod(name string) *pod {
	registers := notingScript(`PROBE & probe=$!
		trap 'kill $probe; wait $probe; exit $?' TERM
		while :; do note registered; sleep 3 & wait $!; done`)
	return e.pod(name).annotate("consul.hashicorp.com/connect-inject-status", "injected").with("app", "drain=15").
		with("envoy-sidecar", "", execHook("drain=5"), e.imageNamed("envoyproxy/envoy-alpine")).
		with("consul-sidecar", "", registers, e.imageNamed("hashicorp/consul-k8s"))
}

// tailedGrace is the grace of tailedPod, in seconds.
const tailedGrace = 45

// tailedPod has two sidecars whose first process is tail, which has no handler for SIGTERM and so never gets it.
func (e env) tailedPod(name string) *pod {
	tail := runsCommand("tail", "-F", "/etc/hosts")
	return e.pod(name).grace(tailedGrace).with("server", "drain=20").
		running("app-log", "e2e.test/busybox:1", nil, tail).running("user-log", "e2e.test/busybox:1", nil, tail)
}

// reportedStop returns what lastout reports of a container in the one termination of its pod.
func (e env) reportedStop(pod, container string) control.ContainerStop {
	e.Helper()
	report := e.onlyReport(e.ns + "/" + pod)
	for _, c := range report.Containers {
		if c.Name == container {
			return c
		}
	}
	e.Fatalf("the report of %s has no container %s: %+v", pod, container, report)
	return control.ContainerStop{}
}

// TestHookAcrossCrashes kills the daemon three times, from the start of 4 s exec hooks. When its caller dies containerd
// kills a hook's own process and leaves its children, so one hook is a single process and the other a shell's child.
func TestHookAcrossCrashes(t *testing.T) {
	long(t)
	besideStock(t, gateOn, func(e env) {
		const lookForCopy = `if ps -o args | grep -q -E '^(/probe .* hook|/bin/sleep)'; then note twice; fi; `
		e.start(
			e.mesh("single", "hold", shellHook(lookForCopy+"exec /probe $0 hook drain=4")).grace(150),
			e.mesh("forking", "hold", shellHook(lookForCopy+"/bin/sleep 4")).grace(150))
		e.begin()
		e.delete("single", "forking")
		e.await("hook", "single/app", "forking/app")
		if !e.stock {
			e.later("systemctl reset-failed lastout")
		}
		e.product(`for _ in 1 2 3; do
			` + e.markScript("kill") + `
			old=$(systemctl show -P MainPID lastout)
			` + killDaemon + `
			until [ "$(systemctl show -P MainPID lastout)" != "$old" ] && systemctl -q is-active lastout; do sleep 0.2; done
			sleep 2
		done`)
		e.awaitDrain(6, "single/app", "forking/app") // time for a hook to run once too often
		e.cue("release", "single/app", "forking/app")
		e.waitGone("single", "forking")
		e.Logf("the containers recorded:\n%s", e.record())

		for _, name := range []string{"single", "forking"} {
			app := name + "/app"
			e.run(name+": never two copies, and none after one has completed", func(e env) {
				e.wantCount(0, "twice", app)
				e.wantCount(1, "hookdone", app)
				starts := e.record().Of(app, "hook")
				e.wantAtLeast("the last start of a copy to the completion", e.at(app, "hookdone")-starts[len(starts)-1].At, 0)
				e.wantAtLeast("completion to signal", e.at(app, "term")-e.at(app, "hookdone"), 0)
			})
			e.improves(name+": the proxy stops last", func(e env) { e.wantDrained(app, name+"/istio-proxy") })
		}
	})
}
