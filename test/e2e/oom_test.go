//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// The node's pods share about 750 MiB of its 3 GiB (see the kubelet's config). An app that asks for 512 MiB and uses
// 48 then ranks about 80 MiB below a sidecar that asks for 8 MiB and uses nothing.
func (e env) oomPod(name string) *pod {
	return e.pod(name).with("app", "mem=48", memory("512Mi")).istio("children=2", memory("8Mi"), nonRoot)
}

// hog runs the memory out on the cue "grow". Its priority class keeps it from being the victim.
func (e env) hog() *pod { return e.pod("hog").with("hog", "").critical() }

func TestOOM(t *testing.T) {
	t.Run("gate on", func(t *testing.T) { oom(setup(t, gateOn)) })
	t.Run("gate off", func(t *testing.T) {
		long(t)
		oom(setup(t, gateOff))
	})
}

func oom(e env) {
	gate := shared.gate
	hog := e.bare(e.hog())
	// Native sidecars are created before their app, and the kubelet scores this one like the tiny proxy.
	mesh := e.bare(e.oomPod("mesh").native("native", "", memory("8Mi")))
	e.waitRunning(hog, mesh)
	app := e.record().Of("mesh/app", "start")[0].Score

	e.run("every process of a non-root sidecar has the app's score", func(e env) {
		e.wantScores("mesh/istio-proxy", app, app, app)
		e.wantScores("mesh/native", app)
		e.wantScores("mesh/app", app)
	})
	if gate {
		e.run("the score is right from the first instruction and for exec", func(e env) {
			for _, name := range []string{"mesh/istio-proxy", "mesh/native"} {
				if got := e.record().Of(name, "start")[0].Score; got != app {
					e.Errorf("%s started with score %d, want %d", name, got, app)
				}
			}
			if got := e.kubectl("exec", "mesh", "-c", "istio-proxy", "--", "/bin/cat", "/proc/self/oom_score_adj"); got != strconv.Itoa(app) {
				e.Errorf("exec has score %s, want %d", got, app)
			}
		})
	}
	e.run("the app is killed and the sidecars live", func(e env) {
		if victim := e.firstVictim("hog/hog"); victim != "app" {
			e.Fatalf("the kernel killed %s first, want app", victim)
		}
		e.await("grown", "hog/hog")
		e.wantUntouched("mesh/istio-proxy", "mesh/native")
	})
	e.run("a sidecar that leaks past its app is the one killed", func(e env) {
		e.await("start", "mesh/app#2")
		if victim := e.firstVictim("mesh/istio-proxy"); victim != "istio-proxy" {
			e.Fatalf("the kernel killed %s first, want istio-proxy", victim)
		}
		e.cue("ping", "mesh/app")
		e.await("pong", "mesh/app#2")
	})
	e.run("a restarted sidecar has the app's score", func(e env) {
		e.await("start", "mesh/istio-proxy#2")
		e.wantScores("mesh/istio-proxy", app, app, app)
	})
}

// TestOOMIgnoredPod is the control: it shows that the same pod loses its sidecar first when lastout leaves it alone.
func TestOOMIgnoredPod(t *testing.T) {
	long(t)
	e := setup(t, gateOn)
	e.start(e.hog(), e.oomPod("mesh").annotate("lastout/ignore", "true"))
	if victim := e.firstVictim("hog/hog"); victim != "istio-proxy" {
		e.Errorf("the kernel killed %s first, want istio-proxy", victim)
	}
}

func TestOOMAnnotationsGainNothing(t *testing.T) {
	long(t)
	for _, gate := range []bool{gateOff, gateOn} {
		t.Run(fmt.Sprint("gate ", gate), func(t *testing.T) {
			e := setup(t, gate)
			pair := func(name string) *pod {
				return e.pod(name).with("big", "", memory("128Mi")).with("small", "", memory("8Mi"))
			}
			pods := []*pod{
				pair("reversed").annotate("lastout/apps", "small"),
				pair("no-app").annotate("lastout/sidecars", "big, small"),
				pair("foreign").annotate("lastout/apps", "hog"),
			}
			e.start(append(pods, e.hog())...)
			// Last, so that once its score has changed lastout has seen the others.
			e.start(pair("usual").annotate("lastout/sidecars", "small"))
			big, small := e.record().Of("usual/big", "start")[0].Score, e.record().Of("reversed/small", "start")[0].Score
			if small <= big {
				e.Fatalf("the small container started with score %d, the big one with %d", small, big)
			}
			e.run("usual", func(e env) { e.wantScores("usual/small", big) })
			for _, p := range pods {
				e.run(p.Name, func(e env) {
					e.wantScores(p.Name+"/big", big)
					e.wantScores(p.Name+"/small", small)
				})
			}
		})
	}
}

// wantScores waits briefly for a container's processes to have these scores.
func (e env) wantScores(name string, want ...int) {
	e.Helper()
	e.within((2+slack)*time.Second, "the scores of "+name, func() error {
		var got []int
		for line := range strings.Lines(e.sh("ps -C " + path.Base(name) + " -o oomadj=,args= -ww || true")) {
			if fields := strings.Fields(line); len(fields) > 2 && fields[2] == e.ns+"/"+name {
				score, err := strconv.Atoi(fields[0])
				e.must(err)
				got = append(got, score)
			}
		}
		return unless(slices.Equal(got, want), "they are %v, want %v", got, want)
	})
}

var killedProcess = regexp.MustCompile(`Killed process \d+ \((.*?)\)`)

// firstVictim has a container take memory until the kernel kills something, and returns that container's name.
func (e env) firstVictim(grower string) string {
	e.Helper()
	e.sh("dmesg --clear")
	e.cue("grow", grower)
	var match []string
	e.eventually("an OOM kill", func() error {
		time.Sleep(time.Second) // asking takes the node's time
		match = killedProcess.FindStringSubmatch(e.sh("dmesg"))
		return unless(match != nil, "there was none")
	})
	return match[1]
}
