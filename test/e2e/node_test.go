//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/lastout/lastout/test/e2e/internal/vm"
)

// systemd takes both for network mounts. The device of the second never appears.
const (
	presentMount = "tmpfs /mnt/present tmpfs _netdev 0 0"
	missingMount = "/dev/disk/by-label/missing /mnt/missing ext4 _netdev,x-systemd.device-timeout=1h 0 0"
)

// TestBootWithThingsMissing boots without a network mount and without the cordon's file. A stock node minds neither.
func TestBootWithThingsMissing(t *testing.T) {
	long(t)
	besideStock(t, gateOn, func(e env) {
		e.configure("node: {evict: true}\n")
		e.later(`rm /etc/tmpfiles.d/e2e.conf; sed -i '\| /mnt/|d' /etc/fstab
			systemctl stop mnt-missing.mount mnt-present.mount; systemctl daemon-reload; systemctl start remote-fs.target`)
		e.write("/etc/tmpfiles.d/e2e.conf", "r /var/lib/lastout/cordon.json\n")
		e.sh("echo '" + presentMount + "' >>/etc/fstab; systemctl daemon-reload; systemctl start mnt-present.mount remote-fs.target")
		e.start(e.mesh("mesh", "drain=4"))
		e.sh("echo '" + missingMount + "' >>/etc/fstab")
		e.powerOff("systemctl poweroff")
		e.waitOff()
		e.withLastout("the node goes down cordoned", func(e env) {
			if cordoned, marked := e.cordon(); !cordoned || !marked {
				e.Errorf("cordoned: %t, marked: %t", cordoned, marked)
			}
		})

		e.boot()
		e.run("the node is Ready while the mount is still awaited", func(e env) {
			if jobs := e.sh("systemctl list-jobs --no-legend"); !strings.Contains(jobs, "remote-fs.target") {
				e.Errorf("systemd's jobs:\n%s", jobs)
			}
			e.Logf("the kubelet started %s µs after boot", e.sh("systemctl show -P ExecMainStartTimestampMonotonic kubelet"))
		})
		e.run("the node is not cordoned", func(e env) {
			if cordoned, marked := e.cordon(); cordoned || marked {
				e.Errorf("cordoned: %t, marked: %t", cordoned, marked)
			}
		})
		e.run("there is no ordering cycle", func(e env) {
			if lines := e.sh("journalctl -q -o cat _PID=1 | grep -i 'ordering cycle' || true"); lines != "" {
				e.Error(lines)
			}
		})
		e.withLastout("a network mount outlasted the daemon", func(e env) {
			lines := e.sh(`journalctl -q -o cat -b -1 _PID=1 | grep -E '^(Stopped lastout\.service|Unmounting mnt-present)' | tail -n 2`)
			if !regexp.MustCompile(`^Stopped .*\nUnmounting `).MatchString(lines) {
				e.Errorf("the last boot ended with:\n%s", lines)
			}
		})
		e.withLastout("a restart does not wait for the mount, and leaves an administrator's cordon", func(e env) {
			e.kubectl("cordon", vm.NodeName)
			defer e.kubectl("uncordon", vm.NodeName)
			e.sh("timeout 150 systemctl restart lastout; systemctl is-active lastout-anchor.target")
			e.waitEnforced()
			if cordoned, _ := e.cordon(); !cordoned {
				e.Error("the cordon was lifted")
			}
		})
		e.must(e.node.WaitReady())
	})
}

func (e env) cordon() (cordoned, marked bool) {
	e.Helper()
	var node corev1.Node
	e.must(e.node.API(http.MethodGet, "/api/v1/nodes/"+vm.NodeName, nil, &node))
	_, marked = node.Annotations["lastout/cordoned"]
	return node.Spec.Unschedulable, marked
}

