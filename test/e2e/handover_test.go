//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const handoverWaits = "stopping once the calls in flight have finished"

// TestHandover starts pods while the daemon comes and goes. A stock node has no daemon, so the most that lastout can
// do is to start them as well.
func TestHandover(t *testing.T) {
	long(t)
	besideStock(t, gateOn, func(e env) {
		e.start(e.pod("probed").with("app", "", execLiveness))
		kubelet, journal := e.kubeletPID(), e.journalFromNow()
		e.begin()

		e.restartsDuringStarts()
		e.withLastout("restarts waited for starts", func(e env) {
			waits := strings.Count(journal("lastout"), handoverWaits)
			e.Logf("%d restarts waited", waits)
			if waits == 0 {
				e.Error("none did, so the test shows nothing")
			}
		})
		e.reloadsAndUpgradeDuringPostStart()
		e.withLastout("the bypass never starts", func(e env) {
			if lines := journal("lastout-bypass.*"); lines != "" {
				e.Error(lines)
			}
		})
		e.recoveryDuringPostStart()

		e.waitRunning(e.story.pods...)
		e.run("no container restarts or fails", func(e env) {
			e.wantUntouched(containersOf(e.story.pods...)...)
			for _, p := range e.story.pods[1:] {
				e.wantCount(1, "hook", p.Name+"/app")
				e.wantCount(1, "hookdone", p.Name+"/app")
			}
			e.wantSame("the kubelet", kubelet, e.kubeletPID())
		})
	})
}

// restartsDuringStarts restarts the daemon five times for each of four pods, with nothing to reset systemd's start limit.
// Every other pod is in its hook by then, and the rest are wherever their start has got to.
func (e env) restartsDuringStarts() {
	for i := range 4 {
		p := e.pod(fmt.Sprint("slow-", i)).with("app", "", postStart("drain=6"))
		if i < 2 {
			p.Spec.RestartPolicy = never
		}
		e.bare(p)
		if e.stock {
			continue
		}
		if i%2 == 0 {
			e.await("hook", p.Name+"/app")
		}
		for range 5 {
			began := time.Now()
			var down, up float64 // in microseconds
			_, err := fmt.Sscan(e.sh(`systemctl restart lastout
				for edge in Inactive Active; do systemctl show -P ${edge}EnterTimestampMonotonic lastout; done`), &down, &up)
			e.must(err)
			e.Logf("a restart took %.1f s, %.1f s of them without a daemon", time.Since(began).Seconds(), (up-down)/1e6)
		}
	}
	e.waitRunning(e.story.pods...)
	e.withLastout("twenty restarts fail no call", env.wantNoWarnings)
}

// duringPostStart starts a pod that a lost call would fail for good, and keeps it in its hook while lastout, if it is
// installed, is disturbed.
func (e env) duringPostStart(name string, disturb func()) {
	p := e.pod(name).with("app", "", postStart("hold"))
	p.Spec.RestartPolicy = never
	e.bare(p)
	e.await("hook", name+"/app")
	if !e.stock {
		disturb()
	}
	e.cue("release", name+"/app")
	e.await("hookdone", name+"/app")
}

func (e env) reloadsAndUpgradeDuringPostStart() {
	upgraded := make(chan error, 1)
	e.duringPostStart("upgraded", func() {
		e.sh("for _ in {1..20}; do systemctl reload lastout; done")
		journal := e.journalFromNow()
		go func() {
			_, err := e.node.Run("dpkg -i " + debPath)
			upgraded <- err
		}()
		e.awaitLine(journal, "lastout", handoverWaits)
		// A reload of systemd's units drops a stop timeout that was only extended, which shows once the handover is old.
		e.sh("sleep 16; systemctl daemon-reload")
	})
	e.withLastout("reloads and an upgrade fail no call", func(e env) {
		e.must(<-upgraded)
		e.waitEnforced()
		e.wantNoWarnings()
	})
}

func (e env) recoveryDuringPostStart() {
	const bypassed = "systemctl is-active lastout-bypass.socket || true"
	if !e.stock {
		e.sh("mv /usr/bin/lastout /root/lastout.bin; " + killDaemon)
		e.eventually("the bypass", func() error { return unless(e.sh(bypassed) == "active", "it has not started") })
	}
	e.duringPostStart("recovered", func() {
		journal := e.journalFromNow()
		e.sh("mv /root/lastout.bin /usr/bin/lastout; systemctl start lastout-recover.service") // sooner than its timer
		e.run("the bypass stays for a starting pod", func(e env) {
			e.awaitLine(journal, "lastout-recover", "starting or stopping: "+e.ns+"/recovered")
			if state := e.sh(bypassed); state != "active" {
				e.Errorf("the bypass is %s", state)
			}
		})
	})
	e.withLastout("the gate returns afterwards", env.waitEnforced)
}

// wantNoWarnings checks the namespace's events, where the kubelet reports even a failed call that it then repeats.
func (e env) wantNoWarnings() {
	e.Helper()
	var events corev1.EventList
	e.must(e.get("events?fieldSelector=type%3DWarning", &events))
	for _, event := range events.Items {
		e.Errorf("%s: %s: %s", event.InvolvedObject.Name, event.Reason, event.Message)
	}
}

func postStart(probe string) option {
	return func(p *pod, c *corev1.Container) {
		execHook(probe)(p, c)
		c.Lifecycle = &corev1.Lifecycle{PostStart: c.Lifecycle.PreStop}
	}
}

// execLiveness keeps calls crossing the gate.
func execLiveness(_ *pod, c *corev1.Container) {
	c.LivenessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"/bin/true"}}},
		PeriodSeconds: 4, TimeoutSeconds: 30, FailureThreshold: 1,
	}
}
