package shutdown

import (
	"regexp"
	"strings"
	"time"
)

const (
	istioConfig = "proxy.istio.io/config"
	consulDelay = "consul.hashicorp.com/sidecar-proxy-lifecycle-shutdown-grace-period-seconds"
)

// timer is a fixed wait between a sidecar's stop signal and its exit. It was set to
// outlast the app, from a signal that came with the app's.
type timer struct {
	wait   time.Duration
	remedy string
}

// timerAnnotations are the products' own settings for such a wait. Limits that end
// early once the connections have closed, such as Linkerd's grace period, cost nothing.
var timerAnnotations = []struct{ container, key, remedy string }{
	// Consul and Kuma wait 30 s where the annotation is missing.
	{"consul-dataplane*", consulDelay, "set " + consulDelay + ` to "0"`},
	{"kuma-sidecar", "kuma.io/sidecar-drain-time", `set kuma.io/sidecar-drain-time to "1s"`},
	{"daprd", "dapr.io/block-shutdown-duration", "remove dapr.io/block-shutdown-duration"},
}

// istioTimer finds a timer in Istio's config, which is YAML or JSON.
var istioTimer = regexp.MustCompile(`(?m)(?:^|[{,])[ \t]*["']?(terminationDrainDuration|MINIMUM_DRAIN_DURATION)["']?\s*:\s*["']?([0-9][0-9.hms]{0,19})`)

// istioTimers cuts Istio's config down to its timers. The rest can be long, and
// can set the proxy's environment.
func istioTimers(config string) string {
	var kept strings.Builder
	for _, found := range istioTimer.FindAllStringSubmatch(config, 2) {
		kept.WriteString(found[1] + ": " + found[2] + "\n")
	}
	return kept.String()
}

// timers returns those that the pod sets for one of its containers.
func timers(pod Pod, c Container) []timer {
	var all []timer
	add := func(text, remedy string) {
		if wait, err := ParseDuration(text); err == nil && wait > time.Second {
			all = append(all, timer{wait, remedy})
		}
	}
	if c.Name == "istio-proxy" {
		for _, found := range istioTimer.FindAllStringSubmatch(pod.Annotations[istioConfig], 2) {
			add(found[2], "remove "+found[1]+" from "+istioConfig)
		}
	}
	for _, a := range timerAnnotations {
		if glob(a.container, c.Name) {
			add(pod.Annotations[a.key], a.remedy)
		}
	}
	switch flags := c.StopFlags; {
	case flags.DelayFlag == sqlProxyDelayFlag:
		add(flags.Delay.String(), "remove "+sqlProxyDelayFlag+" from its arguments")
	case flags.DelayFlag == consulDelayFlag && len(all) == 0:
		// The injector writes this flag, from the annotation or from its own default.
		add(flags.Delay.String(), "set "+consulDelay+` to "0"`)
	}
	return all
}

// sleeps returns the time that an exec hook sleeps. One that polls counts as none,
// since it ends when its work has.
func sleeps(hook Hook) time.Duration {
	if loops(hook.Command) {
		return 0
	}
	var total time.Duration
	for _, words := range commands(hook.Command) {
		if words[0] == "sleep" && len(words) > 1 {
			wait, _ := ParseDuration(words[1]) // a variable counts as nothing
			total += wait
		}
	}
	return total
}
