package sim

// compareFinish: a container that would have finished within its grace finishes.
func (c *podCase) compareFinish(m member) {
	begin := c.firstSign(stock)
	if c.probed(m) {
		begin = min(m.stock.hook, m.stock.term-m.pause(), m.stock.termAll)
	}
	finished := m.stock.told(m.container) != never && !m.stock.killed() && m.stock.exit <= begin+c.p.grace-tick
	if finished && m.ours.killed() {
		c.object(finishes, m, "was killed at %v; on stock it finished at %v, %v into its grace", m.ours.kill, m.stock.exit, m.stock.exit-begin)
	}
}
