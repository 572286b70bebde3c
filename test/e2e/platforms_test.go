//go:build e2e

package e2e

import (
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastout/lastout/test/e2e/internal/judge"
	"github.com/lastout/lastout/test/e2e/internal/vm"
)

// platform is a node that differs from the usual one.
type platform struct {
	name    string
	options vm.Options
	// runtime is containerd's table for the pods' runtime, if that is not runc.
	runtime string
	// opaque says that the host cannot see the pods' processes, so that they have no scores.
	opaque bool
	// upheld has systemd start the kubelet again whenever it stops, as on Flatcar.
	upheld bool
	// confined needs the node that enforces an SELinux policy.
	confined bool
}

// TestPlatforms runs the core scenarios on each platform, in one boot.
func TestPlatforms(t *testing.T) {
	long(t)
	for _, p := range []platform{
		{name: "distribution", options: vm.Options{OldContainerd: true}},
		{
			name: "crun-upheld", upheld: true, options: vm.Options{OldContainerd: true}, // Debian's crun refuses containerd 2's specs
			runtime: "runtime_type = 'io.containerd.runc.v2'\noptions = {SystemdCgroup = true, BinaryName = 'crun'}",
		},
		{name: "gvisor", opaque: true, runtime: "runtime_type = 'io.containerd.runsc.v1'"},
		{name: "cgroup-v1", options: vm.Options{CgroupV1: true}},
		{name: "kubeadm", options: vm.Options{Kubeadm: true}},
		{name: "selinux", confined: true},
	} {
		t.Run(p.name, func(t *testing.T) {
			if p.confined != vm.SELinux() {
				t.Skip("needs another node: see LASTOUT_E2E_SELINUX in install-tools.sh")
			}
			e := setupOn(t, site{options: p.options, gate: !p.confined})
			e.needProduct()
			p.prepare(e)
			p.coreScenarios(e)
		})
	}
}

func (p platform) prepare(e env) {
	if p.confined {
		e.allowBypass()
	}
	if p.upheld {
		const dropIn = "/etc/systemd/system/multi-user.target.d/kubelet.conf"
		e.later("rm " + dropIn + "; systemctl daemon-reload")
		e.write(dropIn, "[Unit]\nUpholds=kubelet.service\n")
		e.sh("systemctl daemon-reload")
	}
	if p.runtime != "" {
		e.must(e.node.Push(vm.Runtimes(), "/root/runtimes.tar"))
		plugin := "io.containerd.cri.v1.runtime"
		if p.options.OldContainerd {
			plugin = "io.containerd.grpc.v1.cri"
		}
		table := "[plugins.'" + plugin + "'.containerd.runtimes." + p.name + "]\n" + p.runtime
		e.sh("tar -C / -xf /root/runtimes.tar; echo " + vm.Quote(table) + " >>/etc/containerd/config.toml; systemctl restart containerd")
		e.must(e.node.API(http.MethodPost, "/apis/node.k8s.io/v1/runtimeclasses", nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: p.name}, Handler: p.name}, nil))
	}
	if p.options.Kubeadm {
		e.run("the gate outlasts kubeadm's rewriting of the kubelet's config", func(e env) {
			e.show("kubeadm upgrade node phase kubelet-config")
			e.restartKubelet()
			e.waitEnforced()
		})
	}
	e.waitEnforced()
}

// allowBypass enables the gate on a node whose policy forbids the bypass, in the way that the manual gives.
func (e env) allowBypass() {
	e.sh(`[ "$(getenforce)" = Enforcing ]`)
	e.run("logind reads the delay", func(e env) {
		e.waitStatus("the whole delay", func(s status) bool { return s.Lock.GrantedSeconds >= s.Lock.NeededSeconds })
	})
	e.run("gate enable refuses a blocked bypass", func(e env) {
		kubelet := e.kubeletPID()
		if out := e.sh("! lastout gate enable 2>&1"); !strings.Contains(out, "cannot prove that the bypass reaches the runtime") {
			e.Errorf("it said:\n%s", out)
		}
		e.wantSame("the kubelet", kubelet, e.kubeletPID())
		e.wantDirect()
	})
	page, err := os.ReadFile("../../docs/gate-setup.md")
	e.must(err)
	recipe := regexp.MustCompile("(?s)## SELinux.*?```sh\n(.*?)```").FindStringSubmatch(string(page))
	e.must(unless(recipe != nil, "the manual has no recipe"))
	e.show(strings.ReplaceAll(recipe[1], "sudo ", ""))
	e.setGate(gateOn)
}

