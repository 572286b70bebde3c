package sim

// compareData: no data is lost. A pod's emptyDir volumes go with its object, and
// the kubelet serves a container's logs only while the runtime has that container.
func (c *podCase) compareData() {
	if c.podStock.exists && !c.podOurs.exists && !c.deletedByOwner() {
		c.object(dataKept, member{}, "was deleted with its volumes, and on stock it is kept")
	}
	for _, m := range c.members {
		if m.ours.removed != never && m.stock.removed == never {
			c.object(dataKept, m, "was removed at %v with its logs, and on stock it is kept", m.ours.removed)
		}
	}
}

// deletedByOwner reports whether the pod goes without lastout's doing, however
// far each twin's kubelet has come with that.
func (c *podCase) deletedByOwner() bool {
	return c.p.trigger == deletion || c.p.trigger == eviction || c.power == kubeletLock
}
