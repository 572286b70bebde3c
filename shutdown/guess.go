package shutdown

import (
	"slices"
	"time"
)

// evidenceWait is how long a sidecar's lone call waits for a sign that the whole
// pod is stopping. It is what a liveness restart of a sidecar loses.
const evidenceWait = 750 * time.Millisecond

// siblingWait is enough for calls that the kubelet makes at the same moment to arrive.
const siblingWait = 20 * time.Millisecond

// imageWait is how long a sidecar's lone hook waits for the news that its image has changed.
const imageWait = 250 * time.Millisecond

// guess handles calls that may be a restart of one container. It acts only on
// containers that the kubelet has asked for, and it never kills.
func (s *moment) guess() {
	for _, c := range s.all {
		if !c.running() || !c.touched() || !c.signalled.IsZero() {
			continue
		}
		if s.inHook(c) && (c.hookAsked.Equal(s.now) || !s.reached(s.Deadline.Add(s.hookDelay(c)))) {
			// A lost hook runs again when the kubelet shows that it has moved on.
			due := c.hookLost && !c.stopAsked.IsZero() || !c.hookLost && c.hookStart.IsZero()
			if due && s.hookReleased(c) {
				s.act(RunHook, c, "")
			}
		} else if !c.stopAsked.IsZero() && s.released(c, c.stopAsked) {
			s.act(Signal, c, "the kubelet asked, and nothing shows that it is stopping the whole pod")
		}
	}
}

// hookReleased reports whether a hook that is due has waited long enough.
func (s *moment) hookReleased(c *progress) bool {
	switch {
	case c.hookLost:
		return true
	case c.Deferred:
		return s.released(c, c.hookAsked)
	}
	return c.Upgrade == "" || s.brief() || s.reached(c.hookAsked.Add(imageWait))
}

// released reports whether a call that arrived at asked has waited long enough.
func (s *moment) released(c *progress, asked time.Time) bool {
	if !slices.ContainsFunc(s.all, func(o *progress) bool { return o.Tier < c.Tier && o.awaited() }) || !s.Plan.NeedsOrder() || s.brief() {
		return true
	}
	if s.Given > 0 && !s.Deadline.After(asked.Add(Floor)) {
		// A hook hid how little time the kubelet gives.
		return s.reached(asked.Add(siblingWait))
	}
	until := asked.Add(evidenceWait)
	if (c.StopsAlone || s.Plan.Blind) && !s.Expected {
		return s.reached(until)
	}
	// The whole pod is probably stopping. When the kubelet evicts a pod, no call
	// comes for a container in a sleep or httpGet hook until that hook ends.
	for _, before := range s.all {
		limit := s.Deadline
		if before.Role == App && s.sc.overtime == 0 {
			limit = limit.Add(-s.fullReserve(s.Deadline))
		}
		switch {
		case before.Tier >= c.Tier || !before.awaited():
		case before.hasHook(HookSleep):
			until = later(until, earlier(limit, s.Start.Add(before.PreStop.Sleep+callWait)))
		case before.hasHook(HookHTTP):
			until = later(until, limit)
		}
	}
	return s.reached(until)
}
