//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastout/lastout/audit"
	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/test/e2e/internal/vm"
)

const (
	nginxReplicas = 2
	// enoughDelay is the balancer's lag, and time for an emulated node to publish the endpoints.
	enoughDelay = 9 * time.Second
)

func (e env) trafficConfig(delay time.Duration) string {
	return fmt.Sprintf("traffic: [{namespaces: [%s], delay: %v}]", e.ns, delay)
}

// nginxService is Debian's nginx with no hook and no annotation, behind a late balancer.
type nginxService struct {
	e        env
	balancer *lateBalancer
	pods     []string
	revision int
}

func (e env) newNginxService() *nginxService {
	e.sh("mkdir -p /e2e/state/" + e.ns) // the judge looks there, and no probe runs to create it
	e.pushProgramFiles()
	p := e.unjudgedPod("web").ownNetwork().running("nginx", e.programImage("nginx"), []string{"-c", programFiles + "/nginx-static.conf"}, listensOn(80))
	p.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(80)}}, PeriodSeconds: 2, TimeoutSeconds: 20,
	}
	e.create("services", corev1.Service{ObjectMeta: p.meta(), Spec: corev1.ServiceSpec{Selector: p.Labels, Ports: []corev1.ServicePort{{Port: 80}}}})
	e.create("deployments", appsv1.Deployment{
		ObjectMeta: p.meta(), Spec: appsv1.DeploymentSpec{Replicas: new(int32(nginxReplicas)), Selector: p.selector(), Template: p.template()},
	})
	return &nginxService{e: e, balancer: e.newLateBalancer(), pods: e.waitReplicas(nginxReplicas, nil)}
}

