//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastout/lastout/internal/apipod"
	"github.com/lastout/lastout/test/e2e/internal/vm"
)

// inHouse has the workloads whose sidecars no catalogue knows, each with its sidecar. Its app has its own name.
var inHouse = map[string]string{"checkout": "portcullis", "indexer": "magpie", "thumbnailer": "larder"}

// lastWrites is how often the stand-in's writer writes after SIGTERM.
const lastWrites = 5

// TestFromTrialToFix goes the way that the README does: a trial, an audit, and each of two fixes.
func TestFromTrialToFix(t *testing.T) {
	e := setupForChart(t)
	kubelet := e.kubeletPID()
	e.helmUpgrade("config.mode=observe")
	e.createInHouse()
	greedy := e.pod("greedy").with("app", "", memory("512Mi")).with("fluent-bit", "", func(_ *pod, c *corev1.Container) {
		c.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("24Mi")}
	})
	e.waitCondition("ObserveMode")
	e.start(greedy)
	e.cue("grow", "greedy/fluent-bit")

	lost := e.stopInHouse()
	for name := range inHouse {
		if lost[name] != lastWrites {
			t.Errorf("with no order, %s lost %d of its %d last writes", name, lost[name], lastWrites)
		}
	}
	e.eventually("the events", func() error {
		events := e.kubectl("get", "events", "--field-selector=source=lastout", "-o", "custom-columns=REASON:.reason,MESSAGE:.message")
		return unless(strings.Count(events, "BadTermination") >= 2 && strings.Contains(events, "SidecarKilledAtLimit"), "there are:\n%s", events)
	})
	t.Log(e.sh("lastout report --summary; lastout report"))
	e.run("the reports count what was refused, and no probe", func(e env) {
		for name, want := range map[string]int{"checkout": lastWrites, "thumbnailer": lastWrites, "indexer": 0, "healthy": 0} {
			e.wantRefused(name, want)
		}
	})

	e.scaleInHouse(1)
	t.Log(e.audit(""))
	e.run("the audit names each sidecar with its evidence", func(e env) {
		type finding struct{ Name, Code, Container, Evidence string }
		var findings []finding
		e.decode(e.audit("-o json"), &findings)
		for _, want := range []finding{
			{"checkout", "likely-sidecar", "portcullis", "15001"}, {"checkout", "connections-refused", "portcullis", "refused"},
			{"thumbnailer", "likely-sidecar", "larder", "6379"}, {"thumbnailer", "connections-refused", "larder", "refused"},
			{"indexer", "likely-sidecar", "magpie", "logs"}, {"greedy", "sidecar-oom", "fluent-bit", "24"},
		} {
			if !slices.ContainsFunc(findings, func(f finding) bool {
				return f.Name == want.Name && f.Code == want.Code && f.Container == want.Container && strings.Contains(f.Evidence, want.Evidence)
			}) {
				e.Errorf("%+v is not among %+v", want, findings)
			}
		}
		if slices.ContainsFunc(findings, func(f finding) bool { return f.Name == "healthy" }) {
			e.Errorf("the healthy workload has a finding: %+v", findings)
		}
	})
	e.run("the trial has changed nothing", func(e env) {
		e.wantOrders(false)
		if locks := e.sh("systemd-inhibit --list; ls /run/systemd/logind.conf.d /opt 2>/dev/null || true"); strings.Contains(locks, "lastout") {
			e.Errorf("a lock or a file: %s", locks)
		}
		if page := e.sh("curl -fsS http://127.0.0.1:9754/metrics"); !strings.Contains(page, "\nlastout_oom_score_rewrites_total 0\n") {
			e.Errorf("a score was lowered:\n%s", page)
		}
	})
	e.delete("greedy")
	dropIn, native := e.audit("--fix config"), e.audit("--fix native")
	t.Log(dropIn, native)
	e.helmUninstall()
	e.run("and it leaves nothing", func(e env) {
		e.sh("rm " + testCLI)
		e.wantNothingLeft()
		e.wantSame("the kubelet", kubelet, e.kubeletPID())
		if node := e.kubectl("get", "node", vm.NodeName, "-o", "jsonpath={.metadata.labels} {.metadata.annotations} {.spec} {.status.conditions}"); strings.Contains(strings.ToLower(node), "lastout") {
			e.Errorf("the Node has %s", node)
		}
	})

	e.install(debUnderTest(t))
	e.write("/etc/lastout/config.d/audit.yaml", dropIn)
	e.sh("systemctl reload lastout")
	e.setGate(gateOn)
	e.waitEnforced()
	e.run("with the drop-in, each pod shows its order while the daemon runs", func(e env) {
		e.wantOrders(true)
		e.sh("systemctl stop lastout")
		e.wantOrders(false)
		e.sh("systemctl start lastout")
		e.waitEnforced()
		e.wantOrders(true)
	})
	e.run("and the same deletions lose nothing", func(e env) {
		e.wantNothingLost(e.stopInHouse())
		for name := range inHouse {
			e.wantRefused(name, 0)
		}
		e.wantRefused("healthy", 0)
	})

	e.sh("rm /etc/lastout/config.d/audit.yaml")
	e.purge()
	e.run("as native sidecars they lose nothing on a stock node", func(e env) {
		_, err := e.node.AsAdmin("printf %s " + vm.Quote(native) + ` | sed -n 's/^# kubectl /kubectl /p' | sh -e`)
		e.must(err)
		e.scaleInHouse(1)
		for name, sidecar := range inHouse {
			if inits := e.onlyPod(name).Spec.InitContainers; len(inits) != 1 || inits[0].Name != sidecar {
				e.Errorf("%s has the init containers %+v", name, inits)
			}
		}
		e.wantNothingLost(e.stopInHouse())
	})
}

