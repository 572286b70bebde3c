package daemon

import (
	"context"
	"time"

	"github.com/lastout/lastout/daemon/internal/ledger"
	"github.com/lastout/lastout/shutdown"
)

// rebuild restarts a whole pod because an essential container has died: it stops
// the rest in order, and then the sandbox, which the kubelet builds again.
func (d *daemon) rebuild(pod shutdown.Pod, plan shutdown.Plan, dead shutdown.Container) {
	if s := d.current(); !s.enforcing() || !s.Essential.Enabled || !d.engaged() || d.history.covers(dead.ID) {
		return
	}
	d.rebuilding.Lock()
	defer d.rebuilding.Unlock()
	if d.ledger.Entry(pod.UID).Rebuilding == pod.SandboxID {
		return
	}
	begun := false
	d.stops.Edit(pod.UID, func(t *shutdown.Termination, now time.Time) *shutdown.Termination {
		if begun = t == nil || t.Guess; begun {
			t = d.begin(plan, shutdown.TriggerEssential, now)
		}
		return t
	})
	if !begun {
		return
	}
	d.ledger.Change(pod.UID, func(e *ledger.Entry) {
		e.Rebuilding, e.Backoff = pod.SandboxID, e.Backoff.After(d.now())
	})
	wait := max(0, d.ledger.Entry(pod.UID).Backoff.Due.Sub(d.now())).Round(time.Second)
	d.metrics.PodRebuilt(pod.Namespace)
	d.Log.Warn("an essential container died; restarting its pod", "pod", pod.Key(), "container", dead.Name, "backoff", wait)
	d.podEvent(pod.UID, true, "EssentialContainerDied", "Container %s died, so lastout restarts the whole pod (back-off %s)", dead.Name, wait)
	d.wg.Go(func() { d.stopSandbox(pod.UID) })
}

func (d *daemon) resumeRebuilds() {
	for _, uid := range d.ledger.UIDs() {
		if d.ledger.Entry(uid).Rebuilding != "" {
			d.wg.Go(func() { d.stopSandbox(uid) })
		}
	}
}

// stopSandbox ends a rebuild, once the containers have stopped and the back-off is over.
func (d *daemon) stopSandbox(uid string) {
	entry := d.ledger.Entry(uid)
	select {
	case <-d.stops.Done(uid):
	case <-d.life.Done():
		return
	}
	for !d.tryStopSandbox(uid, entry) {
		if !sleep(d.life, time.Second) {
			return
		}
	}
	// The cache must not show the old sandbox as ready once the mark has gone.
	d.refresh(d.life)
	if d.ledger.Entry(uid).Rebuilding == entry.Rebuilding && d.life.Err() == nil {
		d.ledger.Change(uid, func(e *ledger.Entry) { e.Rebuilding = "" })
	}
}

// tryStopSandbox reports whether the rebuild is over, one way or another.
func (d *daemon) tryStopSandbox(uid string, entry ledger.Entry) bool {
	if s := d.current(); !s.enforcing() || !s.Essential.Enabled || d.activeNode() != nil {
		return true
	}
	if d.now().Before(entry.Backoff.Due) {
		return d.ledger.Entry(uid).Rebuilding != entry.Rebuilding
	}
	ctx, cancel := context.WithTimeout(d.life, time.Minute)
	defer cancel()
	if d.runtime.Refresh(ctx) != nil {
		return false
	}
	// A container that runs was started while the gate was away. Stopping the
	// sandbox would kill it with no grace.
	if pod, ok := d.pods.Owner(entry.Rebuilding); !ok || !pod.SandboxReady || pod.Running() {
		return true
	}
	err := d.runtime.StopSandbox(ctx, entry.Rebuilding)
	if err != nil && d.life.Err() == nil {
		d.Log.Warn("cannot stop a sandbox yet", "sandbox", entry.Rebuilding, "error", err)
	}
	return err == nil
}
