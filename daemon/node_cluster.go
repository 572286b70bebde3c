package daemon

import (
	"context"
	"time"

	"github.com/lastout/lastout/daemon/internal/ledger"
	"github.com/lastout/lastout/daemon/internal/store"
	"github.com/lastout/lastout/daemon/kube"
	"github.com/lastout/lastout/shutdown"
)

// An API server that never answers costs a shutdown evictWait and patchWait, or
// else failWait: 2 s at most.
const (
	evictWait = time.Second
	patchWait = 750 * time.Millisecond
	failWait  = 2 * time.Second

	callLimit = 30 * time.Second
	// kubeletWait is how long the kubelet has to begin stopping an evicted pod.
	kubeletWait = 5 * time.Second
	// unmountWait is how long a wave waits for a stopped pod's volumes.
	unmountWait = 30 * time.Second
	evictPoll   = 50 * time.Millisecond

	cordonName = "cordon"
)

// call makes an API call beside the stops.
func (n *nodeShutdown) call(what string, call func(context.Context) error) {
	n.patches.start(n.d, func() {
		ctx, cancel := context.WithTimeout(n.ctx, callLimit)
		defer cancel()
		if err := call(ctx); err != nil && n.ctx.Err() == nil {
			n.d.Log.Warn("node shutdown: cannot "+what, "error", err)
		}
	})
}

// awaitAPI gives the last calls a moment to land.
func (n *nodeShutdown) awaitAPI() {
	begun, limit := n.d.now(), failWait
	if n.method == shutdown.MethodEvict {
		limit -= evictWait
	}
	n.patches.wait(n.ctx, min(patchWait, n.left()-reportTime))
	n.failures.wait(n.ctx, min(limit-n.d.now().Sub(begun), n.left()-reportTime))
}

// tellCluster reports while the log agents and the network are still there,
// since this node may never boot again.
func (n *nodeShutdown) tellCluster() {
	summary := n.summary()
	n.d.Log.Warn("node shutdown: workloads have stopped", "summary", summary)
	n.call("send the node's event", func(ctx context.Context) error {
		return n.d.API.NodeEvent(ctx, kube.Event{Reason: "OrderedShutdown", Message: "lastout: " + summary})
	})
}

// closeNode keeps replacements off this node. Not ready is not enough: the taint
// that follows from it comes later than the scheduler does.
func (n *nodeShutdown) closeNode() {
	d := n.d
	n.cordoned = make(chan struct{})
	n.cordonBy = d.now().Add(evictWait)
	d.wg.Go(func() { store.Save(d.state, cordonName, true) })
	n.call("cordon the node", func(ctx context.Context) error {
		defer close(n.cordoned)
		return d.API.Cordon(ctx)
	})
	n.call("mark the node not ready", d.API.NodeNotReady)
}

// uncordon undoes closeNode, on a node that has come back after all.
func (d *daemon) uncordon() {
	if _, cordoned := load[bool](d, d.state, cordonName); !cordoned {
		return
	}
	d.wg.Go(func() {
		for d.activeNode() == nil {
			ctx, cancel := context.WithTimeout(d.life, callLimit)
			err := d.API.Uncordon(ctx)
			cancel()
			if err == nil {
				d.state.Remove(cordonName)
				d.Log.Info("the node takes pods again")
			}
			if err == nil || !sleep(d.life, 5*time.Second) {
				return
			}
		}
	})
}

// evict evicts a pod, and returns once the kubelet has begun to stop it, or it is
// clear that lastout has to. If the eviction was accepted, the result waits for
// the pod to leave the API and for its volumes to be unmounted.
func (n *nodeShutdown) evict(ctx context.Context, pod shutdown.Pod, step shutdown.Step) (gone func()) {
	d := n.d
	mounted := d.Host.VolumesMounted([]string{pod.UID})
	answer := make(chan error, 1)
	n.call("evict "+pod.Key(), func(ctx context.Context) error {
		<-n.cordoned
		err := d.API.Evict(ctx, pod, min(pod.Grace, step.Grace))
		answer <- err
		return err
	})
	until := func(limit time.Duration, met func() bool) {
		for end := d.now().Add(limit); !met() && d.now().Before(end); {
			if !sleep(ctx, evictPoll) {
				return
			}
		}
	}
	err := context.DeadlineExceeded
	answered := func() bool {
		select {
		case err = <-answer:
			return true
		default:
			return false
		}
	}
	if until(n.cordonBy.Sub(d.now()), answered); err == nil {
		until(min(kubeletWait, step.Grace/4), func() bool {
			current, _ := d.pods.Pod(pod.UID)
			return !isClosed(d.stops.Done(pod.UID)) || !current.Running()
		})
	}
	return func() {
		if answered(); err == nil {
			until(unmountWait, func() bool { return !d.pods.Listed(pod.UID) && !mounted() })
		}
	}
}

// failIfInterrupted makes sure that work which the shutdown cut short does not
// count as done, although its app may have exited 0.
func (n *nodeShutdown) failIfInterrupted(t *shutdown.Termination) {
	d := n.d
	var apps []string
	for _, m := range t.Plan.Members {
		if d.ledger.Verdict(m.ID) == ledger.Interrupted {
			apps = append(apps, m.ID)
		}
	}
	spec, ok := d.pods.Spec(t.Plan.UID)
	if len(apps) == 0 || !ok {
		return
	}
	n.failures.start(d, func() {
		ctx, cancel := context.WithTimeout(n.ctx, callLimit)
		defer cancel()
		failed := make(chan error, 1)
		n.call("mark "+spec.Key()+" failed", func(ctx context.Context) error {
			err := d.API.FailPod(ctx, spec)
			failed <- err
			return err
		})
		select {
		case err := <-failed:
			if err == nil {
				return
			}
		case <-time.After(evictWait):
		}
		if n.method == shutdown.MethodEvict {
			return // the kubelet is up, and reads the verdict through the gate
		}
		// After boot the kubelet would read exit code 0 and report success. A
		// container that it cannot find, it takes for killed.
		for _, id := range apps {
			if code, err := d.runtime.ExitCode(ctx, id); err == nil && code == 0 {
				err := d.runtime.Remove(ctx, id)
				d.Log.Warn("the API server did not hear that a pod was interrupted, so its app's container was removed",
					"pod", spec.Key(), "error", err)
			}
		}
	})
}
