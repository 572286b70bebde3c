//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// crashesWhenNew makes every instance but the first exit 1.
const crashesWhenNew = "life=1 code=1 1:life=1e8 1:code=0"

func TestSidecarUpgrade(t *testing.T) {
	long(t)
	var figures []string
	besideStock(t, gateOn, func(e env) {
		images := e.newRegistry()
		pods := []*pod{
			e.upgradable("pull", "", execHook("")), e.upgradable("corrected", ""), e.upgradable("reverted", ""),
			e.upgradable("crash", crashesWhenNew).annotate("lastout/overlap", "proxy"),
		}
		e.start(pods...)
		e.begin()
		e.setImage("pull", "proxy", images.image("2"))
		e.await("start", "pull/proxy#2")
		gap := e.at("pull/proxy#2", "start") - e.at("pull/proxy#1", "exit")
		e.improves("the old instance runs through the pull", func(e env) {
			e.wantAtLeast("change to the old instance's hook", e.at("pull/proxy#1", "hook")-e.began(), pullTakes.Seconds())
		})
		e.run("it has its hook and its signal, and is gone before the new one starts", func(e env) {
			e.wantHookFirst("pull/proxy#1")
			e.wantAtLeast("exit to start", gap, 0)
		})

		e.setImage("corrected", "proxy", images.image("typo"))
		e.setImage("reverted", "proxy", images.image("typo"))
		e.setImage("crash", "proxy", otherImage)
		e.await("exit", "crash/proxy#2")
		for _, name := range []string{"corrected", "reverted"} {
			e.awaitPodEvent(name, "Failed")
			e.withLastout("the typo in "+name+" has an event", func(e env) { e.awaitPodEvent(name, "SidecarKept") })
		}
		e.Logf("meanwhile:\n%s", e.kubectl("get", "pods"))
		e.improves("a typo leaves no gap", func(e env) { e.wantUntouched("corrected/proxy", "reverted/proxy") })
		e.improves("the old instance stays if the new one crashes", func(e env) { e.wantCount(0, "term", "crash/proxy#1") })
		e.setImage("corrected", "proxy", otherImage)
		e.setImage("reverted", "proxy", image)
		e.await("start", "corrected/proxy#2")
		e.waitRunning(pods[:3]...)
		e.improves("a tag that is set back restarts nothing", func(e env) { e.wantUntouched("reverted/proxy") })
		e.run("no app is touched", func(e env) { e.wantUntouched("pull/app", "corrected/app", "reverted/app", "crash/app") })

		e.mark("delete")
		e.delete("pull", "corrected", "reverted", "crash")
		e.waitGone("pull", "corrected", "reverted", "crash")
		e.withLastout("a kept instance stops after its app", func(e env) { e.wantDrained("crash/app", "crash/proxy#1") })
		e.withLastout("the report has the gap", func(e env) {
			if report := e.show("lastout report " + e.ns + "/pull"); !strings.Contains(report, "took over after a gap of") {
				e.Error("it does not")
			}
		})

		requests := e.overlapUnderLoad()
		e.improves("an overlapping upgrade of HAProxy fails no request", requests.wantNoFailure)
		figures = append(figures, fmt.Sprintf("%s: a gap of %.2f s; HAProxy: %v", path.Base(e.Name()), gap, requests))
	})
	t.Log(strings.Join(figures, "\n"))
}

// upgradable is an app beside a proxy whose images are pulled.
func (e env) upgradable(name, proxy string, options ...option) *pod {
	pulled := func(_ *pod, c *corev1.Container) { c.ImagePullPolicy = corev1.PullIfNotPresent }
	return e.pod(name).with("app", "drain=2").with("proxy", proxy, append(options, pulled)...).annotate("lastout/sidecars", "proxy")
}

func (e env) setImage(pod, container, image string) {
	e.Helper()
	e.kubectl("set", "image", "pod/"+pod, container+"="+image)
}

