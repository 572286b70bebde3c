package sim

// compareData: no data is lost. A pod's emptyDir volumes and log files go with its object.
func (c *podCase) compareData() {
	if c.podStock.exists && !c.podOurs.exists && !c.deletedByOwner() {
		c.object(dataKept, member{}, "was deleted with its volumes, and on stock it is kept")
	}
}

// deletedByOwner reports whether the pod goes without lastout's doing, however
// far each twin's kubelet has come with that.
func (c *podCase) deletedByOwner() bool {
	return c.p.trigger == deletion || c.p.trigger == eviction || c.power == kubeletLock
}