// createInHouse creates those Deployments and a healthy one, whose probes meet a closed port for as long as it drains.
func (e env) createInHouse() {
	e.Helper()
	e.pushProgram("standin")
	rename := func(image, name string) string {
		e.sh("ctr -n k8s.io images tag --force " + image + " acme.test/" + name + ":1")
		return "acme.test/" + name + ":1"
	}
	add := func(p *pod, name, role, target string, options ...option) *pod {
		return p.running(name, rename(image, name), []string{role, e.ns + "/" + p.Name + "/" + name, target}, append(options, runsCommand(standIn))...)
	}
	workload := func(name, target string, period int32, options ...option) *pod {
		probed := func(_ *pod, c *corev1.Container) {
			get := corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8000)}}
			c.ReadinessProbe = &corev1.Probe{ProbeHandler: get, PeriodSeconds: period, TimeoutSeconds: 20}
			c.LivenessProbe = &corev1.Probe{ProbeHandler: get, PeriodSeconds: period, TimeoutSeconds: 20, InitialDelaySeconds: 20, FailureThreshold: 20}
		}
		return add(e.unjudgedPod(name).ownNetwork().grace(30), name, "writer", target, append(options, probed, listensOn(8000))...)
	}
	readsLogs := func(_ *pod, c *corev1.Container) {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "logs", MountPath: "/logs", ReadOnly: true})
	}
	logs := corev1.Volume{Name: "logs", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}

	e.deployment(add(workload("checkout", "127.0.0.1:15001", 5), "portcullis", "sink", "15001", listensOn(15001)))
	e.deployment(add(workload("indexer", "/logs/app", 5, mount(logs, "/logs")), "magpie", "reader", "/logs/app", readsLogs))
	// Its spec has no port, so only what is seen can tell that it is called.
	e.deployment(workload("thumbnailer", "127.0.0.1:6379", 5).running("larder", rename(e.programImage("redis"), "larder"), []string{"--save", ""}))
	e.deployment(workload("healthy", "/dev/null", 1))
}

var inHouseAndHealthy = []string{"checkout", "indexer", "thumbnailer", "healthy"}

// scaleInHouse waits until each workload has so many pods, of which the apps have reached their sidecars.
func (e env) scaleInHouse(replicas int) {
	e.Helper()
	for _, name := range inHouseAndHealthy {
		e.patch("deployments/"+name, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
	}
	for _, name := range inHouseAndHealthy {
		e.within(2*patience, name+" to be scaled", func() error {
			pods, app := e.pods(name), name+"/"+name
			ok := len(pods) == replicas && (replicas == 0 || ready(pods[0]) && e.count(app, "start") > e.count(app, "term"))
			return unless(ok, "it has %d pods", len(pods))
		})
	}
}

// stopInHouse deletes the pods, and returns how many of each app's last writes did not reach its sidecar.
func (e env) stopInHouse() map[string]int {
	e.Helper()
	e.scaleInHouse(1)
	arrived := func(name string) int {
		if name == "indexer" {
			return e.count("indexer/magpie", "shipped")
		}
		return e.count(name+"/"+name, "wrote")
	}
	lost := map[string]int{}
	for name := range inHouse {
		lost[name] = arrived(name) + lastWrites
	}
	e.scaleInHouse(0)
	for name := range inHouse {
		lost[name] -= arrived(name)
	}
	e.Log("lost writes:", lost)
	return lost
}

func (e env) wantNothingLost(lost map[string]int) {
	e.Helper()
	for name, count := range lost {
		if count != 0 {
			e.Errorf("%s lost %d writes", name, count)
		}
	}
}

// wantRefused checks a workload's only report. Its count is a lower bound, so it may be less than the real one, but not 0.
func (e env) wantRefused(workload string, inside int) {
	e.Helper()
	if c := e.onlyReport(e.ns + "/" + workload).Connections; c == nil || c.RefusedInside > inside || c.RefusedInside < min(inside, 1) || c.RefusedOutside != 0 || c.LastSeconds != nil {
		e.Errorf("%s has %+v, want up to %d refused inside and nothing from outside", workload, c, inside)
	}
}

// wantOrders waits until each pod with a sidecar shows its order, or until none does.
func (e env) wantOrders(shown bool) {
	e.Helper()
	e.eventually("the pods' conditions", func() error {
		for _, p := range e.pods("") {
			name, want := p.Labels["app"], ""
			if sidecar, has := inHouse[name]; has && shown {
				want = name + " > " + sidecar
			}
			if got := apipod.Order(&p); got != want {
				return fmt.Errorf("%s shows %q, want %q", p.Name, got, want)
			}
		}
		return nil
	})
}

// audit runs lastout audit for the test's namespace, on this host.
func (e env) audit(flags string) string {
	e.Helper()
	binary, err := filepath.Abs(built(e, "bin/linux-amd64/lastout"))
	e.must(err)
	const foundSomething = "3"
	out, err := e.node.AsAdmin(vm.Quote(binary) + " audit -n " + e.ns + " " + flags + " || [ $? = " + foundSomething + " ]")
	e.must(err)
	return out
}
