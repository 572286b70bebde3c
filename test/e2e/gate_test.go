//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lastout/lastout/test/e2e/internal/vm"
)

func TestGatePassesCallsThrough(t *testing.T) { gatePassesCallsThrough(setup(t, gateOn)) }

func gatePassesCallsThrough(e env) {
	p := e.bare(e.mesh("mesh", "", execReadiness))
	e.await("start", "mesh/app")
	e.run("exec probe", func(e env) { e.waitRunning(p) })
	e.run("exec", func(e env) {
		if got := e.kubectl("exec", "mesh", "-c", "app", "--", "/bin/echo", "hello"); got != "hello" {
			e.Errorf("exec printed %q, want hello", got)
		}
		_, err := e.node.Kubectl("-n", e.ns, "exec", "mesh", "-c", "app", "--", "/bin/sh", "-c", "exit 7")
		if err == nil || !strings.Contains(err.Error(), "exit status 7") {
			e.Errorf("exec of exit 7 gave %v", err)
		}
	})
	e.run("logs", func(e env) {
		if got, want := e.kubectl("logs", "mesh", "-c", "app"), e.ns+"/mesh/app started"; got != want {
			e.Errorf("logs printed %q, want %q", got, want)
		}
	})
	e.run("stats", func(e env) {
		e.eventually("the containers' memory in the kubelet's summary", func() error {
			var summary struct {
				Pods []struct {
					PodRef     struct{ Namespace string }
					Containers []struct {
						Memory struct{ WorkingSetBytes json.Number }
					}
				}
			}
			e.must(e.node.API(http.MethodGet, "/api/v1/nodes/"+vm.NodeName+"/proxy/stats/summary", nil, &summary))
			measured := 0
			for _, p := range summary.Pods {
				for _, c := range p.Containers {
					if used := c.Memory.WorkingSetBytes; p.PodRef.Namespace == e.ns && used != "" && used != "0" {
						measured++
					}
				}
			}
			return unless(measured == 2, "%d of 2 have it", measured)
		})
	})
}

// kubeletFiles prints every file that could tell the kubelet its endpoint.
const kubeletFiles = `systemctl cat kubelet; shopt -s nullglob
	tail -v -n +1 /var/lib/kubelet/*.{yaml,env} /etc/default/kubele[t]`

func TestGateEnableDisable(t *testing.T) {
	long(t)
	e := setup(t, gateOff)
	e.needProduct()
	p := e.mesh("mesh", "")
	e.start(p)
	// The administrator's edits: one to see what they alone do to the files, then again while the gate is on.
	const edit = `echo 'maxPods: 99' >>/var/lib/kubelet/config.yaml; echo 'SITE=test' >>/etc/default/kubelet`
	const unedit = `sed -i /^maxPods/d /var/lib/kubelet/config.yaml; rm -f /etc/default/kubelet`
	e.later(unedit)
	want := e.sh(edit + "\n" + kubeletFiles + "\n" + unedit)

	e.run("dry run changes nothing", func(e env) {
		before := e.sh(kubeletFiles)
		e.sh("lastout gate enable --dry-run")
		if diff := cmp.Diff(before, e.sh(kubeletFiles)); diff != "" {
			e.Errorf("the kubelet's files (-before +after):\n%s", diff)
		}
	})
	e.run("enable restarts no container", func(e env) {
		e.setGate(gateOn)
		e.waitEnforced()
		e.wantUntouched(containersOf(p)...)
	})
	e.run("enable again changes nothing", func(e env) {
		before := e.kubeletPID()
		e.setGate(gateOn)
		if after := e.kubeletPID(); after != before {
			e.Errorf("the kubelet was restarted: pid %s, was %s", after, before)
		}
	})
	e.run("disable undoes only its own change", func(e env) {
		e.sh(edit)
		e.setGate(gateOff)
		if diff := cmp.Diff(want, e.sh(kubeletFiles)); diff != "" {
			e.Errorf("the kubelet's files (-want +got):\n%s", diff)
		}
	})
	e.run("disable restarts no container", func(e env) {
		e.waitEnforced()
		e.start(e.pod("later").with("app", "")) // the new kubelet has gone through its pods by then
		e.wantUntouched(containersOf(p)...)
	})
}
