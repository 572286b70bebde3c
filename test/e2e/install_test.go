//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

// testCLI is the tests' own copy of the binary, for asking a daemon that no package installed.
const testCLI = "/usr/local/sbin/lastout"

func TestInstallDeb(t *testing.T) {
	long(t)
	e := setup(t, gateOff)
	e.needProduct()
	e.wantProtected("mesh")
	e.run("purge leaves a stock node", func(e env) {
		e.setGate(gateOn)
		e.purge()
		e.wantStock("after")
	})
}

func TestInstallRPM(t *testing.T) {
	e := setupWithoutPackage(t)
	e.must(e.node.Push(built(t, "dist/lastout-*.x86_64.rpm"), "/root/lastout.rpm"))
	// The node is Debian, so rpm does not know that systemd is there.
	e.sh("rm " + testCLI + "; rpm --install --nodeps /root/lastout.rpm")
	e.waitEnforced()
	e.wantProtected("mesh")
	e.run("erasing leaves a stock node, but for the state", func(e env) {
		e.setGate(gateOn)
		e.sh("rpm --erase lastout; rm -r /var/lib/lastout")
		shared.gate = gateOff
		e.wantStock("after")
	})
}

// setupWithoutPackage is setup for tests that install lastout in another way.
func setupWithoutPackage(t *testing.T) env {
	long(t)
	e := setup(t, gateOff)
	e.needProduct()
	e.sh("cp /usr/bin/lastout /root/lastout.cli")
	e.purge()
	e.later("rm -f " + testCLI)
	e.sh("mv /root/lastout.cli " + testCLI)
	return e
}

// wantProtected checks a new pod's scores and its order in a power-off, and boots again.
func (e env) wantProtected(name string) {
	e.start(e.pod(name).with("app", "drain=4", memory("512Mi")).istio("", memory("8Mi"), nonRoot))
	e.run("scores are rewritten", func(e env) { e.wantScores(name+"/istio-proxy", e.record().Of(name+"/app", "start")[0].Score) })
	e.powerOff("systemctl poweroff")
	e.waitOff()
	e.run("a power-off is ordered", func(e env) { e.wantDrained(name+"/app", name+"/istio-proxy") })
	e.deleteAll()
	e.boot()
	e.waitEnforced()
	e.run("its report outlives the boot", func(e env) {
		if report := e.sh("lastout report --node -o json"); !strings.Contains(report, e.ns) {
			e.Errorf("the report lacks the pod:\n%s", report)
		}
	})
}

// leftovers lists our files. It leaves out what systemd, the kubelet and the runtime name after us.
const leftovers = `find /etc /opt /run /usr/bin /usr/lib/systemd /var/lib -xdev \
	\( -path /run/containerd -o -path /run/systemd/propagate -o -path /var/lib/containerd -o -path /var/lib/kubelet \) -prune \
	-o \( -name '*lastout*' -o -name '*-.scope.d' \) -print -prune
	systemctl list-units --all --plain --no-legend 'lastout*'; systemd-inhibit --list | grep lastout || true`

// wantDirect checks that the kubelet runs without the gate's flag.
func (e env) wantDirect() {
	e.Helper()
	if command := e.sh("ps -ww -o args= -p " + e.kubeletPID()); strings.Contains(command, "lastout") {
		e.Errorf("the kubelet runs as: %s", command)
	}
}

// wantStock checks that the node works without lastout, and has nothing left of it.
func (e env) wantStock(pod string) {
	e.Helper()
	e.wantNodeWorks(pod)
	e.wantDirect()
	if left := e.sh(leftovers); left != "" {
		e.Errorf("left on the node:\n%s", left)
	}
}
