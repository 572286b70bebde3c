//go:build e2e

package e2e

import "testing"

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
