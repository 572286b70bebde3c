// Package health turns what is known about a node into named problems, and into
// what may be claimed as enforced. Status, doctor, readiness and the gauges all
// draw on its one list of checks, so they cannot disagree.
package health

import (
	"errors"
	"fmt"
	"slices"
)

// Code names a problem. Codes appear in alerts and scripts, and never change.
type Code string

// Problem is something that keeps lastout from doing all of its job.
type Problem struct {
	Code Code `json:"code"`
	// Message stays the same while the condition lasts.
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
	// Fault is false for a limit that is worth knowing, but may be intended.
	Fault bool `json:"fault"`
}

// Topic is a part of the node, with the problems found in it.
type Topic struct {
	Name     string    `json:"name"`
	Problems []Problem `json:"problems"`
}

type severity bool

const (
	fault severity = true
	limit severity = false
)

// check looks for one problem. Its message is empty if there is none.
type check struct {
	topic    string
	code     Code
	severity severity
	find     func(Facts) (message, remedy string)
}

var checks = []check{
	{"config", "config-invalid", fault, configInvalid},
	{"config", "restart-needed", limit, restartNeeded},
	{"config", "observe-mode", limit, observeMode},
	{"daemon", "daemon-down", fault, daemonDown},
	{"daemon", "paused", limit, paused},
	{"daemon", "other-daemon", fault, otherDaemon},
	{"daemon", "store-failing", fault, storeFailing},
	{"daemon", "pod-released", fault, podReleased},
	{"daemon", "listen-failed", fault, listenFailed},
	{"daemon", "in-pod", limit, inPod},
	{"logind", "logind-unavailable", fault, logindUnavailable},
	{"logind", "lock-not-held", fault, lockNotHeld},
	{"logind", "delay-capped", fault, delayCapped},
	{"systemd", "reboot-bypasses-logind", fault, rebootSkipsLogind},
	{"kubelet", "kubelet-unreadable", limit, kubeletUnreadable},
	{"kubelet", "no-fence", fault, noFence},
	{"kubelet", "kubelet-shutdown", fault, kubeletShutdown},
	{"runtime", "runtime-unavailable", fault, runtimeUnavailable},
	{"runtime", "opaque-runtime", limit, opaqueRuntime},
	{"api", "api-unavailable", fault, apiUnavailable},
	{"api", "api-denied", fault, apiDenied},
	{"capabilities", "oom-unavailable", fault, oomUnavailable},
	{"gate", "gate-off", limit, gateOff},
	{"gate", "gate-idle", fault, gateIdle},
	{"gate", "gate-bypassed", fault, gateBypassed},
	{"gate", "evict-unavailable", fault, evictUnavailable},
	{"cloud", "spot-deadline", limit, spotDeadline},
}

// Codes returns the code of every problem that can be raised.
func Codes() []Code {
	codes := make([]Code, len(checks))
	for i, c := range checks {
		codes[i] = c.code
	}
	return codes
}

// Problems runs every check. The result is never nil, and has each code at most once.
func Problems(f Facts) []Problem {
	problems := []Problem{}
	for _, c := range checks {
		if message, remedy := c.find(f); message != "" {
			problems = append(problems, Problem{c.code, message, remedy, bool(c.severity)})
		}
	}
	return problems
}

// Topics sorts problems under every topic that is checked. Codes that only a
// daemon of another version knows go under "other".
func Topics(problems []Problem) []Topic {
	var topics []Topic
	topic := func(name string) *Topic {
		i := slices.IndexFunc(topics, func(t Topic) bool { return t.Name == name })
		if i < 0 {
			i, topics = len(topics), append(topics, Topic{name, []Problem{}})
		}
		return &topics[i]
	}
	names := map[Code]string{}
	for _, c := range checks {
		names[c.code] = topic(c.topic).Name
	}
	for _, p := range problems {
		name, known := names[p.Code]
		if !known {
			name = "other"
		}
		t := topic(name)
		t.Problems = append(t.Problems, p)
	}
	return topics
}

// Ready returns nil if the runtime answers and the gate, if enabled, is engaged.
func Ready(f Facts) error {
	switch {
	case f.RuntimeErr != nil:
		return fmt.Errorf("the container runtime does not answer: %w", f.RuntimeErr)
	case f.Gate.Enabled && !f.gated():
		return errors.New(f.gateDetail())
	}
	return nil
}
