package rollout

import (
	"fmt"
	"time"
)

// Reason is the reason in a pod's condition, which says how far its node is.
type Reason string

// The reasons. The last three are those of an uninstall.
const (
	SetUp      Reason = "SetUp"
	Waiting    Reason = "Waiting"
	Restarting Reason = "RestartingKubelet"
	Stopped    Reason = "RolloutStopped"
	Failed     Reason = "Failed"

	Removing      Reason = "Removing"
	RemovalFailed Reason = "RemovalFailed"
	Removed       Reason = "Removed"
)

// Condition is what a pod says of its node.
type Condition struct {
	Reason  Reason
	Message string
}

// Uninstalling returns the condition as it reads during an uninstall.
func (c Condition) Uninstalling() Condition {
	switch c.Reason {
	case SetUp:
		return Condition{Removed, "lastout has stopped on this node, as the DaemonSet's annotation lastout/uninstall asks"}
	case Stopped, Failed:
		return Condition{RemovalFailed, c.Message}
	}
	return Condition{Removing, c.Message}
}

// Pod is one of the chart's pods.
type Pod struct {
	Node string
	Condition
}

// answerTime is how long a live pod may take to show that it has seen the uninstall.
const answerTime = time.Minute

// Uninstall decides whether the chart can be deleted. left are the nodes that have not
// reported [Removed], and idle is the time since their number last changed.
func Uninstall(pods []Pod, idle time.Duration) (left []string, done bool, err error) {
	patience := answerTime
	for _, p := range pods {
		switch p.Reason {
		case Removed:
			continue
		case RemovalFailed:
			err = fmt.Errorf("node %s: %s", p.Node, p.Message)
		case Removing:
			// Even behind an abandoned turn, a live pod gets its own or reports a failure by then.
			patience = 2 * TurnTime
		}
		left = append(left, p.Node)
	}
	return left, err == nil && (len(left) == 0 || idle >= patience), err
}
