package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lastout/lastout/daemon/internal/store"
	"github.com/lastout/lastout/shutdown"
)

const (
	// nodeName is both the running shutdown in the run directory, and the last
	// one's report in the state directory.
	nodeName = "node-shutdown"
	// maxReported bounds the report at several times the pods that a node can run.
	maxReported = 2000
)

// nodeRecord is what a restarted daemon needs to resume a shutdown.
type nodeRecord struct {
	Report shutdown.NodeReport `json:"report"`
	Unit   string              `json:"unit"`
	Fenced bool                `json:"fenced"`
}

// storedReport is what the next boot finds.
type storedReport struct {
	Report shutdown.NodeReport `json:"report"`
	// Exported is set once its terminations have been in a scrapable daemon's metrics.
	Exported bool `json:"exported"`
}

func (n *nodeShutdown) edit(edit func(*shutdown.NodeReport)) {
	n.mu.Lock()
	edit(&n.report)
	n.mu.Unlock()
	n.d.nodeSaver.Changed()
}

func (n *nodeShutdown) podFinished(t *shutdown.Termination) {
	t = t.Shifted(0)
	t.Redact()
	n.edit(func(r *shutdown.NodeReport) {
		if len(r.Pods) < maxReported {
			r.Pods = append(r.Pods, t)
		}
	})
	n.failIfInterrupted(t)
}

func (d *daemon) nodeProgressed() {
	if d.activeNode() != nil {
		d.nodeSaver.Changed()
	}
}

func (n *nodeShutdown) record() nodeRecord {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.report.Outcome == shutdown.NodeRunning {
		n.report.End = n.d.now()
	}
	return nodeRecord{Report: n.report.Shifted(0), Unit: n.unit, Fenced: n.fenced}
}

// wall returns the report on the wall clock, with the terminations that still run.
func (r nodeRecord) wall(d *daemon) shutdown.NodeReport {
	report := r.Report.Shifted(d.toWall())
	for _, t := range d.stops.Running() {
		if len(report.Pods) < maxReported {
			report.Pods = append(report.Pods, d.forReport(t))
		}
	}
	return report
}

func (d *daemon) saveRun(record nodeRecord) {
	d.savingNode.Lock()
	defer d.savingNode.Unlock()
	store.Save(d.run, nodeName, record)
}

// saveNode is called again and again, so that a power cut leaves a report too.
func (d *daemon) saveNode() {
	if n := d.activeNode(); n != nil {
		record := n.record()
		d.saveRun(record)
		cancelled := record.Report.Outcome == shutdown.NodeCancelled
		store.Save(d.state, nodeName, storedReport{Report: record.wall(d), Exported: cancelled})
	}
}

// forgetNode drops the record of a shutdown that is no longer active.
func (d *daemon) forgetNode(ctx context.Context) {
	d.nodeSaver.Flush(ctx) // a save that began earlier would bring it back
	d.run.Remove(nodeName)
}

// openNode finds a shutdown to resume, or else the report of the last one.
func (d *daemon) openNode() {
	if record, ok := load[nodeRecord](d, d.run, nodeName); ok && record.Report.Valid() {
		d.activate(record)
		return
	}
	d.uncordon()
	stored, ok := load[storedReport](d, d.state, nodeName)
	if !ok || !stored.Report.Valid() {
		return
	}
	if stored.Report.Outcome == shutdown.NodeRunning {
		stored.Report.Outcome = shutdown.NodeCutShort
	}
	d.lastNode = &stored.Report
	if !stored.Exported {
		// Nobody scrapes a node that is powering off.
		for _, t := range stored.Report.Pods {
			d.metrics.Termination(t)
		}
		stored.Exported = true
		store.Save(d.state, nodeName, stored)
	}
}

// NodeReport returns the running node shutdown, or else the last one.
func (d *daemon) NodeReport() (shutdown.NodeReport, bool) {
	d.mu.Lock()
	n, last := d.node, d.lastNode
	d.mu.Unlock()
	switch {
	case n != nil:
		return n.record().wall(d), true
	case last != nil:
		return *last, true
	}
	return shutdown.NodeReport{}, false
}

// summary is the shutdown so far, in one line.
func (n *nodeShutdown) summary() string {
	report := n.record().Report
	var killed, outOfOrder int
	for _, t := range report.Pods {
		results := t.Summarize().Results
		if slices.ContainsFunc(results, func(r shutdown.Result) bool { return r.Outcome == shutdown.OutcomeKilled }) {
			killed++
		}
		if slices.ContainsFunc(results, func(r shutdown.Result) bool { return r.OutOfOrder }) {
			outOfOrder++
		}
	}
	return fmt.Sprintf("%d pods stopped in %s of %s (method %s); %d had a container killed at its deadline, %d stopped out of order",
		len(report.Pods), report.End.Sub(report.Start).Round(100*time.Millisecond), report.Budget, report.Method, killed, outOfOrder)
}
