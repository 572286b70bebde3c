package daemon

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lastout/lastout/daemon/internal/store"
	"github.com/lastout/lastout/daemon/kube"
	"github.com/lastout/lastout/shutdown"
)

const (
	historyPrefix = "report-"
	historySize   = 100
)

// history keeps the latest finished terminations, on the wall clock, until a reboot.
type history struct {
	dir *store.Dir

	mu      sync.Mutex // guards entries, and orders their saves
	entries []historyEntry
}

type historyEntry struct {
	Serial      int                   `json:"serial"`
	Termination *shutdown.Termination `json:"termination"`
}

func (d *daemon) openHistory() *history {
	h := &history{dir: d.run}
	for _, name := range d.run.Names(historyPrefix) {
		if e, ok := load[historyEntry](d, d.run, name); ok && e.Termination != nil {
			h.entries = append(h.entries, e)
		}
	}
	slices.SortFunc(h.entries, func(a, b historyEntry) int { return a.Serial - b.Serial })
	return h
}

func (h *history) add(t *shutdown.Termination) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := historyEntry{Termination: t}
	if n := len(h.entries); n > 0 {
		e.Serial = h.entries[n-1].Serial + 1
	}
	if h.entries = append(h.entries, e); len(h.entries) > historySize {
		h.entries = slices.Delete(h.entries, 0, 1)
	}
	store.Save(h.dir, fmt.Sprint(historyPrefix, e.Serial%historySize), e)
}

func (h *history) list() []*shutdown.Termination {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([]*shutdown.Termination, len(h.entries))
	for i, e := range h.entries {
		all[i] = e.Termination
	}
	return all
}

// covers reports whether an instance was part of a recent termination.
func (h *history) covers(id string) bool {
	return slices.ContainsFunc(h.list(), func(t *shutdown.Termination) bool {
		_, ok := t.Container(id)
		return ok
	})
}

// finished reports a termination that is over: in the history, the metrics, the
// log, and to the pod's owner.
func (d *daemon) finished(t *shutdown.Termination) {
	defer d.pods.Touch(t.Plan.UID)
	if t.Guess {
		return // the kubelet restarted one container
	}
	report := d.forReport(t)
	d.history.add(report)
	d.metrics.Termination(report)
	if n := d.activeNode(); n != nil {
		n.podFinished(t)
	}
	sum := t.Summarize()
	var killed, outOfOrder, left int
	for _, r := range sum.Results {
		switch r.Outcome {
		case shutdown.OutcomeKilled:
			killed++
			d.podEvent(t.Plan.UID, true, "KilledAtDeadline", "The %s container %s was killed %s after its stop signal: %s ran out",
				r.Role, r.Name, r.Took.Round(100*time.Millisecond), r.Budget)
		case shutdown.OutcomeUnseen:
			left++
		}
		if r.OutOfOrder {
			outOfOrder++
		}
	}
	d.Log.Info("termination ended", "pod", t.Plan.Key(), "trigger", t.Trigger, "driver", t.Driver,
		"took", sum.End.Sub(t.Start).Round(time.Millisecond), "killed", killed, "outOfOrder", outOfOrder, "stillRunning", left)
	if t.Trigger == shutdown.TriggerJob && left == 0 {
		d.metrics.JobFinished(t.Plan.Namespace)
		d.podEvent(t.Plan.UID, false, "SidecarsStopped", "The apps were done, so lastout stopped the sidecars")
	}
}

// podEvent tells a pod's owner something, unless the daemon is to change nothing.
func (d *daemon) podEvent(uid string, warning bool, reason, format string, args ...any) {
	if spec, ok := d.pods.Spec(uid); ok && d.current().enforcing() {
		d.API.PodEvent(spec, kube.Event{Warning: warning, Reason: reason, Message: fmt.Sprintf(format, args...)})
	}
}
