package sim

// compareFinish: a container that would have finished within its grace finishes.
func (c *podCase) compareFinish(m member) {
	begin := c.firstSign(stock)
	if c.probed(m) {
		begin = min(m.stock.hook, m.stock.term-m.pause(), m.stock.termAll)
	}
	finished := m.stock.told(m.container) != never && !m.stock.killed() && m.stock.exit <= begin+c.grace()-tick
	// An outage can put stock's stop off until the power-off, which skips the hook.
	overGrace := (m.ours.term < c.powerAt || !c.ours.wentDown()) && m.stock.term == never && m.hookTakes()+m.Drain > c.grace()
	if finished && !overGrace && m.ours.killed() {
		c.object(finishes, m, "was killed at %v; on stock it finished at %v, %v into its grace", m.ours.kill, m.stock.exit, m.stock.exit-begin)
	}
	// A Job's sidecar can be at work after its apps, and a signal makes it drop that.
	shipped := c.p.trigger == jobDone && m.tier > 0 && m.stock.endedByItself() && m.stock.code == 0
	if shipped && m.ours.term < m.stock.exit {
		c.object(finishes, m, "was signalled at %v; on stock it ended by itself at %v", m.ours.term, m.stock.exit)
	}
}