func (s *nginxService) rollingUpdate() tally {
	return s.balancer.underLoad(nginxReplicas, patience, func() {
		s.revision++
		s.e.patch("deployments/web", fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{"revision":"%d"}}}}}`, s.revision))
		s.pods = s.e.waitReplicas(nginxReplicas, s.pods)
	})
}

// TestTrafficDelay has one config entry keep every request from failing.
func TestTrafficDelay(t *testing.T) {
	long(t)
	events, counts := []string{"rolling update", "drain", "power-off"}, map[string][]string{}
	besideStock(t, gateOn, func(e env) {
		e.configure(e.trafficConfig(enoughDelay))
		web, seen := e.newNginxService(), map[string]tally{}
		seen["rolling update"] = web.rollingUpdate()
		seen["drain"] = web.balancer.underLoad(nginxReplicas, patience, func() { e.kubectl("drain", vm.NodeName, "--timeout=2m") })
		e.kubectl("uncordon", vm.NodeName)
		e.waitReplicas(nginxReplicas, web.pods)
		// A stock node keeps its endpoints for most of a minute, so the count ends before the balancer drops them.
		seen["power-off"] = web.balancer.underLoad(nginxReplicas, powerOffLoad, func() { e.powerOff("systemctl poweroff") })
		e.withLastout("a power-off withdraws the endpoints", func(e env) {
			if len(web.balancer.servers) > 0 {
				e.Errorf("the balancer still has %v", web.balancer.servers)
			}
		})
		for _, event := range events {
			counts[event] = append(counts[event], fmt.Sprintf("%s: %v", path.Base(e.Name()), seen[event]))
			e.improves("a "+event+" fails no request", seen[event].wantNoFailure)
		}
		e.deleteAll()
		e.waitOff()
	})
	for _, event := range events {
		t.Logf("%s: %s", event, strings.Join(counts[event], "; "))
	}
}

// TestWhoIsDelayed gives a whole namespace a delay that is longer than a slow node's lateness.
func TestWhoIsDelayed(t *testing.T) {
	long(t)
	const delay = 15.0
	besideStock(t, gateOn, func(e env) {
		e.configure(e.trafficConfig(delay * time.Second))
		neverReady := func(_ *pod, c *corev1.Container) {
			c.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(1)}}}
		}
		e.bare(e.pod("unready").with("app", "", listensOn(8001), neverReady))
		e.start(
			e.pod("slow").grace(12).with("app", "drain=10", listensOn(8002)),
			e.pod("portless").with("app", ""),
			e.pod("sick").with("app", "", liveness, listensOn(httpPort)),
			e.pod("typo").annotate("lastout/traffic-delay", "5 secs").with("app", "", listensOn(8003)),
			e.mesh("crash", "drain=1", listensOn(8004)),
			e.pod("paused").with("app", "", listensOn(8005)),
		)
		e.await("start", "unready/app")
		e.begin()
		e.cue("sick", "sick/app")
		e.delete("slow", "portless", "unready", "typo")
		e.waitGone("slow", "portless", "unready", "typo")
		e.await("term", "sick/app")
		waited := func(e env, name string, since float64) float64 { return e.at(name, "term") - since }

		e.improves("a Ready pod with a port serves on", func(e env) {
			e.wantAtLeast("slow/app: request to signal", waited(e, "slow/app", e.began()), delay-beat)
		})
		e.run("an app that needs its whole grace finishes", func(e env) { e.wantCount(1, "exit", "slow/app") })
		for _, name := range []string{"portless/app", "unready/app", "typo/app"} {
			e.run(name+" is not delayed", func(e env) { e.wantAtMost("request to signal", waited(e, name, e.began()), delay/2) })
		}
		// Not from the cue: the first probe comes 8 s after the container's start.
		e.run("a restart is not delayed", func(e env) {
			e.wantAtMost("failed probe to signal", waited(e, "sick/app", e.at("sick/app", "unhealthy")), delay/2)
		})
		e.withLastout("a bad value raises an event", func(e env) {
			if events := e.kubectl("get", "events", "-n", e.ns, "--field-selector=reason=BadAnnotation"); !strings.Contains(events, `"5 secs" is not a time`) {
				e.Errorf("the events are: %s", events)
			}
		})

		// interrupt deletes a pod, runs a script once its delay has begun, and returns the time from the deletion to the app's signal.
		interrupt := func(name, script string) float64 {
			deleted, err := strconv.ParseFloat(e.sh("cut -d' ' -f1 /proc/uptime"), 64)
			e.must(err)
			e.delete(name)
			e.product("until lastout report -o json " + e.ns + "/" + name + " 2>&1 | grep -q delay-began; do sleep 0.5; done; " + script)
			e.waitGone(name)
			return waited(e, name+"/app", deleted)
		}
		afterCrash := interrupt("crash", killDaemon)
		e.improves("the delay survives a crash", func(e env) {
			e.wantAtLeast("crash/app: request to signal", afterCrash, delay-beat)
			e.wantDrained("crash/app", "crash/istio-proxy")
		})
		e.waitEnforced()
		if !e.stock {
			e.later("lastout resume")
		}
		afterPause := interrupt("paused", "lastout pause")
		e.run("a pause ends the delay", func(e env) { e.wantAtMost("paused/app: request to signal", afterPause, delay-2) })
	})
}

// suggestedDelay returns the delay that the audit suggests for nginx, once it has a finding with this code.
func (e env) suggestedDelay(code audit.Code) (delay time.Duration) {
	e.Helper()
	e.eventually("the audit to find "+string(code), func() error {
		var findings []audit.Finding
		e.decode(e.audit("-o json"), &findings)
		for _, f := range findings {
			if value := regexp.MustCompile(`lastout/traffic-delay: "(\w+)"`).FindStringSubmatch(f.Fix); f.Code == code && value != nil {
				e.Logf("%s; %s", f.Evidence, f.Fix)
				var err error
				delay, err = time.ParseDuration(value[1])
				return err
			}
		}
		time.Sleep(2 * time.Second)
		return fmt.Errorf("it found %+v", findings)
	})
	return delay
}

// TestTheDelayIsMeasured follows the audit's advice from observe mode to a delay that is just enough.
func TestTheDelayIsMeasured(t *testing.T) {
	long(t)
	e := setup(t, gateOn)
	e.needProduct()
	e.reload("mode: observe")
	e.waitStatus("observe mode", func(s status) bool { return s.Mode == "observe" })
	web := e.newNginxService()
	failed := web.rollingUpdate().failed()
	generous := e.suggestedDelay(audit.ConnectionsRefused)
	refused := 0
	e.eventually("both reports", func() error {
		reports := slices.DeleteFunc(e.reports(e.ns+"/web"), func(r control.Termination) bool { return r.Connections == nil })
		refused = 0
		for _, r := range reports {
			refused += r.Connections.RefusedOutside
		}
		return unless(len(reports) == nginxReplicas, "there are %d", len(reports))
	})
	t.Logf("in observe mode the balancer saw %d requests fail, and lastout %d connections refused", failed, refused)
	if refused == 0 || refused > failed || generous != 20*time.Second {
		t.Errorf("want between 1 and %d refusals and a delay of 20s, got %d and %v", failed, refused, generous)
	}

	e.configure(e.trafficConfig(generous))
	web.rollingUpdate().wantNoFailure(e)
	shorter := e.suggestedDelay(audit.DelayTooLong)
	if shorter < 5*time.Second || shorter > 10*time.Second {
		t.Errorf("the audit suggests %v, want 5s to 10s", shorter)
	}

	e.configure(e.trafficConfig(shorter))
	web.rollingUpdate().wantNoFailure(e)
	e.show("lastout report " + e.ns + "/web")
	if page := e.sh("curl -s 127.0.0.1:9753/metrics"); !regexp.MustCompile(`lastout_traffic_delay_seconds_count.* 4\n`).MatchString(page) {
		t.Errorf("want four delays in the metrics:\n%s", page)
	}
}
