//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestDeletion(t *testing.T) { besideStock(t, gateOn, deletion) }

// deletion ends many independent pods at once, each in its own way.
func deletion(e env) {
	rollout := e.deployment(e.mesh("rollout", "drain=5"))
	pods := []*pod{
		e.mesh("delete", "drain=5"),
		e.mesh("evict", "drain=5"),
		e.mesh("sleep", "drain=4", sleepHook(4)),
		e.mesh("http", "drain=4", httpHook("/hook")),
		e.mesh("exec", "drain=4", execHook("drain=3")),
		e.pod("deferred").with("app", "drain=8").vault("", execHook("")),
		e.mesh("short", "ignore").annotate("lastout/sidecar-grace", "6s"),
		e.mesh("force", "ignore").grace(10),
		e.pod("reserve").with("app", "ignore").istio("drain=3").grace(22).annotate("lastout/sidecar-grace", "10s"),
		e.pod("native").with("app", "ignore").native("proxy", "drain=3").grace(22).annotate("lastout/sidecar-grace", "10s"),
		e.mesh("both", "drain=4").native("native", ""),
		e.pod("plain").with("app", "ignore").grace(15),
		e.pod("image").with("link", "", e.imageNamed("cloud-sql-proxy")).with("orders", "drain=5"),
	}
	for _, p := range pods {
		e.bare(p)
	}
	e.waitRunning(append(pods, rollout)...)

	// The pods with deadlines go first, while the node is quiet enough to keep them.
	e.begin()
	e.delete("both", "reserve", "native", "plain")
	e.deleteWithGrace("short", 12)
	e.deleteWithGrace("force", 0)
	e.waitGone("both", "short", "reserve", "native", "plain")

	e.mark("second-round")
	e.delete("delete", "sleep", "http", "exec", "deferred", "image")
	e.evict("evict")
	// The record is asked and not the API, which hears of exits minutes late once containerd has fallen behind.
	e.await("exit", "deferred/app", "deferred/vault-agent", "image/orders", "image/link")
	for _, name := range []string{"delete", "evict", "sleep", "http", "exec"} {
		e.await("exit", name+"/app", name+"/istio-proxy")
	}
	// Starting a pod beside all those stops would overload an emulated containerd.
	e.patch("deployments/rollout", `{"spec":{"template":{"metadata":{"annotations":{"revision":"2"}}}}}`)
	e.await("exit", "rollout/app#1", "rollout/istio-proxy#1")

	e.improves("delete", func(e env) { e.wantDrained("delete/app", "delete/istio-proxy") })
	e.improves("eviction", func(e env) { e.wantDrained("evict/app", "evict/istio-proxy") })
	e.improves("rollout", func(e env) { e.wantDrained("rollout/app#1", "rollout/istio-proxy#1") })
	e.improves("a sidecar that only its image gives away", func(e env) { e.wantDrained("image/orders", "image/link") })
	e.improves("app with a sleep hook", func(e env) {
		e.wantDrained("sleep/app", "sleep/istio-proxy")
		e.wantAtLeast("request to signal", e.at("sleep/app", "term")-e.at("test", "second-round"), 4)
	})
	for _, kind := range []string{"http", "exec"} {
		e.improves("app with an "+kind+" hook", func(e env) {
			e.wantDrained(kind+"/app", kind+"/istio-proxy")
			e.wantHookFirst(kind + "/app")
		})
	}
	e.improves("vault's hook waits for its turn", func(e env) {
		e.wantDrained("deferred/app", "deferred/vault-agent")
		e.wantHookFirst("deferred/vault-agent")
		e.wantAtLeast("app's exit to hook", e.at("deferred/vault-agent", "hook")-e.end("deferred/app"), 0)
	})
	e.improves("a short grace period is honoured", func(e env) {
		e.wantKilledAt("short/app", 6)
		e.wantOrder("short/app", "short/istio-proxy")
	})
	for _, sidecar := range []struct{ kind, app, name string }{
		{"regular", "reserve/app", "reserve/istio-proxy"},
		{"native", "native/app", "native/proxy"},
	} {
		e.improves("a stubborn app leaves the reserve to a "+sidecar.kind+" sidecar", func(e env) {
			e.wantKilledAt(sidecar.app, 12)
			e.wantOrder(sidecar.app, sidecar.name)
			e.wantCount(1, "exit", sidecar.name)
		})
	}
	e.improves("a pod with both kinds finishes promptly", func(e env) {
		e.wantDrained("both/app", "both/istio-proxy", "both/native")
		// A deadlock between the kinds would last the whole 60 s.
		e.wantAtMost("app's exit to the last", e.end("both/native")-e.end("both/app"), 30)
	})
	e.run("an app without sidecars has the whole grace", func(e env) { e.wantKilledAt("plain/app", 15) })
	e.run("force wedges nothing", func(e env) {
		e.eventually("the forced pod's containers to end", func() error {
			left := e.sh("pgrep -af '^/probe " + e.ns + "/force/' || true")
			return unless(left == "", "still running: %s", left)
		})
		e.wantCount(1, "term", "force/app")
		e.wantCount(1, "start", "rollout/app#2") // the node went on starting pods
	})
}

