//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

// TestUpgradeFromRelease has the new binary finish terminations that the released one began and stored.
func TestUpgradeFromRelease(t *testing.T) {
	if onlyStock {
		t.Skip("has no meaning without lastout")
	}
	e := setupOn(t, site{gate: gateOn, deb: built(t, "bin/release/lastout_*_amd64.deb")})
	deb := debUnderTest(t)
	e.must(e.node.Push(deb, debPath))
	deletionSurvives(e, "dpkg -i "+debPath)
	shared.installed = deb
	e.run("the daemon is the new binary", func(e env) {
		e.sh("dpkg-deb --fsys-tarfile " + debPath + " | tar -xO ./usr/bin/lastout | cmp - /proc/$(systemctl show -P MainPID lastout)/exe")
	})
}

// newKeys is a drop-in that the last release refuses.
const newKeys = `node: {hooks: all, grace: 100s}
sidecars: {catalogue: [{name: mine, image: example.test/mine, namespaces: [shop], labels: [a=b], class: mesh}]}
`

// TestUpgradeAndRollBack goes from the last release to this version and back, with the gate on and nobody to answer a prompt.
func TestUpgradeAndRollBack(t *testing.T) {
	e := setupForPackages(t)
	e.run("deb", func(e env) { e.wantUpgradeAndRollBack("deb", debCommands) })
	e.run("rpm", func(e env) { e.wantUpgradeAndRollBack("rpm", rpmCommands) })
}

// wantUpgradeAndRollBack begins and ends on a stock node. The pods' names begin with prefix.
func (e env) wantUpgradeAndRollBack(prefix string, p packageCommands) {
	const dropIn = "/etc/lastout/config.d/50-site.yaml"
	e.sh(p.installRelease)
	e.setGate(gateOn)
	e.waitEnforced()
	kubelet, release := e.kubeletPID(), e.status().Version
	up, down := e.mesh(prefix+"-up", "hold").grace(300), e.mesh(prefix+"-down", "hold").grace(300)
	e.start(up, down)
	change := func(e env, command, mode string) {
		e.Helper()
		e.sh(command + " </dev/null")
		e.waitStatus("the other version, in the mode "+mode, func(s status) bool {
			return (s.Version == release) == (command == p.downgrade) && s.Mode == mode && s.PodDeletion.Enforced == (mode == "enforce")
		})
	}
	inMidDrain := func(e env, pod, command string) {
		e.delete(pod)
		e.awaitDrain(2, pod+"/app")
		change(e, command, "enforce")
		e.cue("release", pod+"/app")
		e.waitGone(pod)
		e.wantDrained(pod+"/app", pod+"/istio-proxy")
		if report := e.sh("lastout report -o json " + e.ns + "/" + pod); !strings.Contains(report, "the daemon restarted") {
			e.Errorf("the termination was not resumed:\n%s", report)
		}
	}
	e.run("an upgrade finishes the drain", func(e env) { inMidDrain(e, up.Name, p.install) })
	e.run("a downgrade finishes the drain, also with keys that it refuses", func(e env) {
		e.write(dropIn, newKeys)
		e.sh("lastout config check; systemctl reload lastout")
		e.waitStatus("the reload", func(s status) bool { return s.Lock.NeededSeconds == 100 })
		inMidDrain(e, down.Name, p.downgrade)
		if s := e.status(); !s.has("config-invalid", "node.hooks") || s.Lock.NeededSeconds != 100 {
			e.Errorf("the status is %+v", s)
		}
	})
	e.run("a downgrade observes, even if that was not yet reloaded", func(e env) {
		change(e, p.install, "enforce")
		e.write(dropIn, newKeys+"mode: observe\n")
		change(e, p.downgrade, "observe")
	})
	e.run("an upgrade goes on observing", func(e env) { change(e, p.install, "observe") })
	e.wantSameKubelet(kubelet)
	e.waitCondition("ObserveMode")
	e.sh(p.remove + "; rm -rf /etc/lastout /var/lib/lastout")
	shared.gate = gateOff
	e.eventually("the condition to go, since the daemon last observed", func() error {
		left := e.nodeCondition("LastoutEnforcing")
		return unless(left.Type == "", "it is %+v", left)
	})
	e.endLeftoverBypass()
	e.wantNothingLeft()
}