// TestGateEnableSparesPod has a pod that a restarted kubelet rejects, on a stock node too.
func TestGateEnableSparesPod(t *testing.T) {
	long(t)
	besideStock(t, gateOff, func(e env) {
		// The pod shuns a label that the node gains. One that it needed might reach the kubelet later than the pod.
		const label = "e2e.test/retired"
		shuns := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: label, Operator: corev1.NodeSelectorOpDoesNotExist}}}
		// The kubelet either stops a rejected pod or kills what is in its cgroup, depending on whether it has mounted
		// its volumes again. Behind a shell the app has no signal either way, so that race cannot decide the comparison.
		p := e.pod("trainer").with("app", "", script("PROBE; exit")).restart(never).grace(3)
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{shuns}},
		}}
		e.start(p)
		e.kubectl("label", "node", vm.NodeName, label+"=true")
		defer e.kubectl("label", "node", vm.NodeName, label+"-")
		e.begin()

		e.withLastout("gate enable names the pod and stops", func(e env) {
			kubelet := e.kubeletPID()
			for _, command := range []string{"lastout gate enable --dry-run", "lastout gate enable"} {
				out := e.sh(command + ` 2>&1 || echo "exit $?"`)
				if !strings.Contains(out, e.ns+"/trainer") || !strings.HasSuffix(out, "exit 1") {
					e.Errorf("%s printed:\n%s", command, out)
				}
			}
			e.wantSame("the kubelet", kubelet, e.kubeletPID())
			e.wantUntouched("trainer/app")
		})
		e.run("a restart of the kubelet, by hand or by --force, does fail the pod", func(e env) {
			if e.stock {
				e.restartKubelet()
			} else {
				e.sh("lastout gate enable --force")
				shared.gate = gateOn
			}
			e.eventually("the pod to fail", func() error {
				status := e.onlyPod("trainer").Status
				return unless(status.Phase == corev1.PodFailed && status.Reason == "NodeAffinity", "it is %s (%s)", status.Phase, status.Reason)
			})
			e.waitNoProbes()
		})
	})
}

// TestLeakingSidecar has a sidecar that is past its protection and still smaller than its app, so that at the app's
// score the app would be killed. A stock node kills the sidecar, and lastout must do no worse.
func TestLeakingSidecar(t *testing.T) {
	long(t)
	besideStock(t, gateOn, func(e env) {
		e.start(e.hog(),
			e.pod("db").with("app", "mem=330", memory("512Mi")).istio("1:mem=280", memory("8Mi")),
			e.pod("twin").with("app", "", memory("8Mi"))) // shows the kubelet's score for the sidecar's request
		score := func(name string) int { return e.record().Of(name, "start")[0].Score }
		e.improves("the sidecar started out protected", func(e env) {
			if got, want := score("db/istio-proxy"), score("db/app"); got != want {
				e.Errorf("its score was %d, the app's %d", got, want)
			}
		})
		e.run("grown, it has the kubelet's score", func(e env) { e.wantScores("db/istio-proxy", score("twin/app")) })
		e.begin()
		e.run("it is the one killed", func(e env) {
			if victim := e.firstVictim("hog/hog"); victim != "istio-proxy" {
				e.Fatalf("the kernel killed %s first", victim)
			}
			e.await("grown", "hog/hog")
			e.wantUntouched("db/app")
		})
	})
}

func TestStaticPodWithOwnUID(t *testing.T) {
	long(t)
	besideStock(t, gateOn, func(e env) {
		const path = "/etc/kubernetes/manifests/own-uid.yaml"
		p := e.mesh("static", "drain=4").native("shipper", "")
		p.UID = "6c617374-6f75-4400-8000-000000000001"
		manifest, err := json.Marshal(p.Pod)
		e.must(err)
		e.later("rm -f " + path)
		e.write(path, string(manifest))
		e.waitRunning(p)
		// Only the mirror pod's spec says which containers are native sidecars.
		e.withLastout("plan knows its spec", func(e env) {
			e.eventually("the native sidecar", func() error {
				plan := e.sh("lastout plan " + e.ns + "/static-" + vm.NodeName)
				return unless(regexp.MustCompile(`shipper.*native`).MatchString(plan), "the plan is:\n%s", plan)
			})
		})
		e.begin()
		e.sh("rm " + path)
		e.await("exit", containersOf(p)...)
		e.improves("it stops in order", func(e env) { e.wantDrained("static/app", "static/istio-proxy", "static/shipper") })
	})
}
