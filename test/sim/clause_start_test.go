package sim

// compareStart: a pod that would have started does. That goes for a new pod, and
// for one whose container has to be started again.
func (c *podCase) compareStart() {
	switch ours, theirs := c.podOurs, c.podStock; {
	case theirs.up == never:
	case theirs.failedStarts > 0 && c.power != staysOn:
		// A fault spoiled the start on stock too, and the power-off left no time for another.
	case ours.up == never:
		c.object(podStarts, member{}, "never had all its containers running; on stock it had at %v", theirs.up)
	case ours.failedStarts > theirs.failedStarts:
		c.object(podStarts, member{}, "lost %d containers in postStart, and on stock %d", ours.failedStarts, theirs.failedStarts)
	}
}
