package decide

import "time"

const (
	uncordonRetry = 5 * time.Second
	markRetry     = 30 * time.Second
)

// cordon is what the node's machine knows of lastout's own cordon. The Node's
// mark is the truth. The stored file only saves asking for it.
type cordon struct {
	// cordoned is set while the Node may carry the mark, and markUnknown until it has been looked for.
	cordoned, markUnknown bool
	// cordonDue is when to try again.
	cordonDue time.Time
}

// StaysCordoned reports whether the cordon of a shutdown that is over has yet to be lifted.
func (n *Node) StaysCordoned() bool { return n.cordoned && n.phase == Idle }

// liftCordon undoes what a shutdown left. On standby, the mark may be that of the
// other daemon's shutdown.
func (n *Node) liftCordon() {
	switch c := n.conditions; {
	case n.doing(Uncordon, ReadCordon):
	case n.cordoned:
		if n.reached(n.cordonDue) {
			n.chore(Uncordon, "", callLimit)
		}
	case n.markUnknown && !c.Standby && !c.APIDown && n.reached(n.cordonDue):
		n.chore(ReadCordon, "", callLimit)
	}
}

func (n *Node) cordonDone(in Done) {
	switch {
	case in.Chore == Uncordon:
		n.cordoned, n.cordonDue = in.Err != nil || n.run != nil, n.now.Add(uncordonRetry)
	case in.Chore != ReadCordon:
	case in.Err != nil:
		n.cordonDue = n.now.Add(markRetry)
	default:
		n.cordoned, n.markUnknown = n.cordoned || in.Marked, false
	}
}
