//go:build e2e

package e2e

import (
	"testing"
	"time"
)

func TestEssential(t *testing.T) {
	e := setup(t, gateOn)
	e.waitRunning(
		e.deployment(e.mesh("usual", "").initContainer("init")),
		e.deployment(e.mesh("essential", "").initContainer("init").ownNetwork().annotate("lastout/essential", "app")),
	)
	before := e.onlyPod("essential")
	e.cue("crash", "usual/app", "essential/app")

	e.run("an essential app's crash restarts the whole pod", func(e env) {
		e.await("start", "essential/app#2")
		e.wantAtLeast("crash to the sidecar's signal", e.at("essential/istio-proxy#1", "term")-e.at("essential/app#1", "crash"), 0)
		e.wantAtLeast("sidecar's exit to init", e.at("essential/init#2", "start")-e.at("essential/istio-proxy#1", "exit"), 0)
		e.wantAtLeast("init to the app", e.at("essential/app#2", "start")-e.at("essential/init#2", "exit"), 0)
		e.await("start", "essential/istio-proxy#2")
		if after := e.onlyPod("essential"); after.UID != before.UID {
			e.Errorf("%s was replaced by %s, not rebuilt in place", before.Name, after.Name)
		}
	})
	e.run("any other app's crash leaves its sidecar running", func(e env) {
		e.await("start", "usual/app#2")
		e.wantUntouched("usual/istio-proxy")
		e.wantCount(1, "start", "usual/init")
	})
}

func TestSidecarCrashDuringDrain(t *testing.T) {
	long(t)
	e := setup(t, gateOn)
	e.start(e.mesh("regular", "drain=20"), e.pod("native").with("app", "drain=20").native("proxy", ""))
	e.delete("regular", "native")
	e.awaitDrain(2, "regular/app", "native/app")
	e.cue("crash", "regular/istio-proxy", "native/proxy")
	e.waitGone("regular", "native")

	for kind, sidecar := range map[string]string{"regular": "regular/istio-proxy", "native": "native/proxy"} {
		e.run("a "+kind+" sidecar comes back and stops after the app", func(e env) {
			e.wantCount(1, "crash", sidecar)
			e.wantAtLeast("return to the app's exit", e.end(kind+"/app")-e.at(sidecar+"#2", "start"), 0)
			e.wantDrained(kind+"/app", sidecar+"#2")
		})
	}
	e.run("no container is left behind", func(e env) {
		e.waitNoContainers()
		// The kubelet collects dead containers once a minute.
		e.eventually("containerd to forget them", func() error {
			left := e.sh(`ctr -n k8s.io containers list -q 'labels."io.kubernetes.pod.namespace"==` + e.ns +
				`,labels."io.cri-containerd.kind"==container'`)
			if left != "" {
				time.Sleep(2 * time.Second) // asking takes the node's time
			}
			return unless(left == "", "it has %s", left)
		})
	})
}