// overlapUnderLoad changes the image of HAProxy in the only replica, which the clients never leave.
func (e env) overlapUnderLoad() tally {
	const newImage = "e2e.test/haproxy:2"
	e.applyRecipe(func(d *appsv1.Deployment, s *corev1.Service) {
		d.Spec.Replicas, s.Spec.PublishNotReadyAddresses = new(int32(1)), true
		d.Spec.Template.Annotations["lastout/overlap"] = "haproxy"
		d.Spec.Template.Spec.Containers[1].Lifecycle = nil
	})
	e.sh("ctr -n k8s.io images tag --force " + haproxy + " " + newImage)
	name := e.waitReplicas(1, nil)[0]
	return e.newBalancer().underLoad(1, func() {
		old := e.sh("pgrep -x haproxy")
		e.setImage(name, "haproxy", newImage)
		e.eventually("only the new HAProxy to run", func() error {
			time.Sleep(time.Second) // asking takes the node's time
			now := strings.Fields(e.sh("pgrep -x haproxy || true"))
			return unless(len(now) == 1 && now[0] != old, "processes: %v, of which %s is old", now, old)
		})
		time.Sleep(pauses[len(pauses)-1] + time.Second) // every client has been back
	})
}

// TestStartAndUpgradeSurviveKill kills the daemon while one pod is in each phase, and then takes the gate away.
func TestStartAndUpgradeSurviveKill(t *testing.T) {
	long(t)
	e := setup(t, gateOn)
	e.needProduct()
	e.pushProgram("standin")
	images := e.newRegistry()
	e.start(e.upgradable("pulling", ""), e.upgradable("typo", ""), e.upgradable("retiring", "1:hold"),
		e.upgradable("overlap", "").annotate("lastout/overlap", "proxy"),
		e.upgradable("crash", crashesWhenNew).annotate("lastout/overlap", "proxy"))
	starting := e.bare(e.orderedPod("starting", "", "45s"))
	e.setImage("typo", "proxy", images.image("typo"))
	e.setImage("crash", "proxy", otherImage)
	e.awaitHeld("starting")
	e.awaitPodEvent("typo", "Failed")
	e.await("exit", "crash/proxy#2")
	e.setImage("retiring", "proxy", otherImage)
	e.await("term", "retiring/proxy#1")
	e.setImage("pulling", "proxy", images.image("2"))
	e.setImage("overlap", "proxy", otherImage)
	e.await("start", "overlap/proxy#2")
	e.sh(e.markScript("kill") + "; " + killDaemon)
	e.waitEnforced()
	e.cue("release", "retiring/proxy")
	e.await("start", "pulling/proxy#2", "retiring/proxy#2")
	e.await("exit", "overlap/proxy#1")
	e.waitRunning(starting)

	killed := e.at("test", "kill")
	e.run("the kill met each phase", func(e env) {
		for name, kind := range map[string]string{"pulling/proxy#1": "term", "retiring/proxy#1": "exit", "overlap/proxy#1": "term", "starting/proxy": "ready"} {
			e.wantAtLeast("kill to the "+kind+" of "+name, e.at(name, kind)-killed, 0)
		}
	})
	e.run("the start keeps its order", func(e env) {
		e.wantStartAfter("starting/app", "starting/proxy")
		e.wantRestarts(0, "starting")
	})
	e.run("each old instance has one signal, and its time", func(e env) {
		for _, name := range []string{"pulling", "retiring", "overlap"} {
			e.wantDrained(name + "/proxy#1")
			e.wantCount(0, "term", name+"/proxy#2")
		}
		for _, name := range []string{"pulling", "retiring"} {
			e.wantAtLeast(name+": exit to start", e.at(name+"/proxy#2", "start")-e.at(name+"/proxy#1", "exit"), 0)
		}
	})
	e.run("an instance with no working successor stays", func(e env) { e.wantCount(0, "term", "typo/proxy#1", "crash/proxy#1") })
	e.Log(e.sh("lastout status; lastout report " + e.ns + "/retiring"))

	e.setGate(gateOff)
	e.run("without the gate no instance is kept", func(e env) { e.await("exit", "typo/proxy#1", "crash/proxy#1") })
	e.run("no app is touched", func(e env) {
		e.wantUntouched("pulling/app", "typo/app", "retiring/app", "overlap/app", "crash/app", "starting/app")
	})
}