func (p platform) place(pod *pod) *pod {
	if p.runtime != "" {
		pod.Spec.RuntimeClassName = &p.name
	}
	if p.opaque {
		pod.ownNetwork() // a sandbox with its own kernel cannot share the host's
	}
	return pod
}

func (p platform) coreScenarios(e env) {
	e.job(p.place(e.mesh("job", "life=2")), corev1.RestartPolicyNever, 0)
	e.start(p.place(e.mesh("deleted", "drain=3")), p.place(e.mesh("killed", "drain=3 hold").grace(150)), p.place(e.oomPod("scored")), e.hog())
	e.show("systemctl --version | head -n1; containerd --version; stat -fc %T /sys/fs/cgroup; lastout status || true")

	if p.options.CgroupV1 {
		e.run("status says that upgrades cannot work", func(e env) {
			e.waitStatus("the reason", func(s status) bool {
				return !s.SidecarUpgrade.Enforced && strings.Contains(s.SidecarUpgrade.Detail, "scopes")
			})
		})
	}
	e.run("Job", func(e env) {
		e.eventually("its result", func() error { return unless(e.jobResult("job") == judge.Complete, "it is %s", e.jobResult("job")) })
	})
	e.run("deletion, and a kill of the daemon in one", func(e env) {
		e.delete("deleted", "killed")
		e.await("exit", "deleted/istio-proxy")
		e.wantDrained("deleted/app", "deleted/istio-proxy")
		e.sh(killDaemon)
		e.waitEnforced()
		e.cue("release", "killed/app")
		e.waitGone("deleted", "killed")
		e.wantDrained("killed/app", "killed/istio-proxy")
	})
	e.run("OOM", func(e env) {
		if p.opaque {
			e.Skip("scores mean nothing here")
		}
		if victim := e.firstVictim("hog/hog"); victim != "app" {
			e.Errorf("the kernel killed %s first, want app", victim)
		}
	})
	e.run("bypass", func(e env) {
		e.sh("systemctl stop lastout-gate.socket lastout; systemctl start lastout-bypass.socket")
		e.broken = true
		e.start(p.place(e.mesh("last", "drain=8")))
		e.waitEnforced()
	})
	e.run("power-off", func(e env) {
		version, err := strconv.Atoi(e.sh("systemctl --version | awk 'NR == 1 { print $2 }'"))
		e.must(err)
		if version >= 254 {
			e.softReboot()
		}
		e.powerOff("systemctl poweroff")
		if p.options.Kubeadm {
			e.awaitDrain(6, "last/app")
			e.run("the API outlasts the apps", func(e env) { e.must(e.node.API(http.MethodGet, "/readyz", nil, nil)) })
		}
		e.waitOff()
		starts := e.count("last/app", "start")
		if version >= 254 && starts != 2 || version < 254 && starts != 1 {
			e.Errorf("the app started %d times", starts)
		}
		last := "#" + strconv.Itoa(starts)
		e.wantDrained("last/app"+last, "last/istio-proxy"+last)
		e.wantCount(starts, "start", "last/istio-proxy")
		if p.upheld {
			e.wantCount(0, "start", "scored/istio-proxy#2") // it stops at once, and a kubelet would have 8 s to restart it
		}
	})
	// With cgroupfs the drop-ins have no scopes to order, and a policy may confine the generator at boot.
	if p.options.CgroupV1 || p.confined {
		e.run("a boot, and a power-off that skips logind", func(e env) {
			e.boot()
			e.await("start", "last/app", "last/istio-proxy")
			e.waitEnforced()
			e.powerOff("systemctl start poweroff.target")
			e.waitOff()
			e.wantDrained("last/app", "last/istio-proxy")
		})
	}
	if p.options.Kubeadm {
		e.run("the control plane comes back", func(e env) {
			e.boot()
			e.await("start", "last/app", "last/istio-proxy")
			e.waitEnforced()
			if strings.Contains(e.show("lastout report --node"), "kube-apiserver ran out") {
				e.Error("the API server was killed")
			}
		})
	}
}

// softReboot restarts user space, which keeps /run and the boot's id.
func (e env) softReboot() {
	e.powerOff("systemctl soft-reboot")
	e.awaitWithin(2*patience, "start", "last/app#2", "last/istio-proxy#2")
	e.wantDrained("last/app#1", "last/istio-proxy#1")
	e.waitEnforced()
}
