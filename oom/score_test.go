package oom

import (
	"fmt"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/lastout/lastout/shutdown"
)

// capacity makes a request of n bytes worth n points.
const capacity = 1000

func burstable(containers ...shutdown.Container) shutdown.Pod {
	return shutdown.Pod{UID: "u", HasSpec: true, QoS: shutdown.Burstable, Containers: containers, Annotations: map[string]string{}}
}

func asks(name string, request int64) shutdown.Container {
	return shutdown.Container{Name: name, MemoryRequest: request}
}

func runs(c shutdown.Container, score int) shutdown.Container {
	c.State, c.Score = shutdown.Running, &score
	return c
}

// gated is runs for a container whose score the gate has changed.
func gated(c shutdown.Container, asked, score int) shutdown.Container {
	c.AskedScore = &asked
	return runs(c, score)
}

func of(kind shutdown.Kind, c shutdown.Container) shutdown.Container {
	c.Kind = kind
	return c
}

func with(pod shutdown.Pod, change func(*shutdown.Pod)) shutdown.Pod {
	change(&pod)
	return pod
}

func TestScores(t *testing.T) {
	app, proxy := asks("app", 350), asks("istio-proxy", 5)
	blind := func(p *shutdown.Pod) { p.HasSpec, p.QoS = false, "" }
	tests := map[string]struct {
		pod             shutdown.Pod
		unknownCapacity bool
		want            string // of the proxy
	}{
		"from the spec":         {pod: burstable(app, proxy), want: "995 to 650"},
		"the best of two apps":  {pod: burstable(asks("small", 1), app, proxy), want: "995 to 650"},
		"real values win":       {pod: burstable(runs(app, 640), runs(proxy, 994)), want: "994 to 640"},
		"already lower":         {pod: burstable(runs(app, 650), runs(asks("istio-proxy", 500), 499)), want: "499 to 499"},
		"a low estimate":        {pod: burstable(runs(app, 660), gated(proxy, 995, 650)), want: "995 to 660"},
		"a needless estimate":   {pod: burstable(runs(app, 660), gated(proxy, 655, 650)), want: "655 to 655"},
		"lower, but not by us":  {pod: burstable(runs(app, 900), runs(proxy, 800)), want: "800 to 800"},
		"native, capped":        {pod: burstable(of(shutdown.Native, proxy), app, asks("small", 100)), want: "900 to 650"},
		"pod-level request":     {pod: with(burstable(app, proxy), func(p *shutdown.Pod) { p.SharedMemory = 200 }), want: "895 to 550"},
		"the bounds":            {pod: burstable(asks("app", math.MaxInt64), asks("istio-proxy", 0)), want: "999 to 3"},
		"init is no app":        {pod: burstable(runs(of(shutdown.Init, asks("init", 900)), 100), app, proxy), want: "995 to 650"},
		"ephemeral is no app":   {pod: burstable(app, proxy, runs(of(shutdown.Ephemeral, asks("debug", 0)), 100)), want: "995 to 650"},
		"guaranteed":            {pod: with(burstable(app, proxy), func(p *shutdown.Pod) { p.QoS = shutdown.Guaranteed }), want: "-997 to -997"},
		"best effort":           {pod: with(burstable(app, proxy), func(p *shutdown.Pod) { p.QoS = shutdown.BestEffort }), want: "1000 to 1000"},
		"node-critical":         {pod: with(burstable(app, proxy), func(p *shutdown.Pod) { p.NodeCritical = true }), want: "-997 to -997"},
		"opaque":                {pod: with(burstable(app, proxy), func(p *shutdown.Pod) { p.Containers[0].Opaque = true }), want: "995 to 995"},
		"unknown capacity":      {pod: burstable(app, proxy), unknownCapacity: true, want: "unknown"},
		"no spec":               {pod: with(burstable(runs(app, 650), runs(proxy, 995)), blind), want: "995 to 650"},
		"no spec, no app score": {pod: with(burstable(app, runs(proxy, 995)), blind), want: "995 to 995"},
		"no spec, finished init": {pod: with(burstable(runs(asks("init", 0), 100), runs(app, 650), runs(proxy, 995)), func(p *shutdown.Pod) {
			blind(p)
			p.Containers[0].State = shutdown.Stopped
		}), want: "995 to 650"},
		"ignored": {pod: with(burstable(of(shutdown.Native, proxy), app, asks("small", 1)), func(p *shutdown.Pod) {
			p.Annotations["lastout/ignore"] = "true"
		}), want: "995 to 995"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			size := int64(capacity)
			if tt.unknownCapacity {
				size = 0
			}
			got := "missing"
			for _, s := range Scores(tt.pod, shutdown.Policy{}.Plan(tt.pod), size) {
				switch {
				case s.Why == "" || s.Container != "istio-proxy" && s.After != s.Before:
					t.Errorf("bad score %+v", s)
				case s.Container != "istio-proxy":
				case s.Known:
					got = fmt.Sprint(s.Before, " to ", s.After)
				default:
					got = "unknown"
				}
			}
			if got != tt.want {
				t.Errorf("got %s, want %s", got, tt.want)
			}
		})
	}
}

func TestAtCreate(t *testing.T) {
	pod := burstable(asks("istio-proxy", 5), asks("app", 350), asks("small", 1))
	plan := shutdown.Policy{}.Plan(pod)
	got := []int{
		AtCreate(pod, plan, "istio-proxy", 995, capacity), AtCreate(pod, plan, "istio-proxy", 400, capacity),
		AtCreate(pod, plan, "istio-proxy", 995, 0), AtCreate(pod, plan, "small", 999, capacity), AtCreate(pod, plan, "absent", 999, capacity),
	}
	if diff := cmp.Diff([]int{650, 400, 995, 999, 999}, got); diff != "" {
		t.Error(diff)
	}
}

// The node's size may be misjudged, and the sidecars are created before their apps.
func TestASidecarEndsBetweenItsBestAppAndWhatTheKubeletGave(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pod := burstable()
		pod.Annotations["lastout/apps"] = rapid.SampledFrom([]string{"a", "a,b", "b,c", "d"}).Draw(t, "apps")
		for _, name := range []string{"a", "b", "c", "d"} {
			pod.Containers = append(pod.Containers, asks(name, rapid.Int64Range(0, 1200).Draw(t, name)))
		}
		believed, plan := rapid.Int64Range(800, 1200).Draw(t, "capacity"), shutdown.Policy{}.Plan(pod)
		live, gave, best := burstable(), map[string]int{}, 1000
		for _, c := range pod.Containers {
			gave[c.Name] = min(max(1000-int(c.MemoryRequest), 3), 999)
			if m, _ := plan.Member(c.Name); m.Role == shutdown.App {
				best = min(best, gave[c.Name])
			}
			live.Containers = append(live.Containers, gated(c, gave[c.Name], AtCreate(pod, plan, c.Name, gave[c.Name], believed)))
		}
		for _, s := range Scores(live, plan, believed) {
			m, _ := plan.Member(s.Container)
			want := gave[s.Container]
			if m.Role == shutdown.Sidecar {
				want = min(want, best)
			}
			if s.Before != gave[s.Container] || s.After != want {
				t.Fatalf("%+v: the kubelet gave %d and the best app has %d", s, gave[s.Container], best)
			}
		}
	})
}
