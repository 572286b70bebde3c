package daemon

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastout/lastout/daemon/health"
	"github.com/lastout/lastout/shutdown"
)

const (
	// lingerLimit is how long past logind's delay a node may stay up before its
	// shutdown counts as having failed.
	lingerLimit = time.Minute
	lingerPoll  = time.Second
)

// nodeShutdown is a shutdown from its announcement until the power goes, or until
// it is clear that it will not.
type nodeShutdown struct {
	d      *daemon
	method shutdown.Method
	// unit is the kubelet's.
	unit string
	// end is when the budget runs out.
	end time.Time
	// ctx ends when the daemon stops, or is paused.
	ctx      context.Context
	abort    context.CancelFunc
	released atomic.Bool
	// patches and failures are the API calls that run beside the stops.
	patches, failures tasks
	// cordoned closes when the cordon has been answered. Evictions wait for that,
	// and the stops wait for the evictions until cordonBy.
	cordoned chan struct{}
	cordonBy time.Time

	mu     sync.Mutex // guards the rest
	report shutdown.NodeReport
	fenced bool
}

func (d *daemon) activeNode() *nodeShutdown {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.node
}

func (d *daemon) activate(record nodeRecord) *nodeShutdown {
	n := &nodeShutdown{
		d: d, method: record.Report.Method, unit: record.Unit, fenced: record.Fenced,
		report: record.Report, end: record.Report.Start.Add(record.Report.Budget),
	}
	n.ctx, n.abort = context.WithCancel(d.life)
	n.released.Store(record.Report.Outcome != shutdown.NodeRunning)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.node = n
	return n
}

// watchNode serves one node shutdown after another, until the daemon stops or the
// last has run.
func (d *daemon) watchNode() {
	n := d.activeNode()
	if n != nil {
		d.Log.Warn("resuming a node shutdown", "method", n.method, "left", n.left().Round(time.Second))
		d.refreshLock(d.life, lookWait)
	}
	// spent is set while logind still announces a shutdown that we have given up on.
	spent := false
	for d.life.Err() == nil {
		bypassed := isClosed(d.stopping)
		preparing := d.Logind.State().Preparing
		spent = spent && preparing
		if n == nil && (preparing && !spent || bypassed) && d.ClaimErr == nil {
			n = d.beginNode(bypassed && (!preparing || spent))
		}
		if n != nil {
			if !n.released.Load() {
				n.run()
			}
			if !n.outlived() {
				return
			}
			n.undo()
			n, spent = nil, true
			continue
		}
		if bypassed {
			return
		}
		select {
		case <-d.Logind.Changed():
		case <-d.stopping:
		case <-d.life.Done():
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (d *daemon) beginNode(bypassed bool) *nodeShutdown {
	start := d.now()
	if !bypassed {
		// Whether the kubelet holds a lock of its own decides who drives.
		d.refreshLock(d.life, lookWait)
	}
	f := d.facts()
	node, budget := f.Node(), f.Budget()
	if node.Bypassed = bypassed; bypassed {
		budget = f.Config.Node.Grace
	}
	report := shutdown.NodeReport{
		Method: node.Method(), Bypassed: bypassed, Outcome: shutdown.NodeRunning, Start: start, End: start, Budget: budget,
	}
	if report.Method == shutdown.MethodObserve {
		report.Detail = health.NodeShutdown(f).Detail
	}
	n := d.activate(nodeRecord{Report: report, Unit: f.Kubelet.Unit})
	d.Log.Warn("the node is shutting down", "method", n.method, "budget", budget, "throughLogind", !bypassed, "detail", report.Detail)
	return n
}

func (n *nodeShutdown) left() time.Duration { return n.end.Sub(n.d.now()) }

// announced reports whether the shutdown still seems to be coming.
func (n *nodeShutdown) announced() bool {
	state := n.d.Logind.State()
	return state.Preparing || isClosed(n.d.stopping) || n.d.systemStopping() ||
		state.Err != nil && !n.released.Load() // in doubt, finish what was begun
}

// outlived waits for the power to go. It returns true if the shutdown has been
// cancelled or has failed, and false if the daemon is to stop.
func (n *nodeShutdown) outlived() bool {
	d := n.d
	n.mu.Lock()
	limit := n.report.Start.Add(max(n.report.Budget, d.Logind.State().Delay) + lingerLimit)
	n.mu.Unlock()
	for !isClosed(d.stopping) && d.life.Err() == nil {
		if !n.announced() || d.now().After(limit) && !d.systemStopping() {
			return d.life.Err() == nil
		}
		select {
		case <-time.After(lingerPoll):
			d.refreshLock(d.life, lookWait)
		case <-d.stopping:
		case <-d.life.Done():
		}
	}
	return false
}

// undo puts the node back to work.
func (n *nodeShutdown) undo() {
	d := n.d
	n.abort()
	n.edit(func(r *shutdown.NodeReport) { r.Outcome = shutdown.NodeCancelled })
	d.Log.Warn("the node did not shut down; putting it back to work")
	ctx, cancel := context.WithTimeout(d.life, 30*time.Second)
	defer cancel()
	d.nodeSaver.Flush(ctx)
	record := n.record()
	report := record.wall(d)
	d.mu.Lock()
	d.node, d.lastNode = nil, &report
	d.mu.Unlock()
	d.holdLock()
	if record.Fenced {
		if err := d.Host.Unfence(ctx, n.unit); err != nil {
			d.Log.Error("cannot start the kubelet again; the fence's timer will", "unit", n.unit, "error", err)
		}
	}
	if d.life.Err() == nil {
		d.forgetNode(ctx)
	}
	d.uncordon()
	d.pods.TouchAll()
}

// tasks are background calls that can be waited for, for a while.
type tasks struct {
	mu      sync.Mutex
	pending []chan struct{} // guarded by mu
}

func (t *tasks) start(d *daemon, task func()) {
	done := make(chan struct{})
	t.mu.Lock()
	t.pending = append(t.pending, done)
	t.mu.Unlock()
	d.wg.Go(func() {
		defer close(done)
		task()
	})
}

// wait returns when the tasks started so far have ended, or after limit.
func (t *tasks) wait(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	t.mu.Lock()
	pending := t.pending
	t.mu.Unlock()
	for _, done := range pending {
		select {
		case <-done:
		case <-ctx.Done():
			return
		}
	}
}
