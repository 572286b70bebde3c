package shutdown

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func startingPod(annotations map[string]string) Pod {
	return Pod{
		Namespace: "shop", Name: "web", HasSpec: true, RestartPolicy: RestartAlways, Grace: DefaultGrace, Annotations: annotations,
		Containers: []Container{{Name: "vault", Kind: Native}, {Name: "app"}, {Name: "logs"}, {Name: "proxy"}},
	}
}

func TestStartOrder(t *testing.T) {
	for name, c := range map[string]struct {
		value      string
		namespaces []string
		ordered    bool
		warnings   int
	}{
		"by default":        {},
		"by annotation":     {value: "Ordered", ordered: true},
		"by namespace":      {namespaces: []string{"sh*"}, ordered: true},
		"opted out":         {value: "together", namespaces: []string{"shop"}},
		"with a wrong word": {value: "true", warnings: 1},
	} {
		pod := startingPod(map[string]string{annotationSidecars: "logs > proxy"})
		if c.value != "" {
			pod.Annotations[annotationStart] = c.value
		}
		plan := Policy{StartNamespaces: c.namespaces}.Plan(pod)
		for container, want := range map[string][]string{"app": {"logs", "proxy", "vault"}, "logs": {"proxy", "vault"}, "vault": nil} {
			if !c.ordered {
				want = nil
			}
			if got := plan.StartsAfter(container); !slices.Equal(got, want) {
				t.Errorf("%s: %s starts after %q, want %q", name, container, got, want)
			}
		}
		if len(plan.Warnings) != c.warnings {
			t.Errorf("%s: warnings are %v", name, plan.Warnings)
		}
	}
}

func TestWhatCannotOverlap(t *testing.T) {
	for why, edit := range map[string]func(*Pod){
		"":              func(*Pod) {},
		"not a sidecar": func(p *Pod) { p.Annotations = map[string]string{annotationApps: "proxy", annotationOverlap: "proxy"} },
		"essential":     func(p *Pod) { p.Annotations[annotationEssential] = "proxy" },
		"Always":        func(p *Pod) { p.RestartPolicy = RestartOnFailure },
		"static":        func(p *Pod) { p.Static = true },
		"sleep":         func(p *Pod) { p.Containers[3].PreStop = &Hook{Kind: HookSleep, Sleep: time.Second} },
		"100s":          func(p *Pod) { p.Grace = 101 * time.Second },
	} {
		pod := startingPod(map[string]string{annotationSidecars: "proxy", annotationOverlap: "proxy"})
		edit(&pod)
		plan := Policy{}.Plan(pod)
		warned := slices.ContainsFunc(plan.Warnings, func(w Warning) bool { return w.Annotation == annotationOverlap && strings.Contains(w.Message, why) })
		if m, _ := plan.Member("proxy"); why == "" && (m.Upgrade != Overlap || warned) || why != "" && (m.Upgrade != "" || !warned) {
			t.Errorf("%q: the upgrade is %q, with the warnings %v", why, m.Upgrade, plan.Warnings)
		}
	}
}
