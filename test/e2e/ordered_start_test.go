//go:build e2e

package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastout/lastout/test/e2e/internal/judge"
)

const neverReady = "1h"

func TestOrderedStart(t *testing.T) {
	long(t)
	besideStock(t, gateOn, func(e env) {
		e.pushProgram("standin")
		e.configure("start: {wait: 45s}\n")
		e.begin()
		web := e.deployment(e.orderedPod("web", "", "8s"))
		e.job(e.orderedPod("job", "life=2", "8s"), corev1.RestartPolicyNever, 0)
		tiers := e.bare(e.pod("tiers").with("proxy", "", warmsUp("3s")).with("app", "").with("logs", "").
			annotate("lastout/sidecars", "logs > proxy").annotate("lastout/start", "ordered"))
		e.waitRunning(web, tiers)
		e.await("start", "job/app")

		for _, name := range []string{"web", "job"} {
			e.improves("the app of "+name+" starts after its proxy is ready", func(e env) { e.wantStartAfter(name+"/app", name+"/proxy") })
		}
		e.improves("tiers start in the reverse of their stop order", func(e env) {
			e.wantStartAfter("tiers/logs", "tiers/proxy")
			e.wantAtLeast("the start of logs to that of the app", e.at("tiers/app", "start")-e.at("tiers/logs", "start"), 0)
		})
		e.run("nothing restarts", func(e env) { e.wantRestarts(0, "web", "job", "tiers") })
		e.withLastout("the Job completes", func(e env) {
			e.eventually("its result", func() error { return unless(e.jobResult("job") == judge.Complete, "it is %s", e.jobResult("job")) })
		})
		e.withLastout("a wait is bounded, and delays no deletion", func(e env) {
			e.bare(e.orderedPod("bounded", "", neverReady))
			e.bare(e.orderedPod("deleted", "", neverReady))
			e.awaitHeld("deleted")
			e.Logf("meanwhile:\n%s\n%+v", e.kubectl("get", "pods"), e.onlyPod("deleted").Status.ContainerStatuses[0].State.Waiting)
			e.mark("delete")
			e.delete("deleted")
			e.await("term", "deleted/proxy")
			e.wantAtMost("deletion to the proxy's signal", e.at("deleted/proxy", "term")-e.at("test", "delete"), 2*slack)
			e.await("start", "bounded/app")
			e.wantCount(0, "start", "deleted/app")
			e.awaitPodEvent("bounded", "StartedUnordered")
		})
	})
}

// orderedPod has an app that is listed before a proxy, which takes this long to become ready.
func (e env) orderedPod(name, app, warm string) *pod {
	return e.pod(name).with("app", app).with("proxy", "", warmsUp(warm)).annotate("lastout/sidecars", "proxy").annotate("lastout/start", "ordered")
}

// lastCheckPort only rises, since the pods share the host's network.
var lastCheckPort int32 = 18000

// warmsUp gives a container a readiness probe that passes after a time. The container then records "ready".
func warmsUp(duration string) option {
	return func(_ *pod, c *corev1.Container) {
		lastCheckPort++
		c.Command, c.Args = []string{standIn}, []string{"warming", c.Args[0], strconv.Itoa(int(lastCheckPort)), duration}
		c.ReadinessProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(lastCheckPort)}},
			PeriodSeconds: 1, TimeoutSeconds: 20, FailureThreshold: 100,
		}
	}
}

// awaitHeld waits until the kubelet shows the proxy as running. It does so in the sync in which the app's creation is held.
func (e env) awaitHeld(name string) {
	e.Helper()
	e.eventually("the proxy of "+name+" to run", func() error {
		statuses := e.onlyPod(name).Status.ContainerStatuses
		return unless(slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil }), "%+v", statuses)
	})
}

func (e env) wantStartAfter(container, sidecar string) {
	e.Helper()
	e.wantAtLeast(sidecar+" ready to the start of "+container, e.at(container, "start")-e.at(sidecar, "ready"), 0)
}

func (e env) wantRestarts(want int32, workloads ...string) {
	e.Helper()
	for _, name := range workloads {
		for _, s := range e.onlyPod(name).Status.ContainerStatuses {
			if s.RestartCount != want {
				e.Errorf("%s/%s has a restart count of %d, want %d", name, s.Name, s.RestartCount, want)
			}
		}
	}
}

func (e env) awaitPodEvent(pod, reason string) {
	e.Helper()
	e.eventually("the event "+reason+" on "+pod, func() error {
		var events corev1.EventList
		e.must(e.get("events", &events))
		return unless(slices.ContainsFunc(events.Items, func(event corev1.Event) bool {
			return event.Reason == reason && strings.HasPrefix(event.InvolvedObject.Name, pod)
		}), "there is none")
	})
}

func TestOrderedStartAfterBoot(t *testing.T) {
	long(t)
	e := setup(t, gateOn)
	e.needProduct()
	e.pushProgram("standin")
	always, onFailure := e.orderedPod("always", "", "8s"), e.orderedPod("on-failure", "", "8s").restart(corev1.RestartPolicyOnFailure)
	e.start(always, onFailure)
	e.powerOff("systemctl reboot")
	e.waitOff()
	e.boot()
	e.waitRunning(always, onFailure)
	e.wantStartAfter("always/app", "always/proxy")
	e.wantStartAfter("on-failure/app", "on-failure/proxy")
	e.wantRestarts(1, "always", "on-failure")
	if backOffs := e.kubectl("get", "events", "--field-selector=reason=BackOff", "--no-headers"); backOffs != "" {
		e.Errorf("the wait caused a back-off:\n%s", backOffs)
	}
}
