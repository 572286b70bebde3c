package shutdown

import (
	"slices"
	"strings"
	"time"
)

const (
	// afterLead is how long other apps may go on unremarked once the one that stands
	// out has ended, and afterOther once any other has: that may be a first step.
	afterLead  = 30 * time.Second
	afterOther = 5 * time.Minute
	// afterProxy is for an app that tells its proxy to quit, and then exits.
	afterProxy = 15 * time.Second
)

// Stall is what may keep a run-to-completion pod from ending, where stopping
// anything could cut work off. Its owner can only be told.
type Stall struct {
	// Running names the apps that go on well after those in Ended. One may be a
	// sidecar that no rule knows.
	Ended, Running []string
	// DeadProxies names the proxies that the kubelet will not start again, although
	// the apps are not done.
	DeadProxies []string
	// Retry, if not 0, is when to look again.
	Retry time.Duration
}

// Stall looks for what holds up a pod whose apps are not done.
func (p Policy) Stall(pod Pod, plan Plan, now time.Time) Stall {
	var s Stall
	if !isLiveJob(pod, plan) || AppsDone(pod, plan) {
		return s
	}
	passed := func(c Container, wait time.Duration) bool {
		if c.FinishedAt.IsZero() {
			return false // the runtime has yet to report the exit
		}
		left := c.FinishedAt.Add(wait).Sub(now)
		if left > 0 && (s.Retry == 0 || left < s.Retry) {
			s.Retry = left
		}
		return left <= 0
	}
	var ended, running []Container
	for _, m := range plan.Members {
		c, _ := pod.Container(m.Name)
		switch gone := c.endedForGood(pod.RestartPolicy); {
		case m.Kind != Regular:
		case m.Role == Sidecar && gone && !inWorkflow(pod): // an engine stops them ahead of its own last step
			if known, ok := p.lookup(pod, c); ok && known.isProxy() && passed(c, afterProxy) {
				s.DeadProxies = append(s.DeadProxies, c.Name)
			}
		case m.Role == App && gone:
			ended = append(ended, c)
		case m.Role == App && c.State == Running:
			running = append(running, c)
		}
	}
	if len(ended) == 0 || len(running) == 0 || meantToGoOn(pod, running) {
		return s
	}
	titles, due := titlesOf(pod), true
	standsOut := func(c Container) bool { return titles.standsOut(pod, c) }
	first := plan.Members[slices.IndexFunc(plan.Members, func(m Member) bool { return m.Role == App })]
	wait := afterOther
	if !slices.ContainsFunc(running, standsOut) && (slices.ContainsFunc(ended, standsOut) || first.Name == ended[0].Name) {
		wait = afterLead
	}
	for _, c := range ended {
		due = passed(c, wait) && due
	}
	if due {
		s.Ended, s.Running = namesOf(ended), namesOf(running)
	}
	return s
}

// meantToGoOn reports whether the pod's owner or its workflow engine has said that
// the containers which still run are at work.
func meantToGoOn(pod Pod, running []Container) bool {
	named := (&reader{pod: pod}).names(annotationApps)
	return slices.ContainsFunc(running, func(c Container) bool {
		isStep := c.Name == "main" || c.Name == "wait" || strings.HasPrefix(c.Name, "step-")
		return slices.Contains(named, c.Name) || isStep && inWorkflow(pod)
	})
}

func namesOf(containers []Container) []string {
	names := make([]string, len(containers))
	for i, c := range containers {
		names[i] = c.Name
	}
	return names
}
