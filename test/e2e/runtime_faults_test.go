//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"
)

// TestRuntimeOutage takes containerd away for longer than the pods' grace, from just before their stop.
func TestRuntimeOutage(t *testing.T) {
	long(t)
	const signal = "systemctl kill --kill-who=main containerd -s "
	for _, outage := range []struct{ name, begin, end string }{
		{"stopped", "systemctl stop containerd", "systemctl start containerd"},
		{"stalled", signal + "STOP", signal + "CONT"},
	} {
		around := func(event func(env)) func(env) {
			return func(e env) {
				e.start(e.pod("mesh").with("app", "drain=6").istio("drain=1").grace(10), e.pod("plain").with("app", "drain=6").grace(10))
				e.sh(outage.begin + "\nsetsid sh -c 'sleep 15; " + outage.end + "' </dev/null &>/dev/null &")
				event(e)
				e.run("each container has its signal and its time", func(e env) {
					e.wantCount(1, "exit", "mesh/app", "mesh/istio-proxy", "plain/app")
				})
				e.withLastout("no signal is repeated", func(e env) { e.wantCount(1, "term", "mesh/app", "mesh/istio-proxy", "plain/app") })
				e.improves("the sidecar stops last", func(e env) { e.wantOrder("mesh/app", "mesh/istio-proxy") })
			}
		}
		t.Run(outage.name+" at deletion", func(t *testing.T) {
			besideStock(t, gateOn, around(func(e env) {
				e.begin()
				e.delete("mesh", "plain")
				e.waitGone("mesh", "plain")
			}))
		})
		t.Run(outage.name+" at power-off", func(t *testing.T) {
			besideStock(t, gateOn, around(func(e env) {
				e.powerOff("systemctl poweroff")
				e.waitOff()
			}))
		})
	}
}

// TestBackedUpRuntime stops so many pods at once that containerd takes longer than their grace to signal them all.
func TestBackedUpRuntime(t *testing.T) {
	long(t)
	t.Run("deletion", func(t *testing.T) {
		besideStock(t, gateOn, func(e env) {
			pods := e.startCrowd()
			e.begin()
			for _, p := range pods {
				e.delete(p.Name)
			}
			e.waitNoProbes() // the API hears of the exits minutes late
			e.run("each container has its signal", func(e env) { e.wantCount(1, "term", containersOf(pods...)...) })
		})
	})
	t.Run("power-off", func(t *testing.T) {
		besideStock(t, gateOn, func(e env) {
			pods := e.startCrowd()
			e.powerOff("systemctl poweroff")
			e.waitOff()
			e.run("each container has its signal", func(e env) { e.wantCount(1, "term", containersOf(pods...)...) })
		})
	})
}

// startCrowd runs 25 pods whose apps outlast their grace. Every third has a sidecar, and none returns after a boot.
func (e env) startCrowd() []*pod {
	var pods []*pod
	for i := range 25 {
		p := e.pod(fmt.Sprint("short", i)).with("app", "drain=10").grace(3).restart(never)
		if i%3 == 0 {
			p.istio("drain=10")
		}
		pods = append(pods, p)
	}
	e.start(pods...)
	return pods
}

// waitNoProbes waits until none of the test's containers has a process on the node.
func (e env) waitNoProbes() {
	e.Helper()
	e.eventually("the containers to end", func() error {
		left := e.sh("pgrep -cf '^/probe " + e.ns + "/' || true")
		if left != "0" {
			time.Sleep(2 * time.Second) // asking takes the node's time
		}
		return unless(left == "0", "%s still run", left)
	})
}
