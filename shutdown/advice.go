package shutdown

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

const linkerdWait = "config.alpha.linkerd.io/proxy-wait-before-exit-seconds"

// drainWord marks a hook that starts a drain, by Envoy's two ways and most others.
var drainWord = regexp.MustCompile(`drain|healthcheck/fail`)

// Advice names a setting of a sidecar's that works against the pod's order, and its
// remedy. Unlike a [Warning], it is about something that takes effect as written.
type Advice struct {
	Container string `json:"container"`
	Message   string `json:"message"`
}

// Advise returns what the owner of a pod should know before relying on its plan.
func (p Policy) Advise(pod Pod) []Advice {
	plan := p.Plan(pod)
	if plan.Ignored != "" {
		return nil
	}
	all := p.doubts(pod)
	for _, m := range plan.Members {
		if m.Tier == 0 {
			continue
		}
		for _, message := range slices.Concat(hookAdvice(plan, m), timerAdvice(pod, m), p.drainAdvice(pod, m)) {
			all = append(all, Advice{m.Name, message})
		}
	}
	return all
}

// doubts gives the annotation for each app that looks like a sidecar.
func (p Policy) doubts(pod Pod) []Advice {
	var all []Advice
	parts := p.cast(&reader{pod: pod})
	for _, c := range pod.Containers {
		if doubt := parts[c.Name].doubt; doubt != "" {
			all = append(all, Advice{c.Name, fmt.Sprintf("it may be a sidecar, but is taken for an app since %s; if it is one, add %s: %s to the pod, and if not, name the apps in %s",
				doubt, annotationSidecars, quote(c.Name), annotationApps)})
		}
	}
	return all
}

func hookAdvice(plan Plan, m Member) []string {
	const quitsEarly = "its preStop hook tells it to quit at the start, so it will not outlive the apps; "
	switch {
	case m.Deferred && m.Drain == nil && drainWord.MatchString(strings.Join(m.PreStop.Command, " ")):
		return []string{"its preStop hook runs at its turn, so the drain in it starts too late; keep only the drain in the hook, and leave the quitting to the stop signal"}
	case m.Deferred && sleeps(*m.PreStop) > time.Second:
		remedy := "remove the sleep"
		if m.Name == "vault-agent" {
			remedy = `set vault.hashicorp.com/agent-revoke-grace to "0"`
		}
		return []string{fmt.Sprintf("its preStop hook runs at its turn, so the hook's sleep of %s adds to the apps' drain; %s", sleeps(*m.PreStop), remedy)}
	case m.Deferred || !m.hookQuits():
		return nil
	case m.hasHook(HookHTTP):
		return []string{quitsEarly + "an httpGet hook cannot be deferred, so remove it or make it an exec hook"}
	case appWaitsFor(m.Name, plan.Members):
		return []string{quitsEarly + "an app's hook seems to wait for that, so it is not deferred; remove the wait"}
	}
	return []string{quitsEarly + "name it in " + annotationDefer}
}

func timerAdvice(pod Pod, m Member) []string {
	if m.Kind == Native {
		return nil // the kubelet signals it last anyway
	}
	var messages []string
	c, _ := pod.Container(m.Name)
	for _, t := range timers(pod, c) {
		messages = append(messages, fmt.Sprintf("its own timer of %s no longer overlaps with the apps' drain, and can add to it; %s", t.wait, t.remedy))
	}
	// Linkerd's wait is a hook, which still begins at the start.
	if wait, _ := ParseDuration(pod.Annotations[linkerdWait]); m.Name == "linkerd-proxy" && wait > 0 && !m.Deferred {
		messages = append(messages, fmt.Sprintf("it waits %s however soon the apps exit, and outlives them without that; remove %s", wait, linkerdWait))
	}
	return messages
}

func (p Policy) drainAdvice(pod Pod, m Member) []string {
	c, _ := pod.Container(m.Name)
	known, ok := p.lookup(pod, c)
	if drain := known.drain(pod, c); ok && pod.HostNetwork && drain != nil && drain.HTTP != nil && m.PreStop == nil {
		return []string{"its HTTP drain action is not sent, since the pod is on the host's network; give it a preStop hook that starts its drain"}
	}
	return nil
}
