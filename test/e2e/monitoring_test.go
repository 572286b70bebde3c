//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/lastout/lastout/daemon/health"
	"github.com/lastout/lastout/test/e2e/internal/judge"
	"github.com/lastout/lastout/test/e2e/internal/vm"
)

// TestMonitoring looks at a node as its operator would. The power-off comes first, so that the pods which return
// from it can be deleted, and one daemon has counted every scenario by the time the dashboard is asked.
func TestMonitoring(t *testing.T) {
	long(t)
	if _, err := os.Stat(vm.Promtool()); err != nil {
		t.Fatalf("run test/e2e/install-tools.sh: %v", err)
	}
	e := setup(t, gateOn)
	e.needProduct()
	t.Cleanup(func() { e.must(e.node.StopPrometheus()) })
	e.must(e.node.StartPrometheus(rulesPath))

	pods := []*pod{
		e.bare(e.pod("shop").with("app", "drain=3", sleepHook(2), memory("128Mi")).istio("drain=1", memory("8Mi")).grace(30)),
		e.bare(e.pod("stubborn").with("app", "ignore").istio("drain=1").grace(18).annotate("lastout/sidecar-grace", "7s")),
		e.daemonSet(e.pod("logs").with("agent", "drain=2")),
	}
	e.waitRunning(pods...)
	e.run("a healthy node", func(e env) {
		e.wantStatusFits()
		e.show("lastout plan")
		e.show("lastout plan " + e.ns + "/shop")
		e.show("lastout doctor")
	})

	down := e.timedPowerOff()
	e.boot()
	e.waitEnforced()
	e.waitRunning(pods...)
	e.run("report after power-off", func(e env) { e.wantReport(down, containersOf(pods...)) })

	e.run("deletions and a Job", func(e env) { e.wantStopsCounted(down.wall(down.released)) })
	e.run("observe mode", observeThenEnforce)
	e.run("a kill at a container's own memory limit", func(e env) {
		before := e.metrics()
		e.cue("grow", "hungry/app")
		e.wantRise(before, 1, "lastout_oom_kills_total", `role="app"`)
	})
	e.run("a traffic delay, and refused connections", wantRefusalsCounted)
	e.run("promtool accepts the page", wantCleanPage)
	e.run("every panel has data", wantDashboardData)
	e.run("every rule is evaluated", wantRulesHealthy)

	e.setGate(gateOff)
	e.waitEnforced()
	e.run("without the gate", func(e env) {
		e.wantStatusFits()
		e.wantDisorderSeen("ungated")
	})
	// Only now: with the gate on, the kubelet's next call would start the daemon again.
	e.run("doctor with the daemon stopped", wantDoctorWithoutDaemon)
}

func (e env) wantStopsCounted(since time.Time) {
	ns := e.label()
	e.job(e.pod("job").with("app", "life=3").istio("").annotate("lastout/sidecar-grace", "soon"), corev1.RestartPolicyNever, 0)
	e.start(e.pod("hook").with("app", "drain=2", execHook("drain=1"), memory("128Mi")).istio("", memory("8Mi")))
	e.await("exit", "job/istio-proxy")

	before := e.metrics()
	e.delete("shop", "stubborn", "hook")
	e.waitGone("shop", "stubborn", "hook")
	e.awaitJobs("job")
	e.wantJob("job", judge.Complete)
	e.show("lastout report")

	e.run("metrics", func(e env) {
		e.wantRise(before, 3, "lastout_pod_stop_duration_seconds_count", ns, `trigger="delete"`, `enforced="true"`)
		e.wantRise(before, 3, "lastout_sidecar_signal_gap_seconds_count", ns)
		e.wantRise(before, 2, "lastout_prestop_duration_seconds_count", ns)
		e.wantRise(before, 1, "lastout_deadline_kills_total", ns, `role="app"`)
		e.wantRise(nil, 1, "lastout_jobs_finished_total", ns)
		e.wantRise(nil, 1, "lastout_oom_scores_set_at_create_total")
		e.metrics().want(e, 0, "lastout_order_violations_total", ns)
	})
	for _, want := range []struct{ reason, pod, text string }{
		{"KilledAtDeadline", "stubborn", "container app"},
		{"BadAnnotation", "job", "lastout/sidecar-grace"},
		{"SidecarsStopped", "job", "sidecars"},
	} {
		e.run("event "+want.reason, func(e env) { e.awaitEvent(e.ns, want.reason, want.pod, want.text, since) })
	}
}

// wantRefusalsCounted deletes a pod whose server goes first, while the pod's other app and the node still call it.
func wantRefusalsCounted(e env) {
	const busybox = "e2e.test/busybox:1"
	e.start(e.unjudgedPod("late").ownNetwork().annotate("lastout/traffic-delay", "2s").
		running("server", busybox, nil, listensOn(httpPort), runsCommand("sh", "-c", "trap 'exit 0' TERM; httpd -f -p 8080 & wait")).
		running("client", busybox, nil, runsCommand("sh", "-c",
			"trap 'for _ in 1 2 3 4 5 6 7 8; do sleep 1; nc 127.0.0.1 8080; done; exit 0' TERM; sleep 1000 & wait")))
	before, address := e.metrics(), e.onlyPod("late").Status.PodIP
	e.delete("late")
	e.sh("for _ in {1..10}; do sleep 1; curl -sm 1 -o /dev/null " + address + ":8080 || true; done")
	e.waitGone("late")
	e.wantRise(before, 1, "lastout_traffic_delay_seconds_count", e.label())
	e.eventually("the refusals in its report", func() error {
		time.Sleep(time.Second) // asking takes the node's time
		seen := e.onlyReport(e.ns + "/late").Connections
		return unless(seen != nil && seen.RefusedInside > 0 && seen.RefusedOutside > 0, "it has %+v", seen)
	})
}