// imageNamed runs the probe under the image name of another program, as a mirror would spell it.
func (e env) imageNamed(program string) option {
	name := "e2e.test/mirror/" + program + ":2"
	e.sh("ctr -n k8s.io images tag --force " + image + " " + name)
	return func(_ *pod, c *corev1.Container) { c.Image = name }
}

// TestSameCommandInBothHooks deletes its pods as soon as they run, while the postStart call is still recent.
func TestSameCommandInBothHooks(t *testing.T) {
	besideStock(t, gateOn, func(e env) {
		e.start(e.sameHookPods()...)
		e.begin()
		e.delete("app-hooks", "sidecar-hooks")
		e.waitGone("app-hooks", "sidecar-hooks")
		e.run("each hook runs once, in order", wantSameHooksRan)
		e.wantSameHookPodsOrdered()
	})
}

func (e env) sameHookPods() []*pod {
	return []*pod{
		e.mesh("app-hooks", "drain=4", sameHooks("drain=4")),
		e.pod("sidecar-hooks").with("app", "drain=8").vault("", sameHooks("drain=1")),
	}
}

func wantSameHooksRan(e env) {
	e.wantBothHooks("app-hooks/app")
	e.wantBothHooks("sidecar-hooks/vault-agent")
}

func (e env) wantSameHookPodsOrdered() {
	e.improves("the sidecar is held through the app's preStop", func(e env) { e.wantDrained("app-hooks/app", "app-hooks/istio-proxy") })
	e.improves("a sidecar's deferred preStop waits for its turn", func(e env) {
		e.wantDrained("sidecar-hooks/app", "sidecar-hooks/vault-agent")
		hooks := e.record().Of("sidecar-hooks/vault-agent", "hook")
		e.wantAtLeast("app's exit to the last hook", hooks[len(hooks)-1].At-e.end("sidecar-hooks/app"), 0)
	})
}

func TestSidecarRestart(t *testing.T) {
	long(t)
	sidecarRestart(setup(t, gateOn))
}

// sidecarRestart times each restart against a pod without sidecars, which the gate does not hold.
func sidecarRestart(e env) {
	e.start(
		e.pod("sick").with("app", "").istio("", liveness),
		e.pod("sick-plain").with("app", "", liveness),
		e.mesh("upgrade", ""),
		e.pod("upgrade-plain").with("app", ""),
	)
	e.run("failed liveness probe", func(e env) {
		e.cue("sick", "sick/istio-proxy", "sick-plain/app")
		e.await("start", "sick/istio-proxy#2", "sick-plain/app#2")
		delay := func(name string) float64 { return e.at(name, "term") - e.at(name, "unhealthy") }
		e.wantAtMost("extra time from probe to signal", delay("sick/istio-proxy")-delay("sick-plain/app"), 2)
		e.wantUntouched("sick/app")
	})
	e.run("changed image", func(e env) {
		e.patch("pods/upgrade", `{"spec":{"containers":[{"name":"istio-proxy","image":"`+otherImage+`"}]}}`)
		e.patch("pods/upgrade-plain", `{"spec":{"containers":[{"name":"app","image":"`+otherImage+`"}]}}`)
		e.await("start", "upgrade/istio-proxy#2", "upgrade-plain/app#2")
		e.wantAtMost("extra time to signal", e.at("upgrade/istio-proxy", "term")-e.at("upgrade-plain/app", "term"), 2)
		e.wantUntouched("upgrade/app")
	})
}
