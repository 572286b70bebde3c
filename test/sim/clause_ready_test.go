package sim

// compareReadiness: the node stays Ready until it is told to shut down, and is
// Ready again after a boot or a cancelled shutdown.
func (tr *trial) compareReadiness() {
	until := never
	if tr.power != staysOn {
		until = tr.powerAt
	}
	// The kubelet trusts a silent runtime for 30 s, and the daemon's time away adds to a long outage.
	at := tr.ours.firstNotReady
	outlasted := tr.ours.struck(at-5*s, at, runtimeOutages...) && tr.ours.struck(at-30*s, at, daemonStops...)
	if at < until && !outlasted && tr.stock.firstNotReady >= until {
		tr.object(staysReady, "the node took no pods at %v", at)
	} else if tr.stock.readyAtEnd && !tr.ours.readyAtEnd {
		tr.object(staysReady, "the node takes no pods at the end")
	}
}
