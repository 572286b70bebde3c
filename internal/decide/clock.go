package decide

import "time"

// clock is the time of the step in progress, and the next time that matters.
type clock struct{ now, wake time.Time }

// reached reports whether a time has come, and otherwise asks to be woken for it.
func (c *clock) reached(at time.Time) bool {
	if !c.now.Before(at) {
		return true
	}
	if c.wake.IsZero() || at.Before(c.wake) {
		c.wake = at
	}
	return false
}
