package kit

import (
	"context"
	"time"

	"github.com/lastout/lastout/daemon"
	"github.com/lastout/lastout/daemon/kube"
)

// NodeObject is the Node on the API server. Its Wrap, as [Options.Wrap], shows it to the daemon.
type NodeObject struct {
	*API
	state      kube.NodeState // guarded by the API's mu
	restarting bool           // the same
}

// Wrap gives the daemon an API server that has the Node, and a systemd that tells of restarts.
func (o *NodeObject) Wrap(parts *daemon.Parts) {
	if o.API == nil {
		o.API, o.state.Name = parts.API.(*API), "node"
	}
	parts.API, parts.Host = o, restartingHost{parts.Host, o}
}

// Change edits the Node, and returns it.
func (o *NodeObject) Change(edit func(*kube.NodeState)) kube.NodeState {
	o.mu.Lock()
	defer o.mu.Unlock()
	edit(&o.state)
	return o.state
}

// Condition returns the Node's condition.
func (o *NodeObject) Condition() kube.Condition { return o.Change(func(*kube.NodeState) {}).Condition }

// SetRestarting says whether systemd would start the daemon again after a stop.
func (o *NodeObject) SetRestarting(restarting bool) { o.edit(func() { o.restarting = restarting }) }

// WatchNode reports the Node each second, while the API server is up.
func (o *NodeObject) WatchNode(ctx context.Context, report func(kube.NodeState)) {
	for sleep(ctx, 1001*time.Millisecond) {
		o.mu.Lock()
		up, state := o.mode == APIUp, o.state
		o.mu.Unlock()
		if up {
			report(state)
		}
	}
}

// SetCondition is listed in [API.Writes] as "condition REASON".
func (o *NodeObject) SetCondition(ctx context.Context, c kube.Condition, _ bool) error {
	err := o.write(ctx, "condition "+c.Reason)
	if err == nil {
		o.Change(func(n *kube.NodeState) { n.Condition = c })
	}
	return err
}

type restartingHost struct {
	daemon.Host
	node *NodeObject
}

func (h restartingHost) Restarting(context.Context) bool {
	h.node.mu.Lock()
	defer h.node.mu.Unlock()
	return h.node.restarting
}
