//go:build e2e

package e2e

import (
	"testing"
	"time"
)

func TestFrozenDaemon(t *testing.T) {
	long(t)
	e := setup(t, gateOn)
	kubelet := e.kubeletPID()
	e.product(freezeDaemon)
	frozen := time.Now()
	e.wantNodeWorks("frozen")
	e.wantOrderResumes("frozen", kubelet)
	e.wantNeverUnreadySince(frozen)
}

func TestBrokenInstall(t *testing.T) {
	long(t)
	for _, fault := range []struct{ name, damage, repair string }{
		{"binary deleted", "mv /usr/bin/lastout /root/lastout.bin; " + killDaemon, "mv /root/lastout.bin /usr/bin/lastout"},
		{"config corrupt", `printf 'mode: [\0' >` + configPath + "; " + killDaemon, restoreConfig},
	} {
		t.Run(fault.name, func(t *testing.T) {
			e := setup(t, gateOn)
			damaged := time.Now()
			e.product(fault.damage)
			e.wantNodeWorks("before")
			e.wantNeverUnreadySince(damaged)
			e.deleteAll()

			e.powerOff("systemctl reboot")
			e.waitOff()
			e.boot()
			e.wantNodeWorks("after")

			kubelet := e.kubeletPID()
			e.product(fault.repair)
			e.wantOrderResumes("after", kubelet)
		})
	}
}

func (e env) kubeletPID() string { return e.sh("systemctl show -P MainPID kubelet") }

// wantNodeWorks checks that the node starts a new pod and is Ready, without asking lastout anything.
func (e env) wantNodeWorks(pod string) {
	e.Helper()
	e.broken = true
	e.start(e.mesh(pod, "drain=4"))
	e.must(e.node.Ready())
}

// wantOrderResumes checks that deletions are ordered again within two minutes, under the same kubelet.
func (e env) wantOrderResumes(pod, kubelet string) {
	e.Helper()
	e.waitStatus("order to resume", func(s status) bool { return s.PodDeletion.Enforced && s.Pods.Total > 0 })
	e.delete(pod)
	e.waitGone(pod)
	e.wantDrained(pod+"/app", pod+"/istio-proxy")
	e.wantSameKubelet(kubelet)
}

func (e env) wantSameKubelet(pid string) {
	e.Helper()
	if now := e.kubeletPID(); now != pid {
		e.Errorf("the kubelet was restarted: pid %s, was %s", now, pid)
	}
}

func (e env) wantNeverUnreadySince(since time.Time) {
	e.Helper()
	if err := e.readinessKeptSince(since); err != nil {
		e.Error(err)
	}
}

func (e env) readinessKeptSince(since time.Time) error {
	e.Helper()
	changed, err := time.Parse(time.RFC3339, e.kubectl("get", "nodes", "-o",
		`jsonpath={.items[0].status.conditions[?(@.type=="Ready")].lastTransitionTime}`))
	e.must(err)
	// The clock of the node can differ from that of this host by a second or two.
	return unless(!changed.After(since.Add(2*time.Second)), "the node's readiness changed at %s, after %s", changed, since)
}