// observeThenEnforce also starts the pods of the scenarios after it. It reloads, since a restart resets the counters.
func observeThenEnforce(e env) {
	before := e.metrics()
	e.reload("mode: observe\n")
	e.run("a deletion is measured", func(e env) {
		e.waitStatus("observe mode", func(s status) bool { return s.has("observe-mode", "") })
		e.start(
			e.pod("observed").with("app", "drain=10").istio("drain=2").grace(30).annotate("lastout/sidecar-grace", "25s"),
			e.pod("ungated").with("app", "drain=10").istio("drain=2"),
			e.pod("hungry").with("app", "", memoryLimit("64Mi")).istio("", memory("8Mi")),
		)
		e.wantStatusFits()
		e.wantDisorderSeen("observed")
		e.wantRise(before, 1, "lastout_apps_over_reserve_total", e.label())
	})
	e.sh(restoreConfig + "; systemctl reload lastout")
	e.waitEnforced()
	e.run("enforcing again rewrites a score", func(e env) { e.wantRise(before, 1, "lastout_oom_score_rewrites_total") })
}

func memoryLimit(limit string) option {
	return func(_ *pod, c *corev1.Container) {
		c.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(limit)}
	}
}

// wantDisorderSeen deletes a pod that nothing orders, and checks that lastout says what happened to it.
func (e env) wantDisorderSeen(pod string) {
	before := e.metrics()
	e.delete(pod)
	e.waitGone(pod)
	e.show("lastout report " + e.ns + "/" + pod)
	e.wantAtLeast("sidecar's exit to the app's", e.end(pod+"/app")-e.end(pod+"/istio-proxy"), 0)
	e.wantRise(before, 1, "lastout_pod_stop_duration_seconds_count", e.label(), `enforced="false"`)
	e.wantRise(before, 1, "lastout_order_violations_total", e.label(), `enforced="false"`)

	report := e.onlyReport(e.ns + "/" + pod)
	got := map[string]bool{}
	for _, c := range report.Containers {
		got[c.Name] = c.OutOfOrder
	}
	if diff := cmp.Diff(map[string]bool{"app": false, "istio-proxy": true}, got); diff != "" {
		e.Errorf("stopped out of order (-want +got):\n%s", diff)
	}
}

func (e env) wantStatusFits() {
	e.Helper()
	lines := strings.Split(e.show("lastout status"), "\n")
	if len(lines) > 24 {
		e.Errorf("status has %d lines, want at most 24", len(lines))
	}
	for _, line := range lines {
		if width := utf8.RuneCountInString(line); width > 100 {
			e.Errorf("status has a line of %d columns, want at most 100: %s", width, line)
		}
	}
}

func wantDoctorWithoutDaemon(e env) {
	var up, down struct {
		Healthy bool
		Checks  []health.Topic
	}
	e.decode(e.sh("lastout doctor -o json"), &up)
	e.later(restartDaemon)
	e.sh("systemctl stop lastout")
	if out := e.show(`lastout doctor || echo "exit status $?"`); !strings.HasSuffix(out, "exit status 1") {
		e.Error("doctor did not exit with 1")
	}
	e.decode(e.sh("lastout doctor -o json || true"), &down)
	if !up.Healthy || down.Healthy || len(down.Checks) != len(up.Checks) {
		e.Errorf("want the same checks, and health only with the daemon\nwith:    %+v\nwithout: %+v", up, down)
	}
	var codes []health.Code
	for _, topic := range down.Checks {
		for _, p := range topic.Problems {
			if codes = append(codes, p.Code); p.Remedy == "" {
				e.Errorf("%s has no remedy", p.Code)
			}
		}
	}
	// The gate is checked after the daemon, so its problem shows that doctor went on.
	if !slices.Contains(codes, "daemon-down") || !slices.Contains(codes, "gate-off") {
		e.Errorf("doctor found %v, want daemon-down and gate-off among them", codes)
	}
}

// show runs a command on the node, and logs and returns what it printed.
func (e env) show(command string) string {
	e.Helper()
	out := e.sh(command)
	e.Logf("$ %s\n%s", command, out)
	return out
}

func (e env) decode(text string, result any) {
	e.Helper()
	if err := json.Unmarshal([]byte(text), result); err != nil {
		e.Fatalf("%v in:\n%s", err, text)
	}
}

// awaitEvent returns an event of lastout's about an object whose name has this prefix.
func (e env) awaitEvent(namespace, reason, object, text string, since time.Time) (found corev1.Event) {
	e.Helper()
	e.within(30*time.Second, "the event "+reason+" about "+object, func() error {
		var list corev1.EventList
		e.must(e.node.API(http.MethodGet, "/api/v1/namespaces/"+namespace+"/events?fieldSelector=source%3Dlastout", nil, &list))
		var others []string
		for _, found = range list.Items {
			if found.Reason == reason && strings.HasPrefix(found.InvolvedObject.Name, object) &&
				strings.Contains(found.Message, text) && !found.FirstTimestamp.Time.Before(since.Truncate(time.Second)) {
				return nil
			}
			others = append(others, strings.Join([]string{found.FirstTimestamp.String(), found.Reason, found.InvolvedObject.Name, found.Message}, " "))
		}
		return unless(false, "none since %s says %q; there are:\n%s", since, text, strings.Join(others, "\n"))
	})
	e.Logf("%s: %s", reason, found.Message)
	return found
}
